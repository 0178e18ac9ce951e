"""What counts as a finding, for a nightly, a check and a worker alike. Nothing here does I/O.

`rules` reads what a suite asks of one case, and `assessing.assess` applies that to a result and its
baseline. `history` decides which of a night's results are worth measuring again.
"""
