"""What Ray costs beside local threads, and the projections of docs/scaling.md that follow.

Usage: python -m benchmarks.run cluster. Both nodes are on this machine, so no network is timed.
"""

import heapq
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from unittest import mock

import numpy as np

from benchmarks.atari_work import Family
from benchmarks.harness import ROOT, Comparison, cores
from rlrepro.core.players.contract import Episode, Outcome, Recording
from rlrepro.gym_tf.spec import ATARI_STARTS
from rlrepro.neuroevolution.evaluators.cluster import ROW, ClusterEvaluator
from rlrepro.neuroevolution.evaluators.contract import Arrivals, Evaluator
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Job
from rlrepro.neuroevolution.evaluators.local import ThreadEvaluator
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm
from tests.helpers.loopback_cluster import is_isolated, two_nodes

ROUNDS, OFFSPRING, SHORT_JOBS = 3, 14, 200
CORES = (64, 720)


@dataclass(frozen=True)
class Sample:
    lengths: list[int]
    seconds: float  # on two cores

    @property
    def rate(self) -> float:
        return sum(self.lengths) / self.seconds


@dataclass(frozen=True)
class JobCost:
    outcome_bytes: float
    loopback_bytes: float
    driver_seconds: float


def measure() -> list[Comparison]:
    if not is_isolated():
        return _measure_in_isolation()
    ga, es = _family("LargeModel", 0.002), _family("ModelVirtualBN", 0.02)
    with cores(2), two_nodes() as cluster:
        with closing(ClusterEvaluator(ga.task, cluster.address)) as far:
            _warm_up(far, ga)
            with closing(ThreadEvaluator(ga.task, 2)) as near:
                _play(near, _short_jobs(ga, 4))
                pairs = [_both(near, far, ga, far_first=bool(k % 2)) for k in range(ROUNDS)]
            cost = _job_cost(far, ga)
        with closing(ClusterEvaluator(es.task, cluster.address)) as far:
            _warm_up(far, es)
            es_sample = _timed(far, es.offspring(OFFSPRING))
    local, ray = (
        Sample([n for s in side for n in s.lengths], sum(s.seconds for s in side))
        for side in zip(*pairs, strict=True)
    )
    rounds = ", ".join(f"{far.seconds / near.seconds - 1:+.1%}" for near, far in pairs)
    print("| Measured | |\n|---|---|")
    print(f"| Frostbite, two local threads | {local.rate:,.0f} steps/s |")
    print(f"| The same jobs on two one-core nodes | {ray.rate:,.0f} steps/s |")
    print(f"| Overhead | {local.rate / ray.rate - 1:+.1%} (by round: {rounds}) |")
    print(f"| A job; its outcome | {ROW.itemsize} bytes; {cost.outcome_bytes:,.0f} bytes |")
    print(f"| All traffic, with Ray's own, for each job | {cost.loopback_bytes:,.0f} bytes |")
    print(f"| The driver's CPU time for each job | {1e3 * cost.driver_seconds:.1f} ms |\n")
    print(
        "| Config | Steps/s a core | Mean episode | Serial s a generation | Generations | ", end=""
    )
    print(" | ".join(f"Projected on {count} cores" for count in CORES) + " |")
    print("|---" + "|--:" * (4 + len(CORES)) + "|")
    for config, sample in (("ga/frostbite", ray), ("es/frostbite", es_sample)):
        print(_projection(config, sample, cost))
    work = "Frostbite, 4M weights, two Ray nodes"
    return [Comparison(work, ray.rate, "two local threads", local.rate, 0.91, note=ga.note)]


def _measure_in_isolation() -> list[Comparison]:
    with tempfile.NamedTemporaryFile("r") as rows:
        again = [sys.executable, "-m", "benchmarks.run", "cluster", "--rows", rows.name]
        subprocess.run([ROOT / "tests/cluster/isolated", *again], cwd=ROOT, check=True)
        return [Comparison(**row) for row in json.load(rows)]


def _family(model: str, power: float) -> Family:
    family = Family("frostbite", model, power)
    family.task = replace(family.task, recording=Recording())
    return family


