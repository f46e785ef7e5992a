"""What stable-baselines and its zoo did to an observation before the network saw it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.core.actions import bounds
from rlrepro.core.policy_spec import Normaliser
from rlrepro.errors import InputError
from rlrepro.gym_tf.spaces import box
from rlrepro.gym_tf.spec import Space
from rlrepro.legacy.baselines_files import SavedAgent
from rlrepro.legacy.fields import numbers
from rlrepro.legacy.limits import read_bytes
from rlrepro.legacy.unpickle import load_pickle

_NO_CLIP = float(np.finfo(np.float32).max)
_LEAST_DDPG_VARIANCE = 1e-2
# The zoo's config.yml has Python's own tags, which no safe YAML reader takes.
_FRAME_STACK = re.compile(rb"\bframe_stack\W{1,20}(\d{1,9})")
_NORMALIZE = re.compile(rb"\bnormalize\W{1,20}(true|norm_|dict)", re.IGNORECASE)
_NO_NORM_OBS = re.compile(rb"\bnorm_obs\W{1,20}false", re.IGNORECASE)


def read_vecnormalize(folder: Path) -> dict[str, Any]:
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


def unstacked(observation: Space, folder: Path, wrapper: dict[str, Any]) -> tuple[Space, int]:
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


def frozen_statistics(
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


def image_scaling(images: Space) -> Normaliser | None:
    """CnnPolicy maps finite bounds onto 0..1."""
    if None in images.low + images.high:
        return None
    low, high = (side.reshape(images.shape) for side in bounds(images))
    return Normaliser(low, high - low, _NO_CLIP) if np.all(high > low) else None


def ddpg_normaliser(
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
