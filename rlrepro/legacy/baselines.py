"""A stable-baselines 2 agent as a Policy: its actor, with its statistics frozen."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.core.actions import bounds
from rlrepro.core.architecture import Activation, Architecture, Head, Layer
from rlrepro.core.policy import Policy
from rlrepro.core.policy_spec import Normaliser, PolicySpec
from rlrepro.errors import InputError
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.ids import UNNAMED
from rlrepro.gym_tf.spec import EnvConfig, Space
from rlrepro.legacy.baselines_files import SavedAgent
from rlrepro.legacy.environments import choose_environment
from rlrepro.legacy.fields import flat_weights, gym_space, numbers
from rlrepro.legacy.limits import MAX_LAYERS
from rlrepro.legacy.unpickle import load_pickle

_ACTIVATIONS: dict[str, Activation] = {
    "tanh": "tanh",
    "relu": "relu",
    "elu": "elu",
    "leaky_relu": "lrelu",
}
_STRIDES = {"c1": 4, "c2": 2, "c3": 1}
_HIDDEN = re.compile(r"(shared_|pi_)?fc\d+")
_CRITIC = re.compile(r"(vf(_fc\d+)?|q|qf)/.*")
_NO_CLIP = float(np.finfo(np.float32).max)


def to_policy(agent: SavedAgent, path: Path, env: str | None) -> Policy:
    observation = gym_space(agent.data["observation_space"])
    action = gym_space(agent.data["action_space"])
    if not agent.policy_class.name.startswith("stable_baselines."):
        logging.getLogger(__name__).warning(
            "%s names the policy class %s, whose code is not run: assuming the usual activation.",
            path,
            agent.policy_class,
        )
    arrays = _actor_arrays(agent)
    architecture = _architecture(agent, arrays, observation, action)
    theta = flat_weights(architecture, arrays)
    config = EnvConfig(id=choose_environment(path, env, observation, action), preprocessing="area")
    normaliser = _statistics(path.with_suffix(""), architecture.input_shape)
    if architecture.layers[0].kind == "conv":
        if normaliser:
            raise InputError("a CnnPolicy with observation statistics is not read")
        if config.id in (*games.GAMES, UNNAMED) and observation.shape == games.OBSERVATION_SHAPE:
            # Our frames are already scaled as its first step would scale them.
            observation = observation.model_copy(update={"low": (0.0,), "high": (1.0,)})
        else:
            normaliser = _scaling(observation)
    if agent.is_ddpg:
        normaliser = _with_ddpg_clip(agent, normaliser, architecture.input_shape)
    return Policy(PolicySpec(architecture, config, observation, action, normaliser), theta)


def _actor_arrays(agent: SavedAgent) -> dict[str, Any]:
    arrays = {}
    for name, array in agent.weights.items():
        if name == "pi/logstd":
            arrays["head/logstd"] = array
        elif not _CRITIC.fullmatch(name):
            name = name.removeprefix("pi/") if agent.is_ddpg else name
            arrays[name.replace("/kernel", "/w").replace("/bias", "/b")] = array
    return arrays


def _architecture(
    agent: SavedAgent, arrays: dict[str, Any], observation: Space, action: Space
) -> Architecture:
    names = [name for name in dict.fromkeys(key.split("/")[0] for key in arrays) if name != "head"]
    if len(names) > MAX_LAYERS:
        raise ValueError(f"it is over the limit of {MAX_LAYERS} layers")
    if names[-1:] != ["pi"]:
        raise ValueError("its layers do not end in the head 'pi'")
    layers = [_hidden_layer(agent, name, arrays) for name in names[:-1]]
    outputs = int(np.prod(action.shape)) if action.kind == "box" else sum(action.choices)
    if agent.is_ddpg:
        if action.kind != "box" or None in action.low + action.high:
            raise ValueError("DDPG needs bounded continuous actions")
        head, last = Head(kind="squashed"), "tanh"
    else:
        head, last = Head(kind="gaussian" if action.kind == "box" else "categorical"), "linear"
    layers.append(Layer(kind="dense", name="pi", units=outputs, activation=last))
    shape = observation.shape if observation.kind == "box" else (sum(observation.choices),)
    return Architecture(input_shape=shape, layers=tuple(layers), head=head)


def _hidden_layer(agent: SavedAgent, name: str, arrays: dict[str, Any]) -> Layer:
    if name == "lstm1":
        norm = "layer" if "lstm1/gx" in arrays else "none"
        return Layer(kind="lstm", name=name, units=len(arrays["lstm1/wh"]), norm=norm)
    if name not in _STRIDES and not _HIDDEN.fullmatch(name):
        raise InputError(f"its layer {name!r:.40} is not one of the standard policies'")
    size, *_, units = numbers(arrays.get(f"{name}/w"), f"{name}/w").shape
    if name in _STRIDES:
        shape: dict[str, Any] = {"size": size, "stride": _STRIDES[name], "padding": "valid"}
        return Layer(kind="conv", name=name, units=units, activation="relu", **shape)
    after_convolutions = name == "fc1" and "c1/w" in arrays
    activation: Activation = "relu" if after_convolutions else _activation(agent)
    return Layer(kind="dense", name=name, units=units, activation=activation)


def _activation(agent: SavedAgent) -> Activation:
    function = agent.policy_arguments.get("act_fun")
    if function is None:
        return "relu" if agent.is_ddpg else "tanh"
    if function.kind not in _ACTIVATIONS:
        raise InputError(f"act_fun: {function} is not one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[function.kind]


def _statistics(folder: Path, shape: tuple[int, ...]) -> Normaliser | None:
    """What VecNormalize left in the folder named like the model."""
    wrapper: dict[str, Any] = {}
    if (folder / "vecnormalize.pkl").is_file():
        wrapper = load_pickle(folder / "vecnormalize.pkl").fields
    elif (folder / "obs_rms.pkl").is_file():
        wrapper = {"obs_rms": load_pickle(folder / "obs_rms.pkl")}
    else:
        return None
    if not wrapper.get("norm_obs", True):
        return None
    mean, variance = (
        numbers(wrapper["obs_rms"].fields.get(key), f"{key} of {folder.name}/obs_rms", shape)
        for key in ("mean", "var")
    )
    variance = variance + float(wrapper.get("epsilon", 1e-8))
    clip = min(float(wrapper.get("clip_obs", 10.0)), _NO_CLIP)
    if not (np.all(variance > 0) and clip > 0):
        raise ValueError(f"the variance or clip_obs in {folder.name}/ is not positive")
    return Normaliser(mean, np.sqrt(variance), clip)


def _scaling(images: Space) -> Normaliser | None:
    """CnnPolicy maps finite bounds onto 0..1."""
    if None in images.low + images.high:
        return None
    low, high = (side.reshape(images.shape) for side in bounds(images))
    return Normaliser(low, high - low, _NO_CLIP) if np.all(high > low) else None


def _with_ddpg_clip(
    agent: SavedAgent, normaliser: Normaliser | None, shape: tuple[int, ...]
) -> Normaliser:
    if agent.data.get("normalize_observations"):
        raise InputError("DDPG with normalize_observations is not read")
    low, high = map(float, agent.data["observation_range"])
    if not 0 < high == -low:
        raise InputError(f"observation_range: only ranges such as ±5 are read, not {(low, high)}")
    normaliser = normaliser or Normaliser(np.zeros(shape, "f4"), np.ones(shape, "f4"), _NO_CLIP)
    return Normaliser(normaliser.mean, normaliser.std, min(normaliser.clip, high))
