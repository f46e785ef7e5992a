"""Runs compared in figures, tables and a page."""
