"""Memory must not grow with the rollout, the trials or the square of an episode. It
is measured in a process of its own."""

import gc
import json
import os
import subprocess
import sys
import weakref
from collections import Counter
from itertools import chain

import numpy as np
import pytest
from agent_helpers import agent, cue
from gymnasium import spaces

from rlrepro.system.compiler import Compiler
from rlrepro.system.runtime import tf
from support import HELPERS, ROOT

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


def test_an_update_on_an_episode_of_200_000_steps_takes_under_1500_megabytes():
    lengths, updates, peak = printed_by("""
from agent_helpers import Counter, agent, named
from rlrepro.runs.config.resolve import load_experiment

settings = load_experiment("a2c/cartpole-drk").settings.model_dump()
with agent("a2c", named(Counter), limit=200_000, **settings) as a2c:
    metrics = a2c.step()
print([metrics["episode_lengths"], metrics["updates"], megabytes("VmHWM")])
""")
    assert (lengths, updates) == ([200_000], 2)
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
