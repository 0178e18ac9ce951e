"""`farm check`: the head of a pull request against its base."""
