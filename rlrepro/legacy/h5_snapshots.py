"""The `.h5` snapshots of Uber's CPU program."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.ids import UNNAMED
from rlrepro.gym_tf.spec import Space
from rlrepro.legacy.configs import action_bins
from rlrepro.legacy.environments import choose_environment, missing_environment
from rlrepro.legacy.fields import flat_weights, gym_space, numbers
from rlrepro.legacy.genomes import with_random_batch
from rlrepro.legacy.h5_contents import Contents
from rlrepro.legacy.limits import MAX_LAYERS
from rlrepro.legacy.unpickle import load_pickle, parse_pickle
from rlrepro.neuroevolution.genomes.models import ModelSettings, build_model
from rlrepro.neuroevolution.search.observations import CLIP

_CLASSES = ("ESAtariPolicy", "GAAtariPolicy", "MujocoPolicy")
_VINE_PARENT = re.compile(r"snapshot_parent_\d+")
_BATCH_NORMS = {"conv1": "BatchNorm", "conv2": "BatchNorm_1", "fc": "BatchNorm_2"}


def to_policy(contents: Contents, path: Path, env: str | None) -> Policy:
    attributes, stored = contents
    name, pickled = attributes.get("name"), attributes.get("args_and_kwargs")
    if name not in _CLASSES or not isinstance(pickled, bytes):
        raise InputError(f"{path}: this HDF5 file is no snapshot of {', '.join(_CLASSES)}")
    spaces, arguments = parse_pickle(pickled, str(path))
    observation, action = map(gym_space, spaces)
    if name != "MujocoPolicy":  # the file's Box says 0 to 255, which was never true
        observation = Space(kind="box", shape=observation.shape, low=(0.0,), high=(1.0,))
    architecture = build_model(_settings(name, arguments), observation, action).architecture
    names = _stored_names(name, architecture)
    arrays = {ours: stored[f"{name}/{theirs}:0"] for ours, theirs in names.items()}
    theta = flat_weights(architecture, arrays)
    keys = {} if name == "MujocoPolicy" else {"preprocessing": "antialiased"}
    config = choose_environment(path, env, observation, action, **keys)
    spec = PolicySpec(architecture, config, observation, action)
    if name == "MujocoPolicy":
        spec = _with_statistics(spec, arrays["ob_mean"], arrays["ob_std"])
    elif architecture.needs_reference_batch:
        spec = _with_reference_batch(spec, path)
    return Policy(spec, theta)


def _settings(name: str, arguments: dict[str, Any]) -> ModelSettings:
    settings: dict[str, Any] = {"model": name, "activation": arguments.get("nonlin_type")}
    if name == "MujocoPolicy":
        if len(arguments["hidden_dims"]) > MAX_LAYERS:
            raise ValueError(f"it is over the limit of {MAX_LAYERS} layers")
        settings["hidden"] = arguments["hidden_dims"]
        settings["action_noise"] = arguments["ac_noise_std"]
        settings["action_bins"] = action_bins(arguments["ac_bins"])
    return ModelSettings(**settings)


def _stored_names(policy_class: str, architecture: Architecture) -> dict[str, str]:
    names = {variable.name: variable.name for variable in architecture.variables()}
    if policy_class == "MujocoPolicy":
        names |= {"ob_mean": "ob_mean", "ob_std": "ob_std"}
    if policy_class == "ESAtariPolicy":
        for name in names:
            layer, part = name.split("/")
            word = {"w": "weights", "b": "biases"}.get(part)
            names[name] = f"{layer}/{word}" if word else f"{_BATCH_NORMS[layer]}/{part}"
    return names


def _with_statistics(spec: PolicySpec, mean: np.ndarray, std: np.ndarray) -> PolicySpec:
    shape = spec.observation_space.shape
    if np.isnan(mean).all():
        # Upstream's GA and RS restart their statistics each iteration and never save them.
        stand_in = "The file holds no observation statistics: mean 0 and deviation 1 stand in."
        spec = replace(spec, stand_ins=(stand_in,))
        mean, std = np.zeros(shape, np.float32), np.ones(shape, np.float32)
    if not np.all(std > 0):
        raise ValueError("'ob_std' is not positive")
    moments = numbers(mean, "ob_mean", shape), numbers(std, "ob_std", shape)
    return replace(spec, normaliser=Normaliser(*moments, CLIP))


def _with_reference_batch(spec: PolicySpec, path: Path) -> PolicySpec:
    """The snapshot's own batch-norm statistics are stale, and only VINE saved the batch."""
    beside, observation = path.with_name(f"{path.stem}_rb.p"), spec.observation_space
    if beside.exists():
        rows = load_pickle(beside)
        if not isinstance(rows, list | np.ndarray) or not 0 < len(rows) <= 1024:
            raise InputError(f"{beside} holds no list of 1 to 1,024 observations; remove it")
        checked = [numbers(row, beside.name, observation.shape) for row in rows]
        return replace(spec, reference_batch=np.stack(checked).astype(np.float32))
    if _VINE_PARENT.fullmatch(path.stem):
        raise InputError(
            f"it was saved with its reference batch, {beside.name}, which is missing; put that "
            "beside it, or rename the snapshot to play it on a stand-in"
        )
    if spec.env.id == UNNAMED:
        raise missing_environment(path, observation, spec.action_space)
    return with_random_batch(spec)
