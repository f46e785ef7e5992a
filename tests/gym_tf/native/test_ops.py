import numpy as np
import pytest

from rlrepro.core.network.forward import ACTIVATIONS
from rlrepro.gym_tf.native import ops, portable
from rlrepro.gym_tf.native.backend import compiled_ops
from rlrepro.system.runtime import tf

INDEX = np.array([2, 0, 2], np.int32)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def products(x, w, index):
    return np.einsum("n...k,nku->n...u", x.astype(np.float64), w[index])


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4, strict=False)
    assert np.shape(actual) == np.shape(expected)


def test_each_entry_takes_its_own_weights(either_backend):
    w = [[[1.0], [10.0]], [[100.0], [1000.0]]]
    y = ops.indexed_matmul([[1.0, 2.0], [3.0, 0.0], [3.0, 4.0]], w, [1, 1, 0])
    assert y.numpy().tolist() == [[2100], [300], [43]]


@pytest.mark.parametrize("seed", range(12))
def test_products_of_random_shapes_are_numpys(either_backend, seed):
    rng = np.random.default_rng(seed)
    inputs, units = rng.integers(1, 200), rng.choice([1, 7, 18, 33, 100, 256, 1100])
    rows = [(), (1,), (5,), (50,)][seed % 4]
    x, w = np.maximum(normal(3, *rows, inputs), 0), normal(4, inputs, units)
    assert_close(ops.indexed_matmul(x, w, INDEX), products(x, w, INDEX))


@pytest.mark.parametrize("shape", [(0, 5, 4), (3, 0, 4), (3, 5, 0)])
def test_empty_products(either_backend, shape):
    entries, inputs, units = shape
    y = ops.indexed_matmul(normal(entries, inputs), normal(3, inputs, units), INDEX[:entries])
    np.testing.assert_array_equal(y, np.zeros((entries, units), np.float32), strict=True)


@pytest.mark.parametrize("seed", range(10))
def test_convolutions_of_random_shapes_are_tensorflows(either_backend, seed):
    rng = np.random.default_rng(seed)
    size, stride, channels, units = rng.integers(1, [9, 5, 6, 70]).tolist()
    x, w = normal(3, *rng.integers(8, 20, 2), channels), normal(3, size, size, channels, units)
    padding = "SAME" if seed % 2 else "VALID"
    expected = [tf.nn.conv2d(x[i : i + 1], w[k], stride, padding)[0] for i, k in enumerate(INDEX)]
    assert_close(ops.indexed_conv(x, w, INDEX, stride, same=padding == "SAME"), expected)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_numpys(either_backend, name):
    x, affine = normal(3, 40, 19) * np.float32([[[1e-3]], [[1]], [[30]]]), normal(3, 3, 19)
    centre, scale, shift = affine[INDEX, :, None].transpose(1, 0, 2, 3).astype(np.float64)
    expected = ACTIVATIONS[name]((x - centre) * scale + shift)
    np.testing.assert_allclose(ops.activate(x, affine, INDEX, name), expected, 1e-5, 2e-6)


def test_moments_survive_a_large_mean(either_backend):
    x = normal(50, 7, 19) + 1000
    mean, variance = ops.moments(x)
    np.testing.assert_allclose(mean, x.mean((0, 1), np.float64), rtol=1e-6)
    np.testing.assert_allclose(variance, x.var((0, 1), np.float64), rtol=1e-6)


def test_it_runs_in_a_function_with_unknown_batch_size(either_backend):
    x, w = normal(3, 6), tf.Variable(normal(3, 6, 5))
    signature = [tf.TensorSpec([None, 6]), tf.TensorSpec([None], tf.int32)]
    function = tf.function(lambda x, i: ops.indexed_matmul(x, w, i), signature, autograph=False)
    assert_close(function(x, INDEX), products(x, w.numpy(), INDEX))


def test_it_runs_in_a_v1_graph_with_its_gradient(either_backend):
    v1, x, w = tf.compat.v1, normal(3, 6), normal(3, 6, 5)
    with tf.Graph().as_default(), v1.Session() as session:
        fed, bank = v1.placeholder(tf.float32, [None, 6]), v1.get_variable("w", initializer=w)
        y = ops.indexed_matmul(fed, bank, INDEX)
        session.run(bank.initializer)
        value, [slope] = session.run([y, v1.gradients(y, fed)], {fed: x})
    assert_close(value, products(x, w, INDEX))
    assert_close(slope, w[INDEX].sum(axis=2))


@pytest.mark.parametrize(
    ("op", "x", "bank"),
    [
        (ops.indexed_matmul, (3, 4), (3, 4, 2)),
        (ops.indexed_matmul, (3, 2, 4), (3, 4, 2)),
        (lambda *inputs: ops.indexed_conv(*inputs, stride=2), (3, 3, 3, 1), (3, 2, 2, 1, 2)),
        (lambda *inputs: ops.activate(*inputs, "tanh"), (3, 2), (3, 3, 2)),
    ],
)
def test_gradients_are_the_finite_differences(either_backend, op, x, bank):
    """INDEX takes one entry of the bank twice, and another never."""
    inputs = [tf.constant(normal(*x)), tf.constant(normal(*bank))]
    pairs = tf.test.compute_gradient(lambda x, w: op(x, w, INDEX), inputs, delta=1 / 128)
    for derived, measured in zip(*pairs, strict=True):
        np.testing.assert_allclose(derived, measured, atol=2e-3)


