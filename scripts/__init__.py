"""The command lines of the original programs. Not installed."""
