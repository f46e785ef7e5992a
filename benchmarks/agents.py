"""The agents on one core, beside Stable-Baselines3 and rejax, at the shipped configs' settings.

Rates cover playing and learning. The first iteration, which compiles, is timed apart.
"""

import sys
from contextlib import closing
from time import perf_counter
from typing import NamedTuple

from benchmarks.harness import Comparison, cores, run_peer, table
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm
from rlrepro.system.runtime import tf

SECONDS = 2.5  # of our own training in each case


class Case(NamedTuple):
    work: str
    config: str
    peer_env: str
    sb3_steps: int
    sb3_target: float
    rejax_steps: int = 0


CASES = (
    Case("PPO, CartPole", "ppo/cartpole-quick", "CartPole-v1", 10_240, 8, 102_400),
    Case("PPO, Pendulum", "ppo/pendulum", "Pendulum-v1", 32_768, 8, 245_760),
    Case("A2C, CartPole", "a2c/cartpole", "CartPole-v1", 20_000, 8),
    Case("DDPG, Pendulum, the paper's settings", "ddpg/pendulum-paper", "Pendulum-v1", 1_000, 2.5),
    Case("DDPG, Pendulum, the zoo's settings", "ddpg/pendulum", "Pendulum-v1", 3_000, 2.5),
    Case("PPO, Breakout", "ppo/atari-zoo", "BreakoutNoFrameskip-v4", 2_048, 1),
)


def our_rate(experiment: Experiment) -> tuple[float, float]:
    """Steps a second, and the seconds that the first iteration took."""
    start = perf_counter()
    with closing(make_algorithm(experiment, Resources(workers=1))) as agent:
        agent.step()
        warm, played = perf_counter(), agent.steps
        while perf_counter() - warm < SECONDS:
            agent.step()
        return (agent.steps - played) / (perf_counter() - warm), warm - start


def compare(case: Case) -> list[Comparison]:
    experiment = load_experiment(case.config, overrides={"steps": 10**7})
    work = {"env": case.peer_env, "settings": experiment.settings.model_dump(mode="json")}
    ours, first = our_rate(experiment)
    note = f"first iteration {first:.1f} s"
    if experiment.algorithm == "ddpg":
        sb3 = run_peer("sb3_ddpg", steps=case.sb3_steps, **work)
    else:
        sb3 = run_peer("sb3_agents", algorithm=experiment.algorithm, steps=case.sb3_steps, **work)
    rows = [
        Comparison(case.work, ours, "Stable-Baselines3", sb3["rate"], case.sb3_target, note=note)
    ]
    if case.rejax_steps:
        rejax = run_peer("rejax_ppo", steps=case.rejax_steps, **work)
        note += f"; rejax compiles for {rejax['warm_up']:.1f} s"
        rows.append(Comparison(case.work, ours, "rejax", rejax["rate"], 1, note=note))
    return rows


def measure(word: str = "") -> list[Comparison]:
    with cores(1):
        tf.constant(0)  # keeps TensorFlow's import out of the first case
        return [row for case in CASES if word in case.work for row in compare(case)]


if __name__ == "__main__":
    print(table(measure(*sys.argv[1:])))
