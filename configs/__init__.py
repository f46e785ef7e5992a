"""Pinned experiments and the published scores."""
