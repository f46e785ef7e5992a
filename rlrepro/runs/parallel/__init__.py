"""Whole trainings side by side."""
