"""Batched in-graph environments, the native ops and their builder."""
