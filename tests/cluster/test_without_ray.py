"""What can be shown of the cluster's code without starting one."""

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack

import loopback_cluster
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrepro.core.players.contract import Episode
from rlrepro.errors import InputError, MachineError, RunError
from rlrepro.neuroevolution.evaluators.jobs import Job, decode, encode, own_vectors
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, Vector
from rlrepro.neuroevolution.genomes.noise import TABLE_LENGTH
from rlrepro.runs import together
from rlrepro.system import ray_connection, ray_node
from rlrepro.system.ray_node import first_difference
from rlrepro.system.ray_pool import even_shares
from support import ROOT

INDICES = st.integers(0, TABLE_LENGTH - 1)
MUTATIONS = st.tuples(INDICES, st.floats(allow_nan=False))
GENOMES = st.builds(Genome, INDICES, st.lists(MUTATIONS, max_size=3).map(tuple))
VECTORS = st.builds(Vector, st.just(np.zeros(3)))
CANDIDATES = st.builds(Candidate, st.none() | GENOMES | VECTORS, st.none() | MUTATIONS)
CUTOFFS = st.none() | st.integers(1, 2**62)
EPISODES = st.builds(Episode, st.integers(0, 2**63), CUTOFFS, st.booleans(), st.booleans())


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.builds(Job, CANDIDATES, EPISODES), max_size=6))
def test_jobs_arrive_as_they_were_sent(jobs):
    parents, rows = encode(jobs)
    assert decode(parents, np.frombuffer(rows.tobytes(), rows.dtype), own_vectors(jobs)) == jobs


def test_a_jobs_size_does_not_grow_with_its_genome():
    parent = Genome(1, tuple((index, 0.002) for index in range(1000)))
    parents, rows = encode(
        [Job(Candidate(parent, (k, 0.002)), Episode(k, 5000)) for k in range(50)]
    )
    assert parents == [parent]
    assert rows.nbytes == 50 * 34
    assert len(pickle.dumps(parent)) > 10_000


@pytest.mark.parametrize(
    ("cores", "shares"), [(0, []), (1, [1]), (16, [16]), (17, [8, 9]), (44, [14, 15, 15])]
)
def test_a_nodes_cores_are_split_evenly_among_its_processes(cores, shares):
    assert even_shares(cores, most=16) == shares


def test_the_first_difference_names_both_values():
    driver = {"numpy version": "2.4.6", "mujoco version": "4.2.0", "backend": "native"}
    assert first_difference({"numpy version": "2.4.6", "backend": "native"}, driver) is None
    found = first_difference(driver | {"numpy version": "2.0.0", "backend": "portable"}, driver)
    assert found == "its numpy version is 2.0.0, but the driver's is 2.4.6"


def test_a_node_that_does_not_share_the_folder_says_so(tmp_path):
    with together._token_in(tmp_path / "out") as token:
        assert token.exists()
    assert list((tmp_path / "out").iterdir()) == []
    with pytest.raises(RunError, match=r"does not see the driver's files in .*out"):
        together._Trainings(print, [], None, token).probe()


@pytest.mark.parametrize(
    ("raised", "kind"),
    [(MemoryError, MachineError), (MachineError, MachineError), (ZeroDivisionError, RunError)],
)
def test_a_nodes_own_trouble_is_not_the_runs(raised, kind):
    def work():
        raise raised

    assert type(ray_node._answer(work)[0]) is kind


@pytest.fixture
def no_ray(monkeypatch):
    monkeypatch.setattr(ray_connection, "find_spec", lambda name: None)


@pytest.mark.parametrize("address", ["local", "head", "head:port", "head:99999", "ray://head:1"])
def test_what_is_no_heads_address_never_reaches_ray(no_ray, address):
    with pytest.raises(InputError, match="give the HOST:PORT of its head, or auto"):
        ExitStack().enter_context(ray_connection.connection(address))


def test_the_missing_extra_is_named(no_ray):
    with pytest.raises(InputError, match=r"pip install 'ray>="):
        ExitStack().enter_context(ray_connection.connection("auto"))


def test_ray_is_not_imported_without_the_flag(tmp_path, monkeypatch):
    monkeypatch.setenv("RLREPRO_BACKEND", "portable")  # on the host, that loads no TensorFlow
    script = """
import sys, rlrepro, rlrepro.runs.together
small = {"population": 12, "validation_episodes": 1, "test_episodes": 1}
rlrepro.train("ga/cartpole-quick", "run", env="FrozenLake-v1", iterations=1, overrides=small)
print("ray" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"False\n", done.stderr


def test_no_cluster_starts_outside_the_wrapper(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray.cluster_utils", None)  # should the guard ever fail
    monkeypatch.delenv("RAY_USAGE_STATS_REPORT_URL", raising=False)
    with pytest.raises(RuntimeError, match="make test-cluster"):
        ExitStack().enter_context(loopback_cluster.two_nodes())


def test_the_wrapper_runs_nothing_where_it_cannot_isolate(tmp_path):
    for tool in ("unshare", "ip"):
        (tmp_path / tool).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / tool).chmod(0o755)
    command = [ROOT / "tests/cluster/isolated", "touch", tmp_path / "ran"]
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot make a network namespace" in done.stderr
    assert not (tmp_path / "ran").exists()
