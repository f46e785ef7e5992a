"""Other programs' logs, read as the curves of seeds."""
