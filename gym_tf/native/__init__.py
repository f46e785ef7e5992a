"""The compiled ops and their builder."""
