"""Moved to sources.py."""

from rlrepro.results.verify.sources import curve_for

__all__ = ["curve_for"]
