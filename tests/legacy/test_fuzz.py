"""Seeded damage to every kind of policy file: each loads and acts, or is refused in one line."""

import copy
import json
import random
import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
from old_files import RECORDED, agent_members, box, pickled, recorded_agent, zipped
from toys import cartpole_policy

import rlrepro
from rlrepro.core.files.storage import write_tree
from rlrepro.core.network.policy_spec import Normaliser
from rlrepro.core.policy import policy_to_tree, save_policy
from rlrepro.gym_tf.spaces import array_shape
from rlrepro.legacy import h5_contents
from rlrepro.legacy.unpickle import Record, load_pickle, parse_pickle
from rlrepro.system.processes import Workers

CASES = 200
GIVEN = {"env": "CartPole-v1", "model": "SimpleClassifier"}
GENOME = {"seeds": [5, [7, 0.1], 9], "model": "SimpleClassifier", "game": "gym.CartPole-v1"}
PLAIN_ODDITIES = [None, True, -1, 0, 1, 3, 2**31, 10**30, 0.5, np.nan, np.inf, "", "a\nb", "lstm"]
PLAIN_ODDITIES += [[], [[]], [0], [2**31, 2**31], {}, {"pi": 1}]
ARRAYS = [np.zeros(shape) for shape in ((), (0,), (1,), (2, 2), (1, 1, 1, 1))]
ARRAYS += [np.full(5, np.nan), np.ones(5, bool)]
ODDITIES = [*PLAIN_ODDITIES, *ARRAYS, b"\xff", Record("a.b"), Record("gym.Box", (), {})]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def damaged_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        place = rng.randrange(len(content))
        while rng.random() < 0.9 and not content[place]:  # HDF5 files are mostly padding
            place = rng.randrange(len(content))
        content[place] = rng.choice([0, 1, 255, rng.randrange(256)])
    return content[: rng.randrange(len(content))] if rng.random() < 0.05 else content


def damaged_tree(node, rng, oddities=ODDITIES):
    """One value somewhere is replaced or dropped."""
    if isinstance(node, Record) and node.state:
        return Record(node.name, node.arguments, damaged_tree(node.state, rng, oddities))
    if not isinstance(node, dict | list | tuple) or not node or rng.random() < 0.1:
        return rng.choice(oddities)
    changed = list(node) if isinstance(node, tuple) else copy.copy(node)
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if rng.random() < 0.1:
        del changed[key]
    else:
        changed[key] = damaged_tree(node[key], rng, oddities)
    return type(node)(changed)


def fuzz(path, write, **given):
    """`write(rng)` puts a case at `path`. Gives how many were loaded and refused."""
    outcomes = Counter()
    for seed in range(CASES):
        write(random.Random(seed))
        try:
            outcomes[outcome(path, given)] += 1
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise
    assert outcomes["refused"]
    return outcomes


def outcome(path, given):
    try:
        policy = rlrepro.load_policy(path, **given)
    except rlrepro.InputError as error:
        line = str(error)
    else:
        assert np.isfinite(policy.theta).all()
        with np.errstate(all="ignore"):  # a damaged weight can be huge
            actions = policy.act(np.zeros((2, *array_shape(policy.spec.observation_space))))
        assert actions.shape == (2, *array_shape(policy.spec.action_space))
        return "loaded"
    assert line.startswith(str(path))
    assert "\n" not in line
    assert len(line.replace(str(path.parent), "")) < 400
    return "refused"


def ddpg_agent():
    data = {"actor_lr": 1e-3, "observation_range": (-5.0, 5.0), "policy_kwargs": {"layers": [2]}}
    data |= {"observation_space": box(-1.0, 1.0, (3,)), "action_space": box(-2.0, 2.0, (1,))}
    return data, [np.ones(shape) for shape in ((3, 2), (2,), (2, 1), (1,))]


def listed_agent(name):
    data, weights, _ = recorded_agent(name)
    return data, list(weights.values())


