"""Moved to sources.py."""

from rlrepro.results.verify.sources import row_for

__all__ = ["row_for"]
