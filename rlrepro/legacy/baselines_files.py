"""The containers in which stable-baselines 2 saved an agent: a zip archive or a pickled pair."""

from base64 import b64decode
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from rlrepro.errors import InputError
from rlrepro.legacy.limits import parse_json, read_npz, unzip
from rlrepro.legacy.unpickle import Record, parse_pickle

_NEEDED = ("policy", "policy_kwargs", "observation_space", "action_space", "observation_range")
_LSTM_PARTS = ("wx", "wh", "b")
_LSTM_NORM_PARTS = ("gx", "bx", "gh", "bh", "gc", "bc")
_DDPG_STATISTICS = ("obs_rms/runningsum", "obs_rms/runningsumsq", "obs_rms/count")


@dataclass(frozen=True)
class SavedAgent:
    data: dict[str, Any]
    weights: dict[str, Any]  # such as `pi_fc0/w`, in the order in which the layers were made

    @property
    def is_ddpg(self) -> bool:
        return "actor_lr" in self.data

    @property
    def is_dqn(self) -> bool:
        return "target_network_update_freq" in self.data

    @property
    def policy_class(self) -> Record:
        policy = self.data.get("policy")
        return policy if isinstance(policy, Record) else Record("unknown")

    @property
    def policy_arguments(self) -> dict[str, Any]:
        return self.data.get("policy_kwargs") or {}


def from_zip(content: bytes, source: str) -> SavedAgent:
    members = unzip(content)
    if not {"data", "parameters", "parameter_list"} <= members.keys():
        found = "Stable-Baselines3's" if "policy.pth" in members else "another kind of"
        raise InputError(f"this is {found} zip archive; name one saved by stable-baselines 2")
    data = parse_json(members["data"])
    for key in _NEEDED:
        if isinstance(value := data.get(key), dict) and ":serialized:" in value:
            data[key] = parse_pickle(b64decode(value[":serialized:"]), f"{source}: {key}")
    arrays = read_npz(members["parameters"])
    return from_pair(data, {name: arrays[name] for name in parse_json(members["parameter_list"])})


def from_pair(data: dict[str, Any], weights: Any) -> SavedAgent:
    # The algorithm is not named, but each has a setting that no other has.
    if not {"noptepochs", "alpha", "actor_lr", "target_network_update_freq"} & data.keys():
        raise InputError("of stable-baselines' agents, only PPO2, A2C, DDPG and DQN are read")
    agent = SavedAgent(data, {})
    if agent.is_dqn:
        return SavedAgent(data, _action_tower(agent, weights))
    if isinstance(weights, dict):
        kept = [name for name in weights if name.startswith("model/") or "obs_rms/" in name]
        return SavedAgent(data, {_plain_name(name): weights[name] for name in kept})
    # Early versions saved a bare list.
    if agent.is_ddpg:
        return SavedAgent(data, _named_ddpg_arrays(agent, weights))
    return SavedAgent(data, dict(zip(_names_in_order(agent, weights), weights, strict=True)))


def _plain_name(name: str) -> str:
    """`model/pi/fc1/kernel:0` is `pi/fc1/w`, and `model/pi/LayerNorm_1/beta:0` is `pi/fc1/beta`."""
    name = name.partition("/")[2].removesuffix(":0")
    name = name.replace("/LayerNorm/", "/fc0/").replace("/LayerNorm_", "/fc")
    return name.replace("/kernel", "/w").replace("/bias", "/b")


def _action_tower(agent: SavedAgent, weights: Any) -> dict[str, np.ndarray]:
    """The layers that give DQN's action values, or with a dueling head their advantages.

    That head's other tower adds one number to all of them, and so changes no action.
    """
    if is_named := isinstance(weights, dict):
        weights = [x for name, x in weights.items() if name.startswith("deepq/model/action_value/")]
    layers: list[list[np.ndarray]] = []  # a kernel, its bias, and any shift and gain of its norm
    for array in weights:
        if array.ndim == 2 or (array.ndim == 4 and len(array) > 1):
            layers.append([array])
        elif array.ndim:  # the scalars are ε and the state of parameter noise
            layers[-1].append(array)
    kernels, actions = [layer[0].shape for layer in layers], agent.data["action_space"].fields["n"]
    if len(kernels[0]) == 4:
        names = ["c1", "c2", "c3", "fc1", "pi"]
    else:
        # In a bare list, the tower ends where the next one begins again from the observation.
        ends = [own[1] == actions and after[0] == kernels[0][0] for own, after in pairwise(kernels)]
        depth = len(ends) if is_named else [*ends, True].index(True)
        names = [*(f"pi_fc{number}" for number in range(depth)), "pi"]
    return {
        f"{name}/{part}": array
        for name, layer in zip(names, layers, strict=False)
        for part, array in zip(("w", "b", "beta", "gamma"), layer, strict=False)
    }


def _named_ddpg_arrays(agent: SavedAgent, weights: list[np.ndarray]) -> dict[str, np.ndarray]:
    """The actor and the critic come first, copies of them next, and any statistics last."""
    depth = len(agent.policy_arguments.get("layers") or (64, 64))
    normalised = agent.policy_arguments.get("layer_norm") or "Ln" in agent.policy_class.kind
    parts = ("w", "b", "beta", "gamma") if normalised else ("w", "b")
    names = []
    for network, head in (("pi", "pi"), ("qf", "qf_output")):
        names += [f"{network}/fc{number}/{part}" for number in range(depth) for part in parts]
        names += _dense(f"{network}/{head}")
    arrays = dict(zip(names, weights, strict=False))
    if agent.data.get("normalize_observations") and np.ndim(weights[-1]) == 0:
        arrays |= zip(_DDPG_STATISTICS, weights[-3:], strict=True)
    return arrays


def _names_in_order(agent: SavedAgent, weights: list[np.ndarray]) -> list[str]:
    kind = agent.policy_class.kind
    continuous = agent.data["action_space"].kind == "Box"
    heads = [*_dense("vf", "pi"), *(["pi/logstd"] if continuous else []), *_dense("q")]
    cell = [f"lstm1/{part}" for part in _LSTM_PARTS + (_LSTM_NORM_PARTS if "Ln" in kind else ())]
    cell = cell if "Lstm" in kind else []
    others = len(weights) - len(heads) - len(cell)
    if weights[0].ndim == 4:
        trunk = [*_dense("c1", "c2", "c3", "fc1"), *cell]
    elif cell and not agent.policy_arguments.get("net_arch"):
        trunk = [*_dense(*(f"pi_fc{number}" for number in range(others // 2))), *cell]
    else:
        towers = [0] * (others // 4)
        layout = agent.policy_arguments.get("net_arch") or [{"pi": towers, "vf": towers}]
        trunk = [name for item in enumerate(layout) for name in _layout_names(*item, cell)]
    if len(trunk) + len(heads) != len(weights):
        raise ValueError(f"its {len(weights)} unnamed arrays do not make a {kind[:40]}")
    return trunk + heads


def _layout_names(position: int, item: Any, cell: list[str]) -> list[str]:
    if not isinstance(item, dict):
        return cell if item == "lstm" else _dense(f"shared_fc{position}")
    towers = [[f"{key}_fc{n}" for n in range(len(item.get(key, ())))] for key in ("pi", "vf")]
    # Recurrent policies build one tower and then the other; the rest take turns.
    groups = towers if cell else zip_longest(*towers)
    return _dense(*(layer for group in groups for layer in group if layer))


def _dense(*layers: str) -> list[str]:
    return [f"{layer}/{part}" for layer in layers for part in "wb"]
