"""The indexed matmul beside `gather` and `matmul`, on LargeModel's layers for 48 policies."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

import numpy as np

from benchmarks.harness import Comparison, cores
from rlrepro.gym_tf.native.ops import indexed_matmul
from rlrepro.system.runtime import Tensor, tf

POLICIES = 48
# Rows, inputs and units. A convolution has a row for each patch.
DENSE = 1, 7744, 512
CONVOLUTIONS = {"conv1": (441, 256, 32), "conv2": (121, 512, 64), "conv3": (121, 576, 64)}


def measure() -> list[Comparison]:
    with cores(1):
        return [
            # The layer follows a ReLU.
            _layer("dense, half of its inputs zero", *DENSE, target=8, least_input=-1),
            _layer("dense, no input zero", *DENSE, target=8),
            *(_layer(name, *shape, target=1) for name, shape in CONVOLUTIONS.items()),
        ]


def _layer(
    name: str, rows: int, inputs: int, units: int, target: float, least_input: float = 0.5
) -> Comparison:
    x = tf.nn.relu(tf.random.stateless_uniform([POLICIES, rows, inputs], [0, 0], least_input, 1))
    w = tf.random.stateless_uniform([POLICIES, inputs, units], [0, 1], -1, 1)
    index = tf.constant(np.random.default_rng(0).permutation(POLICIES), tf.int32)
    ours = tf.function(lambda x, w, index: indexed_matmul(x, w, index, threads=1), autograph=False)
    theirs = tf.function(lambda x, w, index: tf.matmul(x, tf.gather(w, index)), autograph=False)
    np.testing.assert_allclose(ours(x, w, index), theirs(x, w, index), atol=1e-3)

    def seconds(function: Callable[..., Tensor]) -> float:
        started = perf_counter()
        function(x, w, index)
        return perf_counter() - started

    turns = [(seconds(ours), seconds(theirs)) for _ in range(7 if rows == 1 else 50)]
    our_rate, their_rate = (POLICIES / median(times) for times in zip(*turns, strict=True))
    work = f"Indexed matmul, {POLICIES} of {rows} × {inputs} × {units} ({name})"
    return Comparison(work, our_rate, "gather, matmul", their_rate, target, "products/s")
