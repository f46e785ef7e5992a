"""The native network and optimiser step against their plain twins."""

import numpy as np
import pytest

from rlrepro.agents.networks.extractors import extractor_layers
from rlrepro.agents.networks.native import LayerTree, Rows
from rlrepro.agents.parts.optimisers import Optimiser
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.system.runtime import tf
from support import DATA

ACTIVATIONS = ["relu", "tanh", "elu", "lrelu", "linear"]


def dense(name, units, activation="linear"):
    return Layer(kind="dense", name=name, units=units, activation=activation)


def actor_critic(shape, trunk, policy, value):
    head = Head(kind="identity")
    actor = Architecture(input_shape=shape, layers=(*trunk, *policy), head=head)
    critic = Architecture(input_shape=actor.shapes()[len(trunk)], layers=value, head=head)
    return (actor, critic), trunk, [policy, value]


def random_network(rng):
    """Odd sizes throughout, and from no convolutions to three."""

    def some(prefix, count, **window):
        return [
            Layer(
                kind="conv" if window else "dense",
                name=f"{prefix}{number}",
                units=int(rng.integers(1, 40 if window else 150)),
                activation=str(rng.choice(ACTIVATIONS)),
                **{key: pick() for key, pick in window.items()},
            )
            for number in range(count)
        ]

    window = {
        "size": lambda: int(rng.integers(1, 5)),
        "stride": lambda: int(rng.integers(1, 3)),
        "padding": lambda: "valid",
    }
    trunk = some("conv", rng.integers(4), **window)
    trunk += some("shared", rng.integers(bool(trunk), 3))
    shape = (25, 22, int(rng.integers(1, 5)))
    return actor_critic(shape, trunk, some("pi", rng.integers(1, 3)), some("vf", 1))


def results(network, threads, theta, x):
    """The outputs, and the gradients of a loss on them."""
    layers, theta = LayerTree(*network, threads), tf.constant(theta)
    assert layers.is_native == bool(threads)
    watched = [theta] if network[0][0].layers[0].kind == "conv" else [theta, x := tf.constant(x)]
    with tf.GradientTape() as tape:
        tape.watch(watched)
        outputs = layers(layers.variables(theta), x)
        loss = sum(tf.reduce_sum(tf.sin(output)) for output in outputs)
    return [tensor.numpy() for tensor in (*outputs, *tape.gradient(loss, watched))]


def random_theta(network, rng):
    variables = [v for architecture in network[0] for v in architecture.variables()]
    parts = [rng.standard_normal(v.shape) / np.sqrt(np.prod(v.shape[:-1])) for v in variables]
    return np.concatenate(parts, axis=None, dtype=np.float32)


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=3e-5 * np.abs(theirs).max())


def assert_same_bits(found, expected):
    assert [array.tobytes() for array in found] == [array.tobytes() for array in expected]


@pytest.mark.parametrize("seed", range(12))
def test_any_network_agrees_with_tensorflow_and_with_itself(native, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng)
    theta, shape = random_theta(network, rng), network[0][0].input_shape
    # Like a screen: the images differ here and there.
    x = rng.standard_normal((rng.choice([1, 5, 37]), *shape), np.float32)
    x = np.where(rng.random((*x.shape[:3], 1)) < 0.02, x, x[0])
    found = results(network, 1, theta, x)
    assert_close(found, results(network, 0, theta, x))
    for instructions, threads in ("", 3), ("avx2", 40), ("generic", 2):
        monkeypatch.setenv("RLREPRO_INSTRUCTIONS", instructions)
        assert_same_bits(results(network, threads, theta, x), found)


@pytest.mark.parametrize(("extractor", "size"), [("nature", 35), ("nips", 20), ("nips", 5)])
def test_rows_of_bytes_give_the_bits_of_the_gathered_frames(native, monkeypatch, extractor, size):
    """At these widths AVX-512 skips zeros, and five rows have a backward pass of their own."""
    rng = np.random.default_rng(0)
    network = actor_critic(
        (84, 84, 4), extractor_layers(extractor), [dense("pi", 6)], [dense("vf", 1)]
    )
    frames = np.load(DATA / "native" / "atari_preprocess_es.npz")["obs"]
    frames, rows = np.rint(frames * 255).astype(np.uint8), rng.integers(len(frames), size=size)
    theta, floats = random_theta(network, rng), frames[rows] / np.float32(255)
    found = results(network, 2, theta, Rows(frames, rows.astype(np.int32)))
    assert_close(found, results(network, 0, theta, floats))
    for instructions, threads in ("", 1), ("", 40), ("avx2", 3), ("generic", 2):
        monkeypatch.setenv("RLREPRO_INSTRUCTIONS", instructions)
        assert_same_bits(found, results(network, threads, theta, floats))


def test_layers_that_the_ops_lack_run_in_tensorflow_after_those_that_they_have(native):
    layers = [dense("hidden", 9, "relu"), dense("q", 5), Layer(kind="dueling", name="dueling")]
    architecture = Architecture(input_shape=(3,), layers=layers, head=Head(kind="argmax"))
    rng = np.random.default_rng(0)
    theta = rng.standard_normal(architecture.num_params, np.float32)
    x = tf.constant(rng.standard_normal((7, 3), np.float32))
    mixed, plain = (LayerTree([architecture], layers, threads=threads) for threads in (1, 0))
    assert (mixed.attributes["units"], mixed.is_native) == ([9, 5], False)
    assert_close(mixed(mixed.variables(theta), x), plain(plain.variables(theta), x))


def test_a_row_outside_the_inputs_or_too_few_weights_are_refused(native):
    network = actor_critic((3,), [], [dense("pi", 2)], [dense("vf", 1)])
    layers, x = LayerTree(*network, threads=1), np.zeros((2, 3), np.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no row 2 among 2"):
        layers({"theta": np.zeros(12, np.float32)}, Rows(x, np.array([2], np.int32)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit in the 11 weights"):
        layers({"theta": np.zeros(11, np.float32)}, x)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "adam"},
        {"kind": "adam", "max_grad_norm": 10.0, "variable_sizes": (3, 49_997, 20_001)},
        {"kind": "rmsprop", "max_grad_norm": 40.0, "epsilon": 0.1},
        {"kind": "rmsprop", "momentum": 0.5},
        {"kind": "rmsprop_outer_epsilon", "momentum": 0.9, "alpha": 0.9},
        {"kind": "rmsprop_outer_epsilon"},
        {"kind": "rmsprop_centred", "epsilon": 0.01},
    ],
    ids=str,
)
def test_optimiser_steps_agree_with_the_formulas(native, monkeypatch, options):
    def three_steps(threads):
        optimiser, rng = Optimiser(**options, threads=threads), np.random.default_rng(0)
        theta, slots, verdicts = np.zeros(70_001, np.float32), optimiser.initial(70_001), []
        for spoilt in 0, np.inf, 0:
            gradient = rng.standard_normal(len(theta), np.float32)
            gradient[5] += spoilt
            theta, slots, ok, norm = optimiser.apply(theta, slots, 0.0, gradient, 0.01)
            verdicts.append(bool(ok))
        assert (verdicts, int(slots.updates)) == ([True, False, True], 2)
        return [x.numpy() for x in (theta, *slots[:2], norm) if x is not None]

    found = three_steps(1)
    assert_close(found, three_steps(0))
    for instructions in "avx2", "generic":
        monkeypatch.setenv("RLREPRO_INSTRUCTIONS", instructions)
        assert_same_bits(three_steps(3), found)
