import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rlrepro.cli.main import run
from rlrepro.core.network.actions import choose
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.custom_network import custom_layer
from rlrepro.core.network.forward import Network
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.policy import Policy, save_policy
from rlrepro.errors import InputError
from rlrepro.gym_tf import rescaling
from rlrepro.gym_tf.spec import EnvConfig, Space
from rlrepro.results.export import formats
from rlrepro.results.export.keras_model import to_keras
from rlrepro.system.runtime import keras, tf
from rlrepro.system.user_code import name_of

VECTOR = Space(kind="box", shape=(5,))
IMAGE = Space(kind="box", shape=(9, 8, 2))
THREE = Space(kind="discrete", choices=(3,))
GROUPS = Space(kind="multi_discrete", choices=(2, 3))
BOUNDED = Space(kind="box", shape=(2,), low=(-1.0, 0.0), high=(0.5, 3.0))
HALF_OPEN = Space(kind="box", shape=(2,), low=(0.0, None), high=(None, 0.1))
BATCH = 6


def dense(name, units, **more):
    return Layer(kind="dense", name=name, units=units, **more)


def conv(name, **more):
    return Layer(kind="conv", name=name, units=3, size=3, stride=2, **more)


def observations_of(space, rng, count=BATCH):
    if space.kind == "box":
        return (2 * rng.standard_normal((count, *space.shape))).astype(np.float32)
    drawn = rng.integers(space.choices, size=(count, len(space.choices))).astype(np.float32)
    return drawn[:, 0] if space.kind == "discrete" else drawn


def policy_of(observation, action, layers, head, *, normalised=False, frames=1):
    rng = np.random.default_rng(0)
    shape = observation.shape or (sum(observation.choices),)
    shape = (frames, *shape) if frames > 1 else shape
    architecture = Architecture(input_shape=shape, layers=tuple(layers), head=head)
    spec = PolicySpec(
        architecture,
        EnvConfig(id="CartPole-v1"),
        observation,
        action,
        Normaliser(rng.normal(size=shape), rng.uniform(0.5, 2, shape), 1.5) if normalised else None,
        observations_of(observation, rng, 16) if architecture.needs_reference_batch else None,
        frames,
    )
    return Policy(spec, 0.5 * rng.standard_normal(architecture.num_params))


POLICIES = {
    "convolutions": lambda: policy_of(
        IMAGE,
        THREE,
        [
            conv("a", activation="relu", norm="virtual"),
            Layer(kind="max_pool", name="pool", size=2, stride=1),
            conv("b", padding="valid", activation="elu", norm="virtual_affine"),
            dense("c", 4, activation="lrelu", norm="virtual_affine"),
            dense("d", 4),
            Layer(kind="dueling", name="q"),
        ],
        Head(kind="argmax"),
    ),
    "lstm": lambda: policy_of(
        VECTOR,
        HALF_OPEN,
        [
            Layer(kind="lstm", name="plain", units=3),
            Layer(kind="lstm", name="normalised", units=4, norm="layer"),
            dense("out", 2),
        ],
        Head(kind="gaussian"),
        normalised=True,
    ),
    "frames": lambda: policy_of(
        VECTOR,
        BOUNDED,
        [dense("a", 4, per_frame=True, activation="relu"), dense("b", 2, activation="tanh")],
        Head(kind="squashed"),
        normalised=True,
        frames=3,
    ),
    "bins": lambda: policy_of(
        GROUPS, BOUNDED, [dense("out", 6)], Head(kind="bins", bins=(0.0, 0.2, 1.0))
    ),
    "groups": lambda: policy_of(THREE, GROUPS, [dense("out", 5)], Head(kind="categorical")),
    "layer norm": lambda: policy_of(
        VECTOR,
        BOUNDED,
        [dense("a", 4, norm="layer", activation="relu"), dense("b", 2, activation="tanh")],
        Head(kind="squashed"),
    ),
    "identity": lambda: policy_of(VECTOR, BOUNDED, [dense("out", 2)], Head(kind="identity")),
    "softplus": lambda: policy_of(
        VECTOR, BOUNDED, [dense("out", 4)], Head(kind="gaussian_softplus")
    ),
}


@pytest.mark.parametrize("name", POLICIES)
def test_the_keras_file_acts_as_the_policy_does(name, tmp_path):
    policy, rng = POLICIES[name](), np.random.default_rng(1)
    spec, architecture = policy.spec, policy.spec.architecture
    to_keras(policy).save(tmp_path / "model.keras")
    import tf_keras

    model = tf_keras.models.load_model(tmp_path / "model.keras")
    network, seen = Network(spec, policy.theta), []
    memory = {"state": np.zeros((BATCH, architecture.state_size), "f4")} if name == "lstm" else {}
    for _ in range(4):
        seen.append(observations_of(spec.observation_space, rng))
        frames = np.stack([seen[0], seen[0], *seen][-3:], axis=1)
        result = model({"observations": frames if name == "frames" else seen[-1], **memory})
        memory = {key: result[key] for key in memory}
        outputs = network.outputs(seen[-1])
        actions = choose(architecture.head, spec.action_space, outputs)
        np.testing.assert_allclose(result["outputs"], outputs, atol=1e-4)
        np.testing.assert_allclose(result["actions"], actions, atol=1e-4, strict=False)
        assert result["actions"].shape == actions.shape


