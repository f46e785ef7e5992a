"""One Gymnasium environment: making it, and guarding against its faults."""
