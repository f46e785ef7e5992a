"""From a file and flags to a checked experiment."""
