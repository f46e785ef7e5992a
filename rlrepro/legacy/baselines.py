"""A stable-baselines 2 agent as a Policy: what chooses its actions, with its statistics frozen.

That includes what stable-baselines and its zoo did to an observation before the network saw it.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.core.network.architecture import Activation, Architecture, Head, Layer
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.ids import UNNAMED
from rlrepro.gym_tf.spaces import bounds, box
from rlrepro.gym_tf.spec import Space
from rlrepro.legacy.baselines_files import SavedAgent
from rlrepro.legacy.environments import choose_environment, fits
from rlrepro.legacy.fields import flat_weights, gym_space, numbers
from rlrepro.legacy.limits import MAX_LAYERS, read_bytes
from rlrepro.legacy.unpickle import load_pickle

_ACTIVATIONS: dict[str, Activation] = {
    "tanh": "tanh",
    "relu": "relu",
    "elu": "elu",
    "leaky_relu": "lrelu",
}
_STRIDES = {"c1": 4, "c2": 2, "c3": 1}
_HIDDEN = re.compile(r"(shared_|pi_)?fc\d+")
_CRITIC = re.compile(r"(vf(_fc\d+)?|qf)/.*")
# As `make_atari_env` and `VecFrameStack` played, in training and in the zoo's scoring.
_ATARI_WRAPPERS = {"restart_after_lost_life": True, "stack_padding": "zeros"}

_NO_CLIP = float(np.finfo(np.float32).max)
_LEAST_DDPG_VARIANCE = 1e-2
# The zoo's config.yml has Python's own tags, which no safe YAML reader takes.
_FRAME_STACK = re.compile(rb"\bframe_stack\W{1,20}(\d{1,9})")
_NORMALIZE = re.compile(rb"\bnormalize\W{1,20}(true|norm_|dict)", re.IGNORECASE)
_NO_NORM_OBS = re.compile(rb"\bnorm_obs\W{1,20}false", re.IGNORECASE)


def to_policy(agent: SavedAgent, path: Path, env: str | None) -> Policy:
    folder = path.with_suffix("")
    wrapper = _read_vecnormalize(folder)
    seen, action = (gym_space(agent.data[key]) for key in ("observation_space", "action_space"))
    observation, frames = _unstacked(seen, folder, wrapper)
    if frames > 1 and env and fits(env, seen, action):  # it does the stacking itself
        observation, frames = seen, 1
    arrays = _actor_arrays(agent)
    architecture = _architecture(agent, arrays, seen, action)
    theta = flat_weights(architecture, arrays)
    config = choose_environment(path, env, observation, action, preprocessing="area")
    shape = observation.shape or architecture.input_shape
    normaliser = _frozen_statistics(wrapper, folder, shape)
    if architecture.layers[0].kind == "conv":
        if normaliser:
            raise InputError("a CnnPolicy with observation statistics is not read")
        if config.id in (*games.GAMES, UNNAMED) and observation.shape == games.OBSERVATION_SHAPE:
            config = config.model_copy(update=_ATARI_WRAPPERS)
            # Our frames are already scaled as its first step would scale them.
            observation = observation.model_copy(update={"low": (0.0,), "high": (1.0,)})
        else:
            normaliser = _image_scaling(observation)
    if agent.is_ddpg:
        normaliser = _ddpg_normaliser(agent, normaliser, shape, frames)
    spec = PolicySpec(
        architecture,
        config,
        observation,
        action,
        normaliser,
        stacked_frames=frames,
        blank_history=frames > 1,
        sampled=architecture.head.kind in ("categorical", "gaussian"),  # as the zoo scored it
        stand_ins=_stand_ins(agent, folder, wrapper),
    )
    return Policy(spec, theta)


def _stand_ins(agent: SavedAgent, folder: Path, wrapper: dict[str, Any]) -> tuple[str, ...]:
    sentences = []
    if not agent.policy_class.name.startswith("stable_baselines."):
        sentences.append(
            f"The code of its policy class {agent.policy_class.name!r:.80} is not run: "
            f"the activation {_activation(agent)} stands in."
        )
    # VecNormalize takes a Box, and is not used with images or on top of DDPG's own statistics.
    is_flat_box = agent.data["observation_space"].kind == "Box" and "c1/w" not in agent.weights
    is_unknown = not wrapper and not (folder / "config.yml").is_file()
    if is_flat_box and is_unknown and not agent.data.get("normalize_observations"):
        sentences.append(
            f"There are no statistics in {folder.name}/, so raw observations stand in. If it was "
            f"trained under VecNormalize, save that as {folder.name}/vecnormalize.pkl."
        )
    return tuple(sentences)


def critic(agent: SavedAgent, path: Path) -> dict[str, np.ndarray]:
    """What a warm start takes besides the policy: the critic, and the rest of the statistics."""
    arrays = {
        name: numbers(array, name)
        for name, array in agent.weights.items()
        if _CRITIC.fullmatch(name) or name == "obs_rms/count"
    }
    wrapper = _read_vecnormalize(path.with_suffix(""))
    for name in ("obs_rms/count", "ret_rms/mean", "ret_rms/var", "ret_rms/count"):
        moments, field = name.split("/")
        if moments in wrapper:
            arrays[name] = numbers(np.asarray(wrapper[moments].fields[field], float), name, ())
    return arrays


def _actor_arrays(agent: SavedAgent) -> dict[str, Any]:
    arrays = {}
    for name, array in agent.weights.items():
        if name == "pi/logstd":
            arrays["head/logstd"] = array
        # The head `q` is saved, but never used or trained.
        elif not _CRITIC.fullmatch(name) and not name.startswith(("q/", "obs_rms/")):
            arrays[name.removeprefix("pi/") if agent.is_ddpg else name] = array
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
    elif agent.is_dqn:
        head, last = Head(kind="argmax"), "linear"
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
    norm = "layer" if f"{name}/gamma" in arrays else "none"
    return Layer(kind="dense", name=name, units=units, activation=activation, norm=norm)


def _activation(agent: SavedAgent) -> Activation:
    function = agent.policy_arguments.get("act_fun")
    if function is None:
        return "relu" if agent.is_ddpg or agent.is_dqn else "tanh"
    if function.kind not in _ACTIVATIONS:
        raise InputError(f"act_fun: {function} is not one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[function.kind]


def _read_vecnormalize(folder: Path) -> dict[str, Any]:
    """The attributes of the VecNormalize wrapper, from the folder that is named like the model."""
    if (folder / "vecnormalize.pkl").is_file():
        return load_pickle(folder / "vecnormalize.pkl").fields
    files = {name: folder / f"{name}.pkl" for name in ("obs_rms", "ret_rms")}
    wrapper = {name: load_pickle(file) for name, file in files.items() if file.is_file()}
    config = _zoo_config(folder)
    if _NO_NORM_OBS.search(config):
        return wrapper | {"norm_obs": False}
    if "obs_rms" not in wrapper and (wrapper or _NORMALIZE.search(config)):
        raise InputError(
            f"{folder.name}/ shows that it was trained on normalised observations, but holds "
            "neither obs_rms.pkl nor vecnormalize.pkl; put the statistics there"
        )
    return wrapper


def _zoo_config(folder: Path) -> bytes:
    file = folder / "config.yml"
    return read_bytes(file) if file.is_file() else b""


def _unstacked(observation: Space, folder: Path, wrapper: dict[str, Any]) -> tuple[Space, int]:
    """The space of one frame, and how many frames VecFrameStack joined into a flat observation."""
    if len(observation.shape) != 1:
        return observation, 1
    (width,), frames = observation.shape, 1
    if config := _zoo_config(folder):
        found = _FRAME_STACK.search(config)
        frames = int(found[1]) if found else 1
    elif "obs_rms" in wrapper:  # the zoo normalises first, so the statistics are of one frame
        frames = width // max(np.size(wrapper["obs_rms"].fields.get("mean")), 1)
    if frames <= 1:
        return observation, 1
    if width % frames:
        raise InputError(f"its {width} inputs are not {frames} frames, as {folder.name}/ says")
    # The wrapper repeats each bound, although it lays whole frames end to end.
    return box(*(side[::frames] for side in bounds(observation))), frames


def _frozen_statistics(
    wrapper: dict[str, Any], folder: Path, shape: tuple[int, ...]
) -> Normaliser | None:
    if "obs_rms" not in wrapper or not wrapper.get("norm_obs", True):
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


def _image_scaling(images: Space) -> Normaliser | None:
    """CnnPolicy maps finite bounds onto 0..1."""
    if None in images.low + images.high:
        return None
    low, high = (side.reshape(images.shape) for side in bounds(images))
    return Normaliser(low, high - low, _NO_CLIP) if np.all(high > low) else None


def _ddpg_normaliser(
    agent: SavedAgent, outer: Normaliser | None, shape: tuple[int, ...], frames: int
) -> Normaliser:
    """DDPG may keep statistics of its own, and always clips."""
    low, high = map(float, agent.data["observation_range"])
    if not 0 < high == -low:
        raise InputError(f"observation_range: only ranges such as ±5 are read, not {(low, high)}")
    if not agent.data.get("normalize_observations"):
        outer = outer or Normaliser(np.zeros(shape, "f4"), np.ones(shape, "f4"), _NO_CLIP)
        return Normaliser(outer.mean, outer.std, min(outer.clip, high))
    if outer or frames > 1:
        raise InputError("DDPG's normalize_observations is not read on scaled or stacked inputs")
    if "obs_rms/count" not in agent.weights:
        raise InputError(
            "this DDPG agent normalised its observations, but its version of stable-baselines "
            "did not save the statistics, so it cannot be played"
        )
    mean, square = (
        numbers(agent.weights[name] / agent.weights["obs_rms/count"], name, shape)
        for name in ("obs_rms/runningsum", "obs_rms/runningsumsq")
    )
    deviation = np.sqrt(np.maximum(square - mean**2, _LEAST_DDPG_VARIANCE))
    return Normaliser(mean, deviation, min(high, _NO_CLIP))
