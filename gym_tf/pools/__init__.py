"""Batches of environments that keep their own state."""
