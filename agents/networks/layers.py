"""Moved to `core.tf_forward` and `core.forward`."""

from rlrepro.core.forward import NumpyPass as dense_pass  # noqa: F401
from rlrepro.core.tf_forward import Memory, blank_memory, flat, forward, merge_time, split_weights  # noqa: F401
from rlrepro.core.tf_forward import Variables as Weights  # noqa: F401
