"""Writes files as the old programs did, without their classes."""

import json
import pickle
import zipfile
from base64 import b64encode
from io import BytesIO

import numpy as np

from rlrepro.legacy.unpickle import Record
from support import DATA

RECORDED = DATA / "legacy"


class _Writer(pickle._Pickler):
    def save(self, obj, save_persistent_id=True):
        if not isinstance(obj, Record):
            return super().save(obj, save_persistent_id)
        module, _, name = obj.name.rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())
        if obj.arguments or obj.state is not None:
            self.save(tuple(obj.arguments))
            self.write(pickle.REDUCE)
        if obj.state is not None:
            self.save(obj.state)
            self.write(pickle.BUILD)


def pickled(value, protocol=4):
    """A Record becomes its global, called with its arguments and given its state."""
    file = BytesIO()
    _Writer(file, protocol).dump(value)
    return file.getvalue()


def box(low, high, shape):
    return Record(
        "gym.spaces.box.Box", (), {"low": np.full(shape, low), "high": np.full(shape, high)}
    )


def discrete(count):
    return Record("gym.spaces.discrete.Discrete", (), {"n": count})


def multi_discrete(*counts):
    return Record("gym.spaces.multi_discrete.MultiDiscrete", (), {"nvec": np.array(counts)})


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    file = BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def agent_members(data, weights):
    """What stable-baselines puts in a zip archive."""

    def stored(value):
        try:
            return json.loads(json.dumps(value))
        except TypeError:
            return {":type:": "", ":serialized:": b64encode(pickled(value)).decode()}

    parameters = BytesIO()
    np.savez(parameters, **weights)
    return {
        "data": json.dumps({key: stored(value) for key, value in data.items()}),
        "parameters": parameters.getvalue(),
        "parameter_list": json.dumps(list(weights)),
    }


_AGENTS = {
    "mlp_multidiscrete": ("MlpPolicy", multi_discrete(3, 4), [16, {"pi": [12], "vf": [8]}]),
    "lstm": ("MlpLstmPolicy", box(-1.0, 1.0, (2,)), None),
    "cnn": ("CnnPolicy", discrete(3), None),
}


def recorded_agent(name):
    """The data and weights of a PPO2 agent, and what stable-baselines computed with them."""
    recording = np.load(DATA / "agents" / f"sb_ppo2_{name}.npz")
    policy, actions, layout = _AGENTS[name]
    bounds = (0, 255) if name == "cnn" else (-np.inf, np.inf)
    data = {
        "noptepochs": 4,
        "policy": Record(f"stable_baselines.common.policies.{policy}"),
        "policy_kwargs": {"net_arch": layout} if layout else {},
        "observation_space": box(*bounds, recording["batch/obs"].shape[1:]),
        "action_space": actions,
    }
    weights = {f"{key[5:]}:0": recording[key] for key in recording if key.startswith("init/")}
    return data, weights, recording
