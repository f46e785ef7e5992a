"""Memory must not grow with the rollout, the trials or the square of an episode. It
is measured in a process of its own."""

import gc
import json
import os
import subprocess
import sys
import tracemalloc
import weakref
from collections import Counter
from itertools import chain

import numpy as np
import optree
import pytest
from agent_helpers import agent, cue
from gymnasium import spaces

from rlrepro.agents.parts import replay_buffer
from rlrepro.agents.parts.state import TrainState, from_arrays, to_arrays
from rlrepro.core.compiler import Compiler
from rlrepro.core.files.storage import write_tree
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.system.runtime import tf
from support import HELPERS, ROOT

NEVER = {"learning_starts": 10**6}
MEGABYTES = """
def megabytes(key):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(key)) * 1024 / 1e6
"""


def printed_by(program):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(HELPERS)])}
    command = [sys.executable, "-c", MEGABYTES + program]
    return json.loads(subprocess.check_output(command, env=environment))


def test_a_normalised_lstms_graph_is_the_same_size_at_any_n_steps():
    def operations(n_steps):
        settings = {"policy": "MlpLnLstmPolicy", "n_steps": n_steps, "nminibatches": 1}
        with agent("ppo", "CartPole-v1", **settings) as ppo:
            draws = ppo.draw(np.random.default_rng(0), ppo.cycles_per_iteration)
            iteration = tf.function(ppo._cycles_in_graph, autograph=False).get_concrete_function(
                (ppo.train_state, ppo.clock), draws, np.array(0, np.int32), np.array(10**6)
            )
        graph = iteration.graph.as_graph_def()
        nodes = chain(graph.node, *(function.node_def for function in graph.library.function))
        # TensorFlow writes a small array of zeros as one constant, and a large one as a Fill.
        return Counter(node.op for node in nodes if node.op not in ("Const", "Fill"))

    short = operations(16)
    assert short == operations(2048)
    assert short["Sigmoid"]


def test_closing_frees_what_was_compiled():
    compiler = Compiler()
    assert compiler(lambda x: x + 1)(1.0) == 2
    graph = weakref.ref(compiler._sessions[0].graph)
    compiler.close()
    gc.collect()
    assert graph() is None


@pytest.mark.regression
def test_thirty_trials_do_not_grow_in_memory():
    sizes = printed_by("""
import gc
from gymnasium import spaces
from agent_helpers import agent, cue

sizes = []
for trial in range(30):
    settings = {"policy": "MlpLnLstmPolicy", "n_steps": 16 + 7 * trial % 30, "nminibatches": 1}
    with agent("ppo", cue(spaces.Discrete(24)), steps_per_iteration=1, **settings) as ppo:
        assert ppo.step()["updates"]
    gc.collect()
    sizes.append(megabytes("VmRSS"))
print(sizes)
""")
    print([round(size) for size in sizes])
    assert np.median(sizes[-5:]) < 1.05 * np.median(sizes[5:10])


# At 30,000 steps, one float32 for each pair of steps would be 3,600 MB.
@pytest.mark.parametrize("steps", [30_000, pytest.param(200_000, marks=pytest.mark.regression)])
@pytest.mark.slow
def test_an_update_on_a_very_long_episode_takes_under_1500_megabytes(steps):
    lengths, updates, peak = printed_by(f"""
from agent_helpers import Counter, agent, named
from rlrepro.runs.config.resolve import load_experiment

settings = load_experiment("a2c/cartpole-drk").settings.model_dump()
with agent("a2c", named(Counter), limit={steps}, **settings) as a2c:
    metrics = a2c.step()
print([metrics["episode_lengths"], metrics["updates"], megabytes("VmHWM")])
""")
    assert (lengths, updates) == ([steps], 2)
    assert peak < 1500


