"""Moved to sources.py."""

from rlrepro.results.verify.sources import all_rows, row_for
from rlrepro.results.verify.sources import task_of as environment_id

__all__ = ["all_rows", "environment_id", "row_for"]
