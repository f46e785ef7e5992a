"""Verdicts, reports, video and the inspector."""
