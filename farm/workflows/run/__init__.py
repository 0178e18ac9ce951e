"""`farm run`: measuring a suite on all of its devices."""
