"""MuJoCo beside its bare physics and beside SBX. Usage: python -m benchmarks.physics [WORD]

Rates cover playing and learning, after compilation. On one core they are by CPU time.
"""

import os
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from time import perf_counter, process_time, thread_time
from typing import Any

import mujoco
import numpy as np

from benchmarks.harness import Comparison, cores, run_peer, table
from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.players.select import make_player
from rlrepro.core.policy import Policy
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm

SECONDS = 3.0  # of our own training in each case
PHYSICS = "`mj_step` alone"
# The peers' DDPG moves the actor at every step, so ours does too.
DDPG = {"learning_starts": 256, "policy_delay": 1, "steps_per_iteration": 300, "test_every": None}
ES = {"population": 200, "test_episodes": 0}


def our_rate(experiment: Experiment, workers: int) -> tuple[float, list[Policy]]:
    """Also the policies with which the timing began and ended."""
    clock = process_time if workers == 1 else perf_counter
    with cores(workers), closing(make_algorithm(experiment, Resources(workers=workers))) as agent:
        agent.step()
        first, started, played = agent.policy(), clock(), agent.steps
        while clock() - started < SECONDS:
            agent.step()
        return (agent.steps - played) / (clock() - started), [first, agent.policy()]


def physics_rate(policies: list[Policy]) -> float:
    """The quickest, which flatters us least: training changes the contacts, and so the cost."""
    return max(map(_physics_rate_of, policies))


def _physics_rate_of(policy: Policy, steps: int = 4000) -> float:
    played, seconds, seeds = 0, 0.0, count()
    with (
        cores(1),
        closing(make_player(policy.spec, Recording(trace=True))) as player,
        closing(make_gymnasium(policy.spec.env)) as env,
    ):
        twin: Any = env.unwrapped
        while played < steps:
            [outcome] = player.play(policy.theta, [Episode(seed := next(seeds), sample=True)])
            assert outcome.trace
            env.reset(seed=seed)
            bounded = np.clip(outcome.trace.actions, *twin.model.actuator_ctrlrange.T)
            for twin.data.ctrl in bounded:
                started = thread_time()
                mujoco.mj_step(twin.model, twin.data, twin.frame_skip)
                seconds += thread_time() - started
            played += outcome.length
    return played / seconds


def peer_rate(program: str, experiment: Experiment, threads: int, **work: Any) -> float:
    settings = experiment.settings.model_dump(mode="json")
    with cores(threads):
        found = run_peer(program, env=experiment.env.id, settings=settings, threads=threads, **work)
    return found["rate_by_cpu_time" if threads == 1 else "rate"]


def ppo(task: str) -> list[Comparison]:
    experiment, work = load_experiment("ppo/mujoco", env=task), f"`ppo/mujoco`, {task}"
    ours, policies = our_rate(experiment, 1)
    sbx = peer_rate("sb3_agents", experiment, 1, library="sbx", algorithm="ppo", steps=4096)
    return [
        Comparison(work, ours, PHYSICS, physics_rate(policies), 0.45),
        Comparison(work, ours, "SBX", sbx, 7),
    ]


def es(most_cores: int) -> list[Comparison]:
    experiment, work = load_experiment("es/humanoid", overrides=ES), "`es/humanoid`"
    one, policies = our_rate(experiment, 1)
    note = f"whole generations of {ES['population']}, from the first"
    rows = [Comparison(work, one, PHYSICS, physics_rate(policies), 0.7, note=note)]
    if most_cores > 1:
        rows.append(Comparison(f"{work}, two cores", our_rate(experiment, 2)[0], "one", one, 1.8))
    return rows


def ddpg(threads: int) -> list[Comparison]:
    experiment = load_experiment("ddpg/mujoco-cleanrl", env="Walker2d-v4", overrides=DDPG)
    work = "`ddpg/mujoco-cleanrl`, Walker2d-v4" + ", two cores" * (threads > 1)
    ours, _ = our_rate(experiment, threads)
    peer = partial(peer_rate, "sb3_ddpg", experiment, threads, steps=600)
    rows = [Comparison(work, ours, "SBX", peer(library="sbx"), 1.4 if threads > 1 else None)]
    if threads > 1:
        rows.append(Comparison(work, ours, "Stable-Baselines3", peer(), 2.5))
    return rows


def measure(word: str = "") -> list[Comparison]:
    most = min(len(os.sched_getaffinity(0)), 2)
    cases: dict[str, Callable[[], list[Comparison]]] = {
        **{f"ppo {t}": partial(ppo, t) for t in ("Hopper-v4", "Walker2d-v4", "HalfCheetah-v4")},
        "es": partial(es, most),
        **{f"ddpg {threads}": partial(ddpg, threads) for threads in range(1, most + 1)},
    }
    return [row for name, case in cases.items() if word in name for row in case()]


if __name__ == "__main__":
    print(table(measure(*sys.argv[1:])))
