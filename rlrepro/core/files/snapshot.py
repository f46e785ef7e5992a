"""A policy's parts as a tree of arrays and JSON values, and as a file."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.core.files.storage import read_tree, write_tree
from rlrepro.core.network import custom_network
from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.errors import InputError
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.gym_tf.spec import EnvConfig, Space


def spec_to_tree(spec: PolicySpec) -> dict[str, Any]:
    return {
        "architecture": spec.architecture.model_dump(),
        "env": spec.env.model_dump(),
        "observation_space": spec.observation_space.model_dump(),
        "action_space": spec.action_space.model_dump(),
        "normaliser": vars(spec.normaliser) if spec.normaliser else None,
        "reference_batch": spec.reference_batch,
        "stacked_frames": spec.stacked_frames,
        "blank_history": spec.blank_history,
        "sampled": spec.sampled,
        "stand_ins": spec.stand_ins,
    }


def spec_from_tree(tree: dict[str, Any]) -> PolicySpec:
    return PolicySpec(
        architecture=Architecture(**tree["architecture"]),
        env=EnvConfig(**tree["env"]),
        observation_space=Space(**tree["observation_space"]),
        action_space=Space(**tree["action_space"]),
        normaliser=Normaliser(**tree["normaliser"]) if tree["normaliser"] else None,
        reference_batch=tree["reference_batch"],
        stacked_frames=tree["stacked_frames"],
        blank_history=bool(tree["blank_history"]),
        sampled=None if tree["sampled"] is None else bool(tree["sampled"]),
        stand_ins=tuple(map(str, tree["stand_ins"])),
    )


def write_snapshot(path: Path, spec: PolicySpec, theta: np.ndarray) -> None:
    write_tree(path, "snapshot", spec_to_tree(spec) | {"theta": theta})


def read_snapshot(path: Path) -> tuple[PolicySpec, np.ndarray]:
    tree = read_tree(path, "snapshot")
    try:
        spec, theta = spec_from_tree(tree), np.asarray(tree["theta"], np.float32)
        _check_parts_agree(spec, theta)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: it does not describe a policy; use another copy") from error
    custom_network.admit(spec.architecture, path)
    return spec, theta


def _check_parts_agree(spec: PolicySpec, theta: np.ndarray) -> None:
    """A true checksum does not show that rlrepro wrote the file. Allocates nothing on its word."""
    architecture = spec.architecture
    seen, action, head = spec.observation_space, spec.action_space, architecture.head
    frames, normaliser = spec.stacked_frames, spec.normaliser
    if type(frames) is not int or min((frames, *_sides(seen), *_sides(action))) < 1:
        raise ValueError("a size is not a count")
    shape = (frames, *_sides(seen)) if frames > 1 else _sides(seen)
    each = {"bins": len(head.bins), "gaussian_softplus": 2}.get(head.kind, 1)
    agreements = [
        prod(shape) == prod(architecture.input_shape),
        architecture.shapes()[-1] == (each * prod(_sides(action)),),
        all(map(_is_sound, (seen, action))),
        theta.shape == (architecture.num_params,),
        np.isfinite(theta).all(),
    ]
    if normaliser:
        parts = (normaliser.mean, normaliser.std)
        shape = _sides(seen) if spec.blank_history else shape
        agreements += [np.broadcast_shapes(part.shape, shape) == shape for part in parts]
        agreements += [np.isfinite(parts).all(), (normaliser.std > 0).all()]
        agreements.append(type(normaliser.clip) in (int, float) and normaliser.clip > 0)
    if architecture.needs_reference_batch:
        agreements.append(np.shape(spec.reference_batch)[1:] == array_shape(seen))  # type: ignore[arg-type]
    if not all(agreements):
        raise ValueError("its parts disagree")


def _is_sound(space: Space) -> bool:
    size, own = prod(space.shape), space.own
    if own and not (
        own.kind == space.kind == "box"
        and prod(own.shape) == size
        and min(own.shape, default=1) > 0
        and sorted(space.axes) in ([], [*range(len(own.shape))])
        and _is_sound(own)
    ):
        return False
    sides_fit = all(len(side) in (0, 1, size) for side in (space.low, space.high))
    return sides_fit and len(space.start) in (0, len(space.choices))


def _sides(space: Space) -> tuple[int, ...]:
    """Of an observation once it is one-hot, or of an action's outputs."""
    if space.kind == "box":
        return space.shape
    return (sum(space.choices) if min(space.choices) > 0 and not space.shape else 0,)
