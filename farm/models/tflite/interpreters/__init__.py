"""What runs inside a reference's child process.

There is a module for each interpreter package, because no process can load two of them.
"""
