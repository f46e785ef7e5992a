"""The parts of a generation that the algorithms share."""