def test_a_whole_agent_is_freed_once_it_is_closed():
    with agent(
        "dqn", cue(spaces.Discrete(2)), steps=100, learning_starts=0, steps_per_iteration=40
    ) as dqn:
        assert dqn.step()["updates"]
        graphs = [weakref.ref(session.graph) for session in dqn.compiler._sessions]
        replay = weakref.ref(dqn.train_state.collector.buffer.rows.inputs)
    del dqn
    gc.collect()
    assert graphs
    assert [held() for held in (*graphs, replay)] == [None] * (len(graphs) + 1)


def test_a_huge_replay_takes_the_memory_and_the_checkpoint_of_what_it_holds():
    settings = {"buffer_size": 10**8, "prioritized_replay": True, "layers": [], **NEVER}
    with agent("dqn", cue(spaces.Discrete(2)), steps=10**7, **settings) as dqn:
        dqn.step()
        held = sum(array.nbytes for array in optree.tree_leaves(dqn.train_state))
        saved = sum(array.nbytes for array in dqn.state()["arrays"].values())
    assert held < 20e6
    assert saved < 1000 * 40


@pytest.mark.parametrize("on_atari", [True, False], ids=["frames", "vectors"])
def test_a_checkpoint_takes_little_memory_beyond_the_replay(on_atari, tmp_path):
    env = EnvConfig(id="pong") if on_atari else cue(spaces.Discrete(2), shape=(2000,))
    settings = {"buffer_size": 2000, "layers": [], **NEVER}
    with agent("dqn", env, steps=10**7, **settings) as dqn:
        learner, replay = dqn.train_state
        full = replay.buffer._replace(added=2000, frames_added=2000 if on_atari else None)
        dqn.train_state = TrainState(learner, replay._replace(buffer=full))
        tracemalloc.start()
        try:
            write_tree(tmp_path / "checkpoint.h5", "checkpoint", dqn.state())
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    size = (tmp_path / "checkpoint.h5").stat().st_size
    assert size > 30e6
    assert peak < 0.2 * size


def test_a_replay_that_grows_learns_and_resumes_as_one_that_starts_whole(monkeypatch):
    settings = {"buffer_size": 320, "prioritized_replay": True, "layers": [4], "batch_size": 4}
    settings |= {"learning_starts": 0, "steps_per_iteration": 18, "train_freq": 6, "steps": 10**4}
    env = cue(spaces.Discrete(2))
    with agent("dqn", env, **settings) as whole:
        expected = [whole.step() for _ in range(20)]
    monkeypatch.setattr(replay_buffer, "SMALLEST_ROOM", 20)
    with agent("dqn", env, **settings) as growing:
        blank, rows, sizes = growing.train_state, [], set()
        for _ in range(20):
            rows.append(growing.step())
            sizes.add(len(growing.train_state.collector.buffer.rows.rewards))
            growing.train_state = from_arrays(to_arrays(growing.train_state), like=blank)
    assert sizes == {20, 80, 320}
    assert rows == expected


@pytest.mark.parametrize(
    ("config", "changes", "key"),
    [
        ("ppo/cartpole", "net_arch=[16384,16384,16384]", "net_arch"),
        ("ppo/cartpole", "n_envs=100 n_steps=1e6 noptepochs=1", "n_envs × n_steps"),
        ("ppo/cartpole", "noptepochs=1e5", "noptepochs"),
        ("a3c/atari", "n_workers=16384", "n_workers"),
        ("dqn/atari-zoo", "buffer_size=1e7", "buffer_size"),
        ("ddpg/pendulum", "batch_size=1e6 nb_train_steps=1000", "batch_size"),
    ],
)
def test_the_setting_that_needs_gigabytes_is_the_one_blamed(config, changes, key):
    overrides = {k: json.loads(v) for k, v in (each.split("=") for each in changes.split())}
    experiment = load_experiment(config, overrides=overrides)
    env = experiment.env
    sizes = experiment.settings.memory_bytes(env, describe(env), 1, experiment.steps)
    assert [name for name, size in sizes.items() if size > 2e9] == [key]
