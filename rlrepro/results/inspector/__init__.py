"""The page for exploring a population."""
