"""Upstream's networks: layout, decoded weights and outputs, on both backends and in plain NumPy."""

import numpy as np
import pytest
from evolution_helpers import golden

from rlrepro.core.network.forward import Network
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, Space
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.neuroevolution.genomes.models import ModelSettings, build_model, decode
from rlrepro.neuroevolution.genomes.noise import noise_table

MODELS, MODEL_ARRAYS = golden("gpu_models.json"), golden("gpu_models.npz")
POLICIES, POLICY_ARRAYS = golden("es_policies.json"), golden("es_policies.npz")
GPU_INPUTS, CPU_INPUTS = golden("gpu_inputs.npz"), golden("es_inputs.npz")
SCREEN = Space(kind="box", shape=(84, 84, 4))
JOYSTICK = Space(kind="discrete", choices=(18,))


@pytest.fixture(params=["native", "portable", "numpy"])
def outputs_of(request, monkeypatch):
    if request.param == "numpy":
        return lambda policy, inputs: Network(policy.spec, policy.theta).outputs(inputs)
    monkeypatch.setenv("RLREPRO_BACKEND", request.param)
    return Policy.outputs


def assert_scaled(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_layout(model, recorded):
    ours = [(v.offset, np.prod(v.shape)) for v in model.architecture.variables()]
    assert ours == [(v["offset"], np.prod(v["shape"])) for v in recorded["variables"]]
    assert model.architecture.num_params == recorded["num_params"]


def probe(theta):
    return theta if len(theta) <= 20_000 else theta[::997]


def spec_of(model, observation, action, **parts):
    return PolicySpec(model.architecture, EnvConfig(id="frostbite"), observation, action, **parts)


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("ModelBN")])
def test_gpu_models(name, outputs_of):
    """SmallDQN and LargeDQN are among them, so their genomes still decode."""
    recorded = MODELS[name]
    inputs = GPU_INPUTS[recorded["input"]]
    observation = Space(kind="box", shape=inputs.shape[1:])
    action = Space(kind="discrete", choices=(recorded["num_outputs"],))
    model = build_model(recorded["model"], observation, action)
    assert_layout(model, recorded)
    normalised = model.architecture.needs_reference_batch
    spec = spec_of(model, observation, action, reference_batch=GPU_INPUTS["ref_batch"])
    for number, seeds in enumerate(recorded["chains"]):
        theta = decode(model, Genome.from_seeds(seeds))
        assert_scaled(probe(theta), MODEL_ARRAYS[f"{name}.{number}.theta_probe"], 1e-6)
        outputs = outputs_of(Policy(spec, theta), inputs)
        assert_scaled(
            outputs, MODEL_ARRAYS[f"{name}.{number}.outputs"], 1e-3 if normalised else 1e-4
        )


def test_virtual_batch_norm_has_upstreams_statistics():
    name = "ModelVirtualBN.frostbite"
    model = build_model("ModelVirtualBN", SCREEN, JOYSTICK)
    spec = spec_of(model, SCREEN, JOYSTICK, reference_batch=GPU_INPUTS["ref_batch"])
    network = Network(spec, decode(model, Genome.from_seeds(MODELS[name]["chains"][0])))
    assert len(network.statistics) == 3
    for layer, (mean, inverse) in enumerate(network.statistics.values(), 1):
        assert_scaled(mean, MODEL_ARRAYS[f"{name}.0.layer{layer}_mean"], 1e-3)
        assert_scaled(inverse, MODEL_ARRAYS[f"{name}.0.layer{layer}_inv_std"], 1e-3)


def test_model_bn_is_refused_with_its_replacement():
    with pytest.raises(InputError, match=r"ModelBN ignores its observation.*ModelVirtualBN"):
        build_model("ModelBN", SCREEN, JOYSTICK)


def weights_of_cases(name, model):
    for number, case in enumerate(POLICIES[name]["cases"]):
        if "seeds" in case:
            theta = decode(model, Genome.from_seeds(case["seeds"], case["noise_stdev"]))
            assert_scaled(probe(theta), POLICY_ARRAYS[f"{name}.{number}.theta_probe"], 1e-5)
        else:
            theta = case["scale"] * noise_table()[case["index"] :][: model.architecture.num_params]
        yield f"{name}.{number}", theta


@pytest.mark.parametrize("name", [name for name in POLICIES if "Atari" in name])
def test_cpu_atari_policies(name, outputs_of):
    arguments = POLICIES[name].get("args", {})
    settings = ModelSettings(
        model=name.partition("_")[0],
        activation=arguments.get("nonlin_type"),
        output_scale=arguments.get("ac_init_std"),
    )
    model = build_model(settings, SCREEN, JOYSTICK)
    assert_layout(model, POLICIES[name])
    inputs, reference = (
        CPU_INPUTS[f"{key}_u8"] / np.float32(255) for key in ("frostbite", "ref_batch")
    )
    spec = spec_of(model, SCREEN, JOYSTICK, reference_batch=reference)
    for case, theta in weights_of_cases(name, model):
        outputs = outputs_of(Policy(spec, theta), inputs)
        tolerance = 1e-3 if name == "ESAtariPolicy" else 1e-4
        assert_scaled(outputs, POLICY_ARRAYS[f"{case}.outputs"], tolerance)
        assert outputs.argmax(axis=1).tolist() == POLICY_ARRAYS[f"{case}.actions"].tolist()


@pytest.mark.parametrize("name", [name for name in POLICIES if name.startswith("Mujoco")])
def test_mujoco_policies(name):
    """Their genomes decode `out` at length 1, as upstream's do."""
    arguments = POLICIES[name]["args"]
    bins = {"continuous:": (), "uniform:5": 5, "custom:-1,-0.2,0,0.5,1": (-1, -0.2, 0, 0.5, 1)}
    inputs, mean, std, low, high = (
        POLICY_ARRAYS[f"mujoco.{key}"] for key in ("obs", "ob_mean", "ob_std", "ac_low", "ac_high")
    )
    observation = Space(kind="box", shape=(5,))
    action = Space(kind="box", shape=(3,), low=low.tolist(), high=high.tolist())
    settings = ModelSettings(
        model="MujocoPolicy",
        hidden=arguments["hidden_dims"],
        activation=arguments["nonlin_type"],
        action_bins=bins[arguments["ac_bins"]],
        action_noise=arguments["ac_noise_std"],
    )
    model = build_model(settings, observation, action)
    assert_layout(model, POLICIES[name])
    spec = spec_of(model, observation, action, normaliser=Normaliser(mean, std, 5.0))
    for case, theta in weights_of_cases(name, model):
        assert_scaled(Policy(spec, theta).act(inputs), POLICY_ARRAYS[f"{case}.actions"], 1e-4)
