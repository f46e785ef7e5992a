"""Where a population's episodes are played."""
