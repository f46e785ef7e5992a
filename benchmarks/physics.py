"""MuJoCo beside its bare physics and beside SBX. Usage: python -m benchmarks.physics [WORD]

Rates cover playing and learning, after compilation. On one core they are by CPU time. The sides
take turns of a second or two, since a shared machine's speed can halve from one moment to the next.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from statistics import harmonic_mean
from time import perf_counter, process_time, thread_time
from typing import Any

import mujoco
import numpy as np

from benchmarks.harness import Comparison, cores, peer, table
from rlrepro.core.algorithm import Algorithm
from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.players.select import make_player
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm

TURNS = 8
SECONDS = 1.0  # the least of our own training in a turn
PHYSICS = "`mj_step` alone"
# The peers' DDPG moves the actor at every step, so ours does too.
DDPG = {"learning_starts": 256, "policy_delay": 1, "steps_per_iteration": 300, "test_every": None}
ES = {"population": 200, "test_episodes": 0}


Side = Callable[[], float]  # takes a turn, and gives its rate


def in_turns(*sides: Side) -> list[float]:
    turns = [[side() for side in sides] for _ in range(TURNS)]
    return [harmonic_mean(rates) for rates in zip(*turns, strict=True)]


@contextmanager
def training(experiment: Experiment, workers: int) -> Iterator[Algorithm]:
    with closing(make_algorithm(experiment, Resources(workers=workers))) as agent:
        agent.step()
        yield agent


def our_rate(agent: Algorithm, clock: Callable[[], float] = process_time) -> float:
    started, played = clock(), agent.steps
    while clock() - started < SECONDS:
        agent.step()
    return (agent.steps - played) / (clock() - started)


@contextmanager
def without_mujocos_profiler() -> Iterator[None]:
    """As in our own steps. With it the physics would be slower, and flatter us."""
    engine = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
    clock = ctypes.c_void_p.in_dll(engine, "mjcb_time")
    before, clock.value = clock.value, None
    try:
        yield
    finally:
        clock.value = before


def physics_rate(agent: Algorithm, spread: float = 0.0, steps: int = 4000) -> float:
    """Under the policy of the moment, or its offspring: contacts change, and so the cost."""
    policy, played, seconds, seeds = agent.policy(), 0, 0.0, count()
    with (
        closing(make_player(policy.spec, Recording(trace=True))) as player,
        closing(make_gymnasium(policy.spec.env)) as env,
        without_mujocos_profiler(),
    ):
        twin: Any = env.unwrapped
        while played < steps:
            rng = np.random.default_rng(seed := next(seeds))
            theta = policy.theta + spread * rng.standard_normal(len(policy.theta), np.float32)
            [outcome] = player.play(theta, [Episode(seed, sample=True)])
            assert outcome.trace
            env.reset(seed=seed)
            bounded = np.clip(outcome.trace.actions, *twin.model.actuator_ctrlrange.T)
            for twin.data.ctrl in bounded:
                started = thread_time()
                mujoco.mj_step(twin.model, twin.data, twin.frame_skip)
                seconds += thread_time() - started
            played += outcome.length
    return played / seconds


@contextmanager
def peer_side(program: str, experiment: Experiment, threads: int, **work: Any) -> Iterator[Side]:
    settings = experiment.settings.model_dump(mode="json")
    with peer(program, env=experiment.env.id, settings=settings, threads=threads, **work) as ask:
        ask()  # its start must not share the cores with a turn
        yield lambda: ask()["rate_by_cpu_time" if threads == 1 else "rate"]


def ppo(task: str) -> list[Comparison]:
    experiment, work = load_experiment("ppo/mujoco", env=task), f"`ppo/mujoco`, {task}"
    with (
        cores(1),
        training(experiment, 1) as agent,
        peer_side("sb3_agents", experiment, 1, library="sbx", algorithm="ppo", steps=2048) as side,
    ):
        ours, physics, sbx = in_turns(partial(our_rate, agent), partial(physics_rate, agent), side)
    return [Comparison(work, ours, PHYSICS, physics, 0.45), Comparison(work, ours, "SBX", sbx, 7)]


def es() -> list[Comparison]:
    experiment, work = load_experiment("es/humanoid", overrides=ES), "`es/humanoid`"
    with cores(2), training(experiment, 1) as alone, training(experiment, 2) as paired:
        one, physics, two = in_turns(
            partial(our_rate, alone),
            partial(physics_rate, alone, experiment.settings.mutation_power),
            partial(our_rate, paired, perf_counter),
        )
    note = f"whole generations of {ES['population']}, from the first"
    return [
        Comparison(work, one, PHYSICS, physics, 0.7, note=note),
        Comparison(f"{work}, two cores", two, "one", one, 1.8),
    ]


def ddpg() -> list[Comparison]:
    experiment = load_experiment("ddpg/mujoco-cleanrl", env="Walker2d-v4", overrides=DDPG)
    work = "`ddpg/mujoco-cleanrl`, Walker2d-v4, two cores"
    side = partial(peer_side, "sb3_ddpg", experiment, 2, steps=250)
    with cores(2), training(experiment, 2) as agent, side(library="sbx") as jax, side() as torch:
        ours, sbx, sb3 = in_turns(partial(our_rate, agent, perf_counter), jax, torch)
    return [
        Comparison(work, ours, "SBX", sbx, 1.4),
        Comparison(work, ours, "Stable-Baselines3", sb3, 2.5),
    ]


def measure(word: str = "") -> list[Comparison]:
    cases: dict[str, Callable[[], list[Comparison]]] = {
        f"ppo {task}": partial(ppo, task) for task in ("Hopper-v4", "Walker2d-v4", "HalfCheetah-v4")
    }
    if len(os.sched_getaffinity(0)) > 1:
        cases |= {"es": es, "ddpg": ddpg}
    return [row for name, case in cases.items() if word in name for row in case()]


if __name__ == "__main__":
    print(table(measure(*sys.argv[1:])))
