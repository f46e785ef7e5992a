"""A policy as a tree of arrays and JSON values, and as a file."""

from pathlib import Path
from typing import Any

from rlrepro.core.architecture import Architecture
from rlrepro.core.blueprint import Blueprint, Normaliser
from rlrepro.core.policy import Policy
from rlrepro.core.storage import read_tree, write_tree
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, Space


def blueprint_to_tree(blueprint: Blueprint) -> dict[str, Any]:
    return {
        "architecture": blueprint.architecture.model_dump(),
        "env": blueprint.env.model_dump(),
        "observation_space": blueprint.observation_space.model_dump(),
        "action_space": blueprint.action_space.model_dump(),
        "normaliser": vars(blueprint.normaliser) if blueprint.normaliser else None,
        "reference_batch": blueprint.reference_batch,
        "stacked_frames": blueprint.stacked_frames,
    }


def blueprint_from_tree(tree: dict[str, Any]) -> Blueprint:
    return Blueprint(
        architecture=Architecture(**tree["architecture"]),
        env=EnvConfig(**tree["env"]),
        observation_space=Space(**tree["observation_space"]),
        action_space=Space(**tree["action_space"]),
        normaliser=Normaliser(**tree["normaliser"]) if tree["normaliser"] else None,
        reference_batch=tree["reference_batch"],
        stacked_frames=tree["stacked_frames"],
    )


def policy_to_tree(policy: Policy) -> dict[str, Any]:
    return {**blueprint_to_tree(policy.blueprint), "theta": policy.theta}


def policy_from_tree(tree: dict[str, Any]) -> Policy:
    return Policy(blueprint_from_tree(tree), tree["theta"])


def save_policy(policy: Policy, path: Path) -> None:
    write_tree(path, "snapshot", policy_to_tree(policy))


def read_policy(path: Path) -> Policy:
    tree = read_tree(path, "snapshot")
    try:
        return policy_from_tree(tree)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path}: it does not describe a policy; use another copy") from error
