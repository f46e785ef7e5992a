"""The one op that upstream's programs import."""

from rlrepro.gym_tf.native import cuda as _cuda
from rlrepro.gym_tf.native import ops as _ops
from rlrepro.system.runtime import Tensor, tf

__all__ = ["indexed_matmul"]


def indexed_matmul(a: Tensor, b: Tensor, idx: Tensor, name: str | None = None) -> Tensor:
    """`a[i] · b[idx[i]]`, for float32 `a` of [n, m, k] and `b` of [bank, k, units]."""
    _cuda.load_kernels_for_any_gpu()  # upstream's programs place this op on one
    with tf.name_scope(name or "indexed_matmul"):
        return _ops.indexed_matmul(a, b, tf.cast(idx, tf.int32))
