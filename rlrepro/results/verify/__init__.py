"""Verdicts against published results."""
