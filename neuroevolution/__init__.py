"""GA, random search, ES and novelty search."""
