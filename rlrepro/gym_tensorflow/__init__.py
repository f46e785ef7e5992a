"""The interface of Uber's `gym_tensorflow`: batched environments as TensorFlow ops.

It works in a `tf.compat.v1` graph and session, eagerly, and under `tf.function`.
"""

from rlrepro.gym_tensorflow import ops
from rlrepro.gym_tensorflow.environment import Environment, make
from rlrepro.gym_tensorflow.reference import get_ref_batch

__all__ = ["Environment", "get_ref_batch", "make", "ops"]
