"""A night's outcome becomes messages to its owners.

`news` finds what there is to tell, `owners` sends it through Apprise, and `webhook` serves the
single Slack-compatible webhook of `[history]`.
"""
