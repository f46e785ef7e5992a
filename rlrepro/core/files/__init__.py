"""Our HDF5 files: the container, and a policy in it."""
