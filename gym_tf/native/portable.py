"""The ops of `ops.py` in plain TensorFlow: the fallback, and the twin that tests compare with."""

from rlrepro.system.runtime import Tensor, tf


def indexed_matmul(x: Tensor, w: Tensor, index: Tensor) -> Tensor:
    if x.shape.rank == 2:
        return indexed_matmul(x[:, None], w, index)[:, 0]
    return tf.matmul(x, _pick(w, index, x))


def indexed_conv(x: Tensor, w: Tensor, index: Tensor, stride: int, same: bool) -> Tensor:
    padding = "SAME" if same else "VALID"
    picked = _pick(w, index, x)
    if w.shape[0] == 1:
        return tf.nn.conv2d(x, picked[0], stride, padding)
    size, units = w.shape[1], w.shape[4]
    patches = tf.image.extract_patches(
        x, [1, size, size, 1], [1, stride, stride, 1], [1, 1, 1, 1], padding
    )
    return tf.einsum("nyxk,nku->nyxu", patches, tf.reshape(picked, [-1, patches.shape[3], units]))


def activate(x: Tensor, affine: Tensor, index: Tensor, activation: str) -> Tensor:
    spread = [-1, *[1] * (x.shape.rank - 2), affine.shape[2]]
    parts = tf.unstack(_pick(affine, index, x), 3, axis=1)
    centre, scale, shift = (tf.reshape(part, spread) for part in parts)
    functions = {
        "linear": tf.identity,
        "relu": tf.nn.relu,
        "tanh": tf.tanh,
        "elu": tf.nn.elu,
        "lrelu": tf.nn.leaky_relu,
    }
    return functions[activation]((x - centre) * scale + shift)


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    rows = tf.cast(tf.reshape(x, [-1, x.shape[-1]]), tf.float64)
    mean, variance = tf.nn.moments(rows, axes=[0])
    return tf.cast(mean, tf.float32), tf.cast(variance, tf.float32)


def _pick(bank: Tensor, index: Tensor, x: Tensor) -> Tensor:
    """One entry for each of x's, or a bank of one as it is, to be broadcast without a copy."""
    one_each = tf.debugging.assert_equal(
        tf.shape(index), tf.shape(x)[:1], message="give one index for each entry of x"
    )
    inside = tf.debugging.Assert(
        tf.reduce_all((index >= 0) & (index < tf.shape(bank)[0])),
        ["an index is outside the bank:", index],
    )
    with tf.control_dependencies([one_each, inside]):
        return tf.identity(bank) if bank.shape[0] == 1 else tf.gather(bank, index)