def inferred(op, *shapes):
    with tf.Graph().as_default():
        types = [tf.float32, tf.float32, tf.int32]
        return op(*map(tf.compat.v1.placeholder, types, shapes)).shape.as_list()


def test_shapes_are_inferred(native):
    assert inferred(ops.indexed_matmul, [None, 6], [None, 6, 5], [3]) == [3, 5]
    assert inferred(ops.indexed_matmul, [None, 9, None], [2, 6, 5], [None]) == [None, 9, 5]
    image, bank = [None, 84, 21, 4], [2, 8, 8, 4, 16]
    assert inferred(lambda *a: ops.indexed_conv(*a, 4), image, bank, [3]) == [3, 21, 6, 16]
    assert inferred(lambda *a: ops.indexed_conv(*a, 4, False), image, bank, [3]) == [3, 20, 4, 16]
    with pytest.raises(ValueError, match="must be equal, but are 6 and 7"):
        inferred(ops.indexed_matmul, [3, 6], [2, 7, 5], [3])


@pytest.mark.parametrize("bank", [1, 3])
@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_outside_the_bank_is_refused(either_backend, bank, index):
    for op, x, w in [
        (ops.indexed_matmul, (2, 4), (4, 5)),
        (ops.indexed_conv, (2, 4, 4, 1), (2, 2, 1, 5)),
        (lambda *inputs: ops.activate(*inputs, "relu"), (2, 4), (3, 4)),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="outside the bank"):
            op(normal(*x), normal(bank, *w), [0, index])


def test_each_entry_needs_an_index(either_backend):
    with pytest.raises(tf.errors.InvalidArgumentError, match="one index for each entry"):
        ops.indexed_matmul(normal(2, 4), normal(3, 4, 5), INDEX)


@pytest.mark.parametrize(
    ("op", "x", "w"),
    [
        (ops.indexed_matmul, (3, 4), (3, 5, 2)),
        (ops.indexed_matmul, (3, 4), (4, 2)),
        (ops.indexed_matmul, (3,), (3, 3, 2)),
        (ops.indexed_conv, (3, 8, 8, 2), (3, 2, 2, 1, 5)),
        (ops.indexed_conv, (3, 8, 8, 1), (3, 2, 3, 1, 5)),
    ],
)
def test_a_bad_shape_is_named_with_the_right_one(native, op, x, w):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"x has shape \[3.*give x as \[n, "):
        op(normal(*x), normal(*w), INDEX)


def every_op(threads=0):
    x, w = np.maximum(normal(3, 53, 150), 0), normal(3, 150, 83)
    results = [
        ops.indexed_matmul(x, w, INDEX, threads),
        ops.indexed_matmul(x[:, 0], w, INDEX, threads),
        ops.indexed_conv(normal(3, 21, 21, 5), normal(3, 4, 4, 5, 83), INDEX, 2, True, threads),
        *(ops.activate(x, normal(3, 3, 150), INDEX, name) for name in ACTIVATIONS),
        *ops.moments(x),
    ]
    return [result.numpy().tobytes() for result in results]


def test_bits_do_not_depend_on_the_threads(native):
    assert every_op(1) == every_op(2) == every_op(7)


@pytest.mark.parametrize("narrower", ["generic", "avx2"])
def test_bits_do_not_depend_on_the_instruction_set(native, monkeypatch, narrower):
    widest = every_op()
    monkeypatch.setenv("RLREPRO_INSTRUCTIONS", narrower)
    if compiled_ops().rlrepro_instructions().numpy().decode() != narrower:
        pytest.skip(f"this CPU has no {narrower}")
    assert every_op() == widest


def test_a_rows_bits_do_not_depend_on_its_batch(native):
    """A lone row takes the kernel that skips zeros, and a batch the tiled one."""
    x, w = np.maximum(normal(1, 60, 300), 0), normal(1, 300, 70)
    alone = ops.indexed_matmul(x[0], w, np.zeros(60, np.int32))
    assert alone.numpy().tobytes() == ops.indexed_matmul(x, w, [0]).numpy().tobytes()


def test_the_order_of_summation_is_a_chain_for_each_64_inputs(native):
    """Ones added to 2^24 are lost, but the next block's two are summed apart first."""
    x, w = np.zeros((1, 128), np.float32), np.ones((1, 128, 1), np.float32)
    x[0, [0, 1, 2, 3, 4, 64, 65]] = 2**24, 1, 1, 1, 1, 1, 1
    assert ops.indexed_matmul(x, w, [0]).numpy().item() == 2**24 + 2


def test_the_weights_of_zero_inputs_are_not_read(native):
    x, w = tf.constant([[0.0, 2.0]]), tf.constant([[[np.nan], [3.0]]])
    assert ops.indexed_matmul(x, w, [0]).numpy().item() == 6
    assert np.isnan(portable.indexed_matmul(x, w, tf.constant([0])))