PICKLES = {
    "es": lambda: load_pickle(RECORDED / "gpu_es_snapshot.pkl"),
    "ga": lambda: load_pickle(RECORDED / "gpu_ga_snapshot.pkl"),
    "named": lambda: recorded_agent("lstm")[:2],
    "listed": lambda: listed_agent("mlp_multidiscrete"),
    "ddpg": ddpg_agent,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.bin"


@pytest.fixture
def one_reader(monkeypatch):
    """Keeps the HDF5 process from case to case while it lives: starting one takes 0.3 s."""

    class Kept(Workers):
        live = None

        def close(self):
            if self._workers[0].process.poll() is not None or self._workers[0].unanswered:
                Kept.live = None
                super().close()

    def kept(*arguments):
        Kept.live = Kept.live or Kept(*arguments)
        return Kept.live

    monkeypatch.setattr(h5_contents, "Workers", kept)
    monkeypatch.setattr(h5_contents, "MAX_HDF5_SECONDS", 0.5)
    yield
    if Kept.live:
        Workers.close(Kept.live)


@pytest.mark.parametrize("kind", PICKLES)
def test_pickles(kind, path):
    tree, given = PICKLES[kind](), GIVEN if kind == "ga" else {}
    content = pickled(tree)
    fuzz(path, lambda rng: path.write_bytes(damaged_bytes(content, rng)), **given)
    assert fuzz(path, lambda rng: path.write_bytes(pickled(damaged_tree(tree, rng))), **given)[
        "loaded"
    ]


def test_zip_archives(path):
    members = agent_members(*recorded_agent("mlp_multidiscrete")[:2])
    content, data = zipped(members), json.loads(members["data"])

    def with_a_damaged_member(rng):
        name = rng.choice(list(members))
        whole = members[name] if name == "parameters" else members[name].encode()
        path.write_bytes(zipped(members | {name: bytes(damaged_bytes(whole, rng))}))

    def with_damaged_data(rng):
        changed = json.dumps(damaged_tree(data, rng, PLAIN_ODDITIES))
        path.write_bytes(zipped(members | {"data": changed}))

    fuzz(path, lambda rng: path.write_bytes(damaged_bytes(content, rng)))
    assert fuzz(path, with_a_damaged_member)["loaded"]
    assert fuzz(path, with_damaged_data)["loaded"]


def test_statistics(path):
    path.write_bytes(pickled(PICKLES["named"]()))
    moments = Record("sb.RunningMeanStd", (), {"mean": np.ones(5), "var": np.ones(5)})
    wrapper = Record("sb.VecNormalize", (), {"obs_rms": moments, "epsilon": 0.1, "clip_obs": 5.0})
    file = path.with_suffix("") / "vecnormalize.pkl"
    file.parent.mkdir()
    assert fuzz(path, lambda rng: file.write_bytes(pickled(damaged_tree(wrapper, rng))))["loaded"]


def test_genomes(path):
    def with_a_damaged_value(rng):
        path.write_text(json.dumps(damaged_tree(GENOME, rng, PLAIN_ODDITIES)))

    fuzz(path, lambda rng: path.write_bytes(damaged_bytes(json.dumps(GENOME).encode(), rng)))
    assert fuzz(path, with_a_damaged_value)["loaded"]


@pytest.mark.usefixtures("one_reader")
def test_old_hdf5_snapshots(path):
    original = RECORDED / "mujoco_uniform.h5"
    with h5py.File(original) as file:
        arguments = parse_pickle(file.attrs["args_and_kwargs"].tobytes(), "")

    def with_damaged_arguments(rng):
        with h5py.File(shutil.copyfile(original, path), "r+") as file:
            file.attrs["args_and_kwargs"] = np.void(pickled(damaged_tree(arguments, rng)))

    content = original.read_bytes()
    assert fuzz(path, lambda rng: path.write_bytes(damaged_bytes(content, rng)))["loaded"]
    assert fuzz(path, with_damaged_arguments)["loaded"]


def test_our_own_snapshots(path):
    policy = cartpole_policy(normaliser=Normaliser(np.zeros(4), np.ones(4), 5.0))
    save_policy(policy, path)
    content, tree = path.read_bytes(), policy_to_tree(policy)

    def with_a_true_checksum(rng):
        write_tree(path, "snapshot", damaged_tree(tree, rng, [*PLAIN_ODDITIES, *ARRAYS[1:]]))

    fuzz(path, lambda rng: path.write_bytes(damaged_bytes(content, rng)))
    assert fuzz(path, with_a_true_checksum)["loaded"]
