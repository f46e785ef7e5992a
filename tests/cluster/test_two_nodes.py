"""On a real cluster with token authentication. Run with `make test-cluster`."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from runpy import run_path

import pytest
from evolution_helpers import untimed
from loopback_cluster import add_node, is_isolated, two_nodes

import rlrepro
from rlrepro.core.policy import weights_sha256
from rlrepro.errors import RunError
from rlrepro.gym_tf.native.backend import backend
from rlrepro.neuroevolution.evaluators import pooled
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.runner import Resources, make_algorithm
from rlrepro.system import ray_pool
from rlrepro.system.ray_pool import RayPool
from support import ROOT

pytestmark = pytest.mark.cluster

SMALL_GA = {"population": 10, "parents": 3, "cutoff": 80, "test_episodes": 2}
SMALL_ES = {"population": 256, "observation_share": 0.2, "action_noise": 0.01, "test_episodes": 4}


@pytest.fixture(scope="module", autouse=True)
def only_in_isolation():
    if not is_isolated():
        pytest.fail("these tests start Ray: run them with `make test-cluster`", pytrace=False)


@pytest.fixture(scope="module")
def running_cluster(only_in_isolation):
    with two_nodes() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    if not running_cluster.worker_nodes:
        add_node(running_cluster)
    return running_cluster


def kill_second_node(cluster):
    [node] = cluster.worker_nodes
    cluster.remove_node(node, allow_graceful=False)


def command(*arguments, **variables):
    line = [sys.executable, "-m", "rlrepro", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | variables)


def wait_for_worker(pool, node):
    """A pool takes in news only while it has work, so here it is made to."""
    deadline = time.monotonic() + 300
    while not any(w.ready and w.node.id == node.node_id for w in pool._workers()):
        assert time.monotonic() < deadline, "the node never got a worker"
        pool._survey()
        if not pool._answers.empty():
            sender, _, future = pool._answers.get()
            if not sender.dismissed and not future.exception():
                pool._welcome(sender, *future.result())
        time.sleep(0.05)


def is_busy(pool, node):
    return any(w.running and w.node.id == node.node_id for w in pool._workers())


def local_run(experiment, generations):
    with closing(make_algorithm(experiment, Resources(workers=1))) as algorithm:
        rows = [untimed(algorithm.step()) for _ in range(generations)]
        return rows, weights_sha256(algorithm.policy())


@pytest.mark.parametrize(
    ("config", "overrides"), [("ga/frostbite-quick", SMALL_GA), ("es/pendulum-quick", SMALL_ES)]
)
def test_a_node_killed_mid_generation_and_one_that_joins_change_no_bit(
    cluster, caplog, config, overrides
):
    experiment = load_experiment(config, overrides=overrides)
    rows, served = [], set()

    def progress(phase, done, total, steps):
        for node in list(cluster.worker_nodes):
            if is_busy(pool, node):
                served.add(node.node_id)
                if len(rows) == 1 and phase == "offspring":
                    kill_second_node(cluster)

    resources = Resources(ray_address=cluster.address)
    with closing(make_algorithm(experiment, resources, progress)) as algorithm:
        pool = algorithm._problem.evaluator._pool
        for node in cluster.list_all_nodes():
            wait_for_worker(pool, node)
        rows.append(untimed(algorithm.step()))
        rows.append(untimed(algorithm.step()))
        assert not cluster.worker_nodes, "the second node had no work, and so was not killed"
        newcomer = add_node(cluster)
        wait_for_worker(pool, newcomer)
        rows.append(untimed(algorithm.step()))
        checksum = weights_sha256(algorithm.policy())

    assert newcomer.node_id in served
    assert "lost a worker" in caplog.text or "has left the cluster" in caplog.text
    assert (rows, checksum) == local_run(experiment, 3)


def test_the_command_gives_a_local_runs_weights_and_prints_only_its_json(cluster, tmp_path):
    flags = ["--iterations", 3, "--ray", cluster.address, "--json"]
    done = command("train", "ga/cartpole-quick", "--out", tmp_path / "far", *flags)
    assert done.returncode == 0, done.stderr
    near = rlrepro.train("ga/cartpole-quick", tmp_path / "near", iterations=3, progress=False)
    assert json.loads(done.stdout)["weights_sha256"] == near.weights_sha256


def test_slow_chunks_come_back_an_episode_at_a_time_with_the_same_bits(cluster, monkeypatch):
    monkeypatch.setattr(pooled, "ANSWER_SECONDS", pooled.ANSWER_SECONDS)  # restored afterwards
    monkeypatch.chdir(ROOT / "tests" / "helpers")
    env, settings = "evolution_helpers:ImpatientSlider", {"population": 40, "test_episodes": 0}
    experiment, counts = load_experiment("es/pendulum-quick", env=env, overrides=settings), []
    resources = Resources(ray_address=cluster.address)
    with closing(make_algorithm(experiment, resources, lambda *news: counts.append(news[1]))) as es:
        found = [untimed(es.step())], weights_sha256(es.policy())
    assert counts == list(range(41))
    assert found == local_run(experiment, 1)


def test_a_users_method_gets_the_local_weights_and_keeps_its_signal_handler(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.chdir(ROOT / "examples")
    config, handler = run_path("cross_entropy.py")["CONFIG"], signal.getsignal(signal.SIGTERM)
    far, near = (
        rlrepro.train(config, tmp_path / name, iterations=2, progress=False, **where)
        for name, where in (("far", {"ray": cluster.address}), ("near", {"workers": 1}))
    )
    assert far.weights_sha256 == near.weights_sha256
    assert signal.getsignal(signal.SIGTERM) is handler


def test_verify_spreads_its_runs_and_gets_the_local_weights(cluster, tmp_path):
    def weights(name, **where):
        out = tmp_path / name
        rlrepro.verify("ga/cartpole-quick", seeds=2, iterations=2, out=out, progress=False, **where)
        return [weights_sha256(rlrepro.load_policy(run)) for run in sorted(out.glob("*/seed-*"))]

    spread = weights("far", ray=cluster.address)
    assert len(set(spread)) == 2
    assert spread == weights("near", workers=1)


def test_a_sweep_spreads_its_trials_and_gets_the_local_scores(cluster, tmp_path):
    def trials(name, *where):
        flags = ["--over", "mutation_power=0.001..0.1:log", "--trials", 2, "--iterations", 1]
        done = command("sweep", "ga/cartpole-quick", "--out", tmp_path / name, *flags, *where)
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / name / "sweep.json").read_text())["trials"]

    spread = trials("far", "--ray", cluster.address)
    assert [trial["state"] for trial in spread] == ["complete"] * 2
    assert spread == trials("near", "--workers", 1)


@pytest.fixture
def errands():
    class Errands:
        """Defined here, so that it is pickled whole."""

        def probe(self):
            results = os.environ.get("KERNEL_RESULTS", "sound")
            return {"backend": backend(), "checksum of kernel results": results}

        def start(self, threads):
            pass

        def call(self, errand):
            return errand()

    return Errands()


def test_nodes_that_differ_are_refused_by_name_and_the_rest_go_on(cluster, errands, caplog):
    kill_second_node(cluster)
    other_backend = add_node(cluster, RLREPRO_BACKEND="portable")
    other_results = add_node(cluster, KERNEL_RESULTS="off")
    with closing(RayPool(cluster.address, errands, env=None)) as pool:

        def whereabouts():
            time.sleep(0.2)
            return sys.modules["ray"].get_runtime_context().get_node_id()

        used = set()
        for _ in range(300):
            used |= {node for _, node in pool.results([(whereabouts,)] * 3)}
            if caplog.text.count("is refused") == 2:
                break
    for node in (other_backend, other_results):
        cluster.remove_node(node, allow_graceful=False)

    assert used == {cluster.head_node.node_id}
    for node, reason in [
        (other_backend, "its backend is portable, but the driver's is native"),
        (other_results, "its checksum of kernel results is off, but the driver's is sound"),
    ]:
        [line] = [line for line in caplog.messages if node.node_id[:8] in line]
        assert socket.gethostname() in line
        assert line.endswith(f"is refused: {reason}")


def test_a_dead_worker_is_replaced_until_its_work_has_killed_too_many(
    running_cluster, errands, tmp_path, monkeypatch
):
    def dies_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return "done"

    monkeypatch.setattr(ray_pool, "ATTEMPTS", 2)
    with closing(RayPool(running_cluster.address, errands, env=None, most_workers=1)) as pool:
        assert list(pool.results([(dies_once,)])) == [(0, "done")]
        with pytest.raises(RunError, match="lost with its worker 2 times, last on node"):
            list(pool.results([(lambda: os._exit(1),)]))
        with pytest.raises(RunError, match=r"a worker on .* raised ZeroDivisionError"):
            list(pool.results([(lambda: 1 / 0,)]))


def test_waiting_for_a_worker_is_announced_once_and_ends(cluster, errands, monkeypatch, caplog):
    monkeypatch.setattr(ray_pool, "_PATIENCE_SECONDS", 2)
    with (
        closing(RayPool(cluster.address, errands, env=None, cores=2)) as pool,
        pytest.raises(RunError, match=r"no worker started .*each needs 2 free CPUs"),
    ):
        list(pool.results([(os.getpid,)]))
    assert caplog.text.count("still waiting for a worker") == 1


def test_a_cluster_of_unfit_nodes_is_an_error(running_cluster, errands, monkeypatch):
    monkeypatch.setenv("KERNEL_RESULTS", "the driver's own")
    pool = RayPool(running_cluster.address, errands, env=None)
    with closing(pool), pytest.raises(RunError, match=r"is refused: .* no other node is left"):
        list(pool.results([(os.getpid,)]))


@pytest.mark.parametrize("fault", ["nothing listens", "nothing answers", "wrong token"])
def test_an_unreachable_cluster_is_one_line_and_leaves_the_folder_free(
    running_cluster, tmp_path, fault
):
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if fault == "nothing answers":
            mute.listen()
        address, variables = f"127.0.0.1:{mute.getsockname()[1]}", {}
        if fault == "wrong token":
            address, variables = running_cluster.address, {"RAY_AUTH_TOKEN": "mistyped"}
        flags = ["--out", tmp_path / "run", "--ray", address]
        done = command("train", "ga/cartpole-quick", *flags, **variables)
    assert done.returncode == 2
    progress, line = done.stderr.splitlines()
    assert "starting" in progress
    assert f"--ray {address}: the cluster is unreachable" in line
    assert not (tmp_path / "run" / "config.toml").exists()
