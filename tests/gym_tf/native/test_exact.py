"""Programs for the fixed processor, and our stand-ins for TensorFlow's products."""

from collections import OrderedDict
from contextlib import closing
from itertools import product

import numpy as np
import pytest

from rlrepro.core.compiler import Compiler
from rlrepro.gym_tf.native import exact
from rlrepro.gym_tf.native.backend import exact_problem
from rlrepro.system import tf_internals
from rlrepro.system.runtime import tf


@pytest.fixture(autouse=True)
def fixed_target(native):
    if problem := exact_problem():
        pytest.skip(problem)


def run(function, *arguments, **options):
    with closing(Compiler(**options)) as compiler:
        return compiler(function)(*arguments)


def one_chain(a, b):
    """A fused multiply-add for each term, in order. The factors are short, so float64 is exact."""
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for column, row in zip(a.T.astype(float), b.astype(float), strict=True):
        total = (np.outer(column, row) + total).astype(np.float32)
    return total


@pytest.mark.parametrize("xla", [True, False])
def test_a_product_is_one_chain_in_order_however_its_factors_lie(xla):
    rng = np.random.default_rng(0)
    sizes = [(64, 64, 3), (1, 300, 1), (5, 1, 70), (3, 0, 2), *rng.integers(1, 90, (4, 3))]
    pairs = [
        tuple(rng.integers(-(2**14), 2**14, s).astype(np.float32) for s in ((n, k), (k, m)))
        for n, k, m in sizes
    ]
    turns = list(product((False, True), repeat=2))

    def products(pairs):
        return [
            tf.matmul(tf.transpose(a) if i else a, tf.transpose(b) if j else b, i, j)
            for (a, b), (i, j) in product(pairs, turns)
        ]

    found = run(products, pairs, xla=xla, ours=True)
    for ours, (pair, _) in zip(found, product(pairs, turns), strict=True):
        np.testing.assert_array_equal(ours, one_chain(*pair))


@pytest.mark.parametrize("xla", [True, False])
def test_no_approximate_instruction_is_used(xla):
    x = np.random.default_rng(0).uniform(1e-3, 1e3, 4096).astype(np.float32)
    functions = tf.sqrt, tf.math.rsqrt, tf.math.reciprocal
    found = run(lambda x: [function(x) for function in functions], x, xla=xla, ours=True)
    np.testing.assert_array_equal(found, [np.sqrt(x), 1 / np.sqrt(x), 1 / x])


def test_convolutions_and_their_gradients_agree_with_tensorflows():
    rng = np.random.default_rng(1)
    cases = list(product((1, 3, 4, 8), (1, 2, 5), ("SAME", "VALID")))
    arrays = [
        (
            np.maximum(rng.normal(size=(2, 11, 19, channels)), 0).astype(np.float32),
            rng.normal(size=(size, size, channels, rng.choice([1, 7, 64]))).astype(np.float32),
        )
        for (size, _, _), channels in zip(cases, rng.integers(1, 20, len(cases)), strict=True)
    ]

    def passes(arrays):
        found = []
        for (x, kernel), (_, stride, padding) in zip(arrays, cases, strict=True):
            with tf.name_scope(exact.LAYER_SCOPE):
                y = tf.nn.conv2d(x, kernel, stride, padding)
            found += [y, *tf.gradients(tf.reduce_sum(y * y), [x, kernel])]
        return found

    ours, theirs = (run(passes, arrays, xla=False, ours=ours) for ours in (True, False))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5 * np.abs(b).max())
    assert any((a != b).any() for a, b in zip(ours, theirs, strict=True))


def test_a_convolution_that_is_no_layer_of_ours_is_left_alone():
    x, kernel = np.ones((1, 4, 9, 1), np.float32), np.ones((1, 3, 1, 1), np.float32)
    found = run(lambda *both: tf.nn.conv2d(*both, (2, 3), "VALID"), x, kernel, xla=False, ours=True)
    np.testing.assert_array_equal(found, np.full((1, 2, 3, 1), 3))


def test_a_program_gives_what_tensorflows_own_does():
    captured = tf.range(300.0)

    def function(x, nothing, count):
        _, y = tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, tf.tanh(y @ x)), (0, x))
        same = OrderedDict(z=x, a=tf.transpose(y), twice=x, nothing=nothing)
        return same, tf.constant([1, 2]), captured + x[0, 0], x[:0], x > 0

    arguments = np.random.default_rng(2).normal(size=(5, 5)).astype(np.float32), None, np.int32(3)
    expected = tf.function(function, jit_compile=True, autograph=False)(*arguments)
    tf.nest.map_structure(
        lambda a, b: a is b is None or np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6),
        tf.function(exact.jit(function), autograph=False)(*arguments),
        expected,
    )


def test_a_program_is_known_again_by_all_but_its_names(monkeypatch):
    def times(factor):
        def function(x):
            return tf.while_loop(lambda y: y < 100, lambda y: [factor * y], [x])[0]

        return run(function, np.float32(1))

    modules, make = [], tf_internals.xla_module
    monkeypatch.setattr(
        tf_internals, "xla_module", lambda *a: modules.append(make(*a)) or modules[-1]
    )
    # More than are kept, so the last 3 is compiled anew.
    factors = [3, 3, *range(4, 13), 12, 3]
    expected = [243, 243, 256, 125, 216, 343, 512, 729, 100, 121, 144, 144, 243]
    assert [times(factor) for factor in factors] == expected
    assert len(set(modules)) == len(set(factors))


def test_a_function_with_variables_is_left_to_tensorflow():
    total = tf.Variable(1.0)
    add = tf.function(exact.jit(lambda x: total.assign_add(x) + 0), autograph=False)
    assert [float(add(tf.constant(2.0))) for _ in range(2)] == [3, 5]


def test_compiling_draws_none_of_the_users_random_numbers():
    def drawn(between):
        tf.random.set_seed(3)
        between()
        return float(tf.random.normal([]))

    try:
        assert drawn(lambda: run(tf.tanh, np.ones(3, np.float32))) == drawn(lambda: None)
    finally:
        tf.random.set_seed(None)
