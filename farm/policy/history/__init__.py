"""Which results are measured again, what caused a change, and how changes become incidents."""
