"""Readers of the files that the original programs wrote."""
