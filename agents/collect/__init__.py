"""The iteration, and the collection of experience."""