def _short_jobs(family: Family, count: int) -> list[Job]:
    return [job._replace(episode=Episode(0, 1)) for job in family.offspring(count)]


def _warm_up(evaluator: ClusterEvaluator, family: Family) -> None:
    """Until both nodes have started, and then decoded the parent."""
    while sum(worker.ready for worker in evaluator._pool._workers()) < 2:
        _play(evaluator, _short_jobs(family, 2))
    _play(evaluator, _short_jobs(family, 4))


def _play(evaluator: Evaluator, jobs: Sequence[Job]) -> list[Outcome]:
    return evaluator.evaluate(jobs, Broadcast(evaluator.spec.policy_spec))


def _timed(evaluator: Evaluator, jobs: Sequence[Job]) -> Sample:
    started = perf_counter()
    lengths = [outcome.length for outcome in _play(evaluator, jobs)]
    return Sample(lengths, perf_counter() - started)


def _both(
    near: Evaluator, far: Evaluator, family: Family, far_first: bool
) -> tuple[Sample, Sample]:
    jobs, order = family.offspring(OFFSPRING), (far, near) if far_first else (near, far)
    samples = {evaluator: _timed(evaluator, jobs) for evaluator in order}
    assert samples[near].lengths == samples[far].lengths
    return samples[near], samples[far]


def _job_cost(evaluator: Evaluator, family: Family) -> JobCost:
    """Upper bounds: Ray's heartbeats, and its threads in the driver, are counted too."""

    def loopback_bytes() -> int:
        return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])

    jobs, sent, started = _short_jobs(family, SHORT_JOBS), loopback_bytes(), process_time()
    outcomes = _play(evaluator, jobs)
    seconds, sent = process_time() - started, loopback_bytes() - sent
    return JobCost(len(pickle.dumps(outcomes[:1])), sent / len(jobs), seconds / len(jobs))


class _Instant(Evaluator):
    """Random scores at once, which leaves the time that no cluster can shorten."""

    def arrivals(self, jobs: Sequence[Job], broadcast: Broadcast) -> Arrivals:
        scores, ram = np.random.default_rng(0).random(len(jobs)), np.zeros(128, np.uint8)
        yield range(len(jobs)), [Outcome(score, 0.0, 1, ram) for score in scores.tolist()]

    def close(self) -> None:
        pass


def _serial_seconds(config: str) -> float:
    placement = "rlrepro.neuroevolution.search.episodes.make_evaluator"
    with mock.patch(placement, lambda context, task: _Instant(task)):
        algorithm = make_algorithm(load_experiment(config), Resources(workers=1))
    times = []
    with closing(algorithm):
        for _ in range(3):
            started = perf_counter()
            algorithm.step()
            times.append(perf_counter() - started)
    return median(times)


def _projection(config: str, sample: Sample, cost: JobCost) -> str:
    experiment, rng = load_experiment(config), np.random.default_rng(0)
    settings = experiment.settings.model_dump()
    validation = settings.get("validation_candidates", 0) * settings.get("validation_episodes", 0)
    phases = [settings["population"], validation, min(settings["test_episodes"], ATARI_STARTS)]
    mean, core_rate = np.mean(sample.lengths), sample.rate / 2
    generations = experiment.steps / (mean * (settings["population"] + validation))
    serial = _serial_seconds(config) + sum(phases) * cost.driver_seconds
    cells = [f"{core_rate:,.0f}", f"{mean:,.0f} steps", f"{serial:.1f}", f"{generations:,.0f}"]
    for count in CORES:
        steps = np.mean(
            [
                sum(_makespan(rng.choice(sample.lengths, n), count) for n in phases)
                for _ in range(20)
            ]
        )
        cells.append(f"{generations * (steps / core_rate + serial) / 60:,.0f} min")
    return f"| `{config}` | " + " | ".join(cells) + " |"


def _makespan(lengths: np.ndarray, count: int) -> int:
    """Steps until the last core is done, when each episode goes to the first that is free."""
    busy_until = [0] * count
    for length in lengths.tolist():
        heapq.heapreplace(busy_until, busy_until[0] + length)
    return max(busy_until)
