"""A user's tf-keras model as a layer, against the same model run by Keras itself."""

import random
from dataclasses import replace

import numpy as np
import odd_networks
import pytest
from toys import cartpole_policy

import rlrepro
from rlrepro.core.network import custom_network
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.custom_network import custom_layer, initial_weights, keras_model
from rlrepro.core.network.forward import NumpyPass
from rlrepro.core.network.tf_forward import forward, split_weights
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.system import user_code
from rlrepro.system.runtime import tf

X = np.random.default_rng(0).standard_normal((5, 4), np.float32)


@pytest.fixture(autouse=True)
def nothing_built(monkeypatch):
    monkeypatch.setattr(custom_network, "_functions", {})


def architecture_of(function, *more):
    layers = (custom_layer(f"odd_networks:{function}", (4,)), *more)
    return Architecture(input_shape=(4,), layers=layers, head=Head(kind="argmax"))


def plain_policy():
    architecture = architecture_of("plain", Layer(kind="dense", name="out", units=2))
    theta = np.random.default_rng(1).standard_normal(architecture.num_params)
    return Policy(replace(cartpole_policy().spec, architecture=architecture), theta)


def test_outputs_and_gradients_are_those_of_the_model_with_the_same_weights(caplog):
    architecture = architecture_of("intricate")
    assert "may be much slower" in caplog.text
    theta = np.random.default_rng(1).standard_normal(architecture.num_params, np.float32)
    model = keras_model(architecture.layers[0], (4,), architecture.unflatten(theta))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(expected := model(X)))
    gradient = np.concatenate([np.ravel(part) for part in tape.gradient(loss, model.weights)])

    @tf.function(autograph=False)
    def ours(theta):
        outputs = forward(architecture.layers, split_weights(theta, architecture), X)
        return outputs, tf.gradients(tf.reduce_sum(tf.square(outputs)), theta)[0]

    outputs, our_gradient = ours(tf.constant(theta))
    np.testing.assert_allclose(outputs, expected, atol=1e-6)
    np.testing.assert_allclose(our_gradient, gradient, atol=1e-5)
    np.testing.assert_allclose(NumpyPass(architecture, theta)(X), expected, atol=1e-6)


def test_initial_weights_depend_on_the_seed_alone_and_disturb_no_global_stream():
    [layer] = architecture_of("plain").layers
    before = random.getstate(), np.random.get_state()[1].tolist()
    first, other, again = (initial_weights(layer, (4,), seed) for seed in (1, 2, 1))
    assert before == (random.getstate(), np.random.get_state()[1].tolist())
    assert list(first) == ["network/0/kernel", "network/1/bias"]
    np.testing.assert_equal(first, again)
    assert (first["network/0/kernel"] != other["network/0/kernel"]).all()


def test_a_snapshot_runs_its_function_only_when_the_user_names_the_module(tmp_path, refusal):
    with user_code.trusting("odd_networks"):
        (policy := plain_policy()).save(file := tmp_path / "own.h5")
    w, b, out_w, out_b = policy.spec.architecture.unflatten(policy.theta).values()
    with pytest.raises(InputError, match=r"own.h5: it runs the code odd_networks:plain"):
        rlrepro.load_policy(file)
    assert "pass --trust odd_networks" in refusal("evaluate", file)
    with user_code.trusting("odd_networks"):
        loaded = rlrepro.load_policy(file)
    np.testing.assert_allclose(loaded.outputs(X), np.tanh(X @ w + b) @ out_w + out_b, atol=1e-5)
    assert loaded.rollout()[1] == policy.rollout()[1] > 1


def test_a_spec_from_any_other_stored_file_needs_the_same_trust():
    with user_code.trusting("odd_networks"):
        policy = plain_policy()
    custom_network._functions.clear()
    with pytest.raises(InputError, match="pass --trust odd_networks"):
        policy.act(X)


def test_a_function_that_has_changed_is_named_with_both_shapes(tmp_path, monkeypatch):
    plain_policy().save(tmp_path / "own.h5")
    monkeypatch.setattr(
        odd_networks,
        "plain",
        lambda shape: odd_networks.keras.Sequential([odd_networks.keras.layers.Dense(9)]),
    )
    with pytest.raises(InputError, match=r"now builds .*\(4, 9\).*the policy has .*\(4, 3\)"):
        rlrepro.load_policy(tmp_path / "own.h5").act(X)


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        ("batch_norm", "moving_mean:0 is not trainable"),
        ("hidden_weight", "it reads outside:0"),
        ("two_outputs", "one float32 tensor"),
        ("no_model", "return a tf_keras.Model"),
        ("for_images", r"inputs of shape \(4,\) raised ValueError"),
        ("plan", "plain"),
    ],
)
def test_a_model_that_cannot_work_gets_one_line(function, problem):
    with pytest.raises(InputError, match=f"^network odd_networks:{function}: .*{problem}[^\n]*$"):
        architecture_of(function)
