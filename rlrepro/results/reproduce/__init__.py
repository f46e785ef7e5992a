"""`reproduce`: what a target recorded, the same training again, and where the two part."""