CELSIUS = Space(kind="box", shape=(2,), low=(15.0, None), high=(30.0, None))
CHANNELS_FIRST = Space(kind="box", shape=(2, 9, 9), low=(0.0,), high=(255.0,))
FROM_TWO = Space(kind="discrete", choices=(3,), start=(2,))


@pytest.mark.parametrize(
    ("observed", "acted", "head"),
    [
        (CELSIUS, rescaling.actions(CELSIUS), "gaussian"),
        (CHANNELS_FIRST, FROM_TWO, "categorical"),
        (THREE, rescaling.actions(BOUNDED), "squashed"),
    ],
)
@pytest.mark.parametrize("frames", [1, 2])
def test_an_export_works_in_the_environments_own_units(tmp_path, observed, acted, head, frames):
    import tf_keras

    layers = [dense("out", 2 if acted.kind == "box" else 3)]
    policy = policy_of(
        rescaling.observations(observed), acted, layers, Head(kind=head), frames=frames
    )
    to_keras(policy).save(tmp_path / "model.keras")
    model = tf_keras.models.load_model(tmp_path / "model.keras")
    seen = observations_of(observed, np.random.default_rng(1))
    seen += 20 * (observed.kind == "box")
    result = model({"observations": np.stack([seen] * frames, 1) if frames > 1 else seen})
    np.testing.assert_allclose(result["outputs"], policy.outputs(seen), atol=1e-4)
    np.testing.assert_allclose(result["actions"], policy.act(seen), atol=1e-4)


WITHOUT_RLREPRO = """
import json, sys
sys.modules["rlrepro"] = None
import tensorflow as tf, tf_keras
observations, state = (tf.constant(value) for value in json.load(sys.stdin))
saved = tf.saved_model.load("out/saved_model")
results = [
    saved(observations, state),
    saved.signatures["serving_default"](observations=observations, state=state),
    tf_keras.models.load_model("out/model.keras")({"observations": observations, "state": state}),
]
print(json.dumps([result["actions"].numpy().tolist() for result in results]))
"""


@pytest.mark.slow
def test_the_command_writes_models_that_load_without_rlrepro(tmp_path, capsys):
    policy, out = POLICIES["lstm"](), tmp_path / "out"
    spec = replace(policy.spec, stand_ins=("a reference batch of random play",))
    save_policy(Policy(spec, policy.theta), tmp_path / "policy.h5")
    assert run(["export", str(tmp_path / "policy.h5"), "--out", str(out), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed.pop("stand_ins") == ["a reference batch of random play"]
    assert sorted(printed.values()) == sorted(map(str, out.iterdir()))
    description = json.loads((out / "policy.json").read_text())
    assert description["logstd"] == policy.theta[-2:].tolist()

    observations = observations_of(VECTOR, np.random.default_rng(2))
    state = np.zeros((BATCH, description["state_size"]))
    printed = subprocess.run(
        [sys.executable, "-c", WITHOUT_RLREPRO],
        input=json.dumps([observations.tolist(), state.tolist()]),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    np.testing.assert_allclose(json.loads(printed), [policy.act(observations)] * 3, atol=1e-5)


def test_a_folder_in_use_is_refused_and_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert run(["export", "missing.h5", "--out", str(tmp_path)]) == 2
    assert "new or empty folder" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_full_disk_leaves_nothing_behind(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(formats, "_write_saved_model", fail)
    with pytest.raises(RuntimeError, match="No space left"):
        formats.export_policy(POLICIES["identity"](), tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_description_says_what_a_new_stack_of_frames_holds():
    policy = POLICIES["frames"]()
    mean, std, clip = vars(policy.spec.normaliser).values()
    spec = replace(policy.spec, blank_history=True, normaliser=Normaliser(mean[0], std[0], clip))
    policy, seen = Policy(spec, policy.theta), observations_of(VECTOR, np.random.default_rng(3), 1)
    blank = formats._description(policy)["blank_frame"]
    outputs = to_keras(policy)({"observations": np.array([[blank, blank, seen[0]]])})["outputs"]
    np.testing.assert_allclose(outputs, policy.outputs(seen), atol=1e-5)


def with_own_network(function):
    layers = [custom_layer(function, (6,)), dense("out", 3)]
    return policy_of(Space(kind="box", shape=(6,)), THREE, layers, Head(kind="argmax"))


@pytest.mark.parametrize("name", ["plain", pytest.param("intricate", marks=pytest.mark.regression)])
def test_a_network_of_the_users_own_is_exported_with_its_weights(name, tmp_path):
    policy = with_own_network(f"odd_networks:{name}")
    seen = observations_of(policy.spec.observation_space, np.random.default_rng(4))
    saved = tf.saved_model.load(formats.export_policy(policy, tmp_path).saved_model)
    np.testing.assert_allclose(saved(seen)["outputs"], policy.outputs(seen), atol=1e-5)


def test_a_network_that_keras_cannot_save_is_refused_in_one_line(tmp_path):
    def build(shape):
        class Scaled(keras.layers.Layer):
            def __init__(self, by):
                super().__init__()
                self.by = by

            def call(self, x):
                return x * self.by[0]

        return keras.Sequential([keras.layers.Dense(2), Scaled(np.ones(1, "f4"))])

    with pytest.raises(InputError, match=r"^network .*cannot save it [^\n]*get_config$"):
        formats.export_policy(with_own_network(name_of(build)), tmp_path)
    assert not list(tmp_path.iterdir())
