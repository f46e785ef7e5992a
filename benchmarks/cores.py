"""The gradient agents on Atari: what a second core gains, and beside their peers.

Usage: python -m benchmarks.cores [WORD]. Rates cover playing and learning, after compilation.
"""

import os
import sys
from contextlib import ExitStack, closing
from time import perf_counter

import numpy as np

from benchmarks.harness import BARE_EMULATOR, Comparison, bare_emulator, cores, run_peer, table
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm
from rlrepro.system.runtime import tf

ROUNDS = 3
PEER = "Stable-Baselines3"
# Zaxxon scrolls, so few of its patches repeat: it is the hard case for our convolutions.
GAMES = ("pong", "qbert", "zaxxon")


def rates(experiment: Experiment) -> tuple[float, float]:
    """On one core and on two. They take turns, so that a machine whose speed drifts slows both."""
    steps, seconds = np.zeros(2), np.zeros(2)
    with ExitStack() as stack:
        agents = [
            stack.enter_context(closing(make_algorithm(experiment, Resources(workers=workers))))
            for workers in (1, 2)
        ]
        for turn in range(1 + ROUNDS):
            for index, agent in enumerate(agents):
                with cores(index + 1):
                    started, before = perf_counter(), agent.steps
                    agent.step()
                    seconds[index] += (perf_counter() - started) * (turn > 0)
                    steps[index] += (agent.steps - before) * (turn > 0)
        one, two = (agent.policy().theta for agent in agents)
        np.testing.assert_array_equal(one, two)
    return tuple(steps / seconds)


def emulator_rate(game: str, steps: int = 4000) -> float:
    """On random actions, with no screen and no resets timed."""
    emulator = bare_emulator(game)
    joystick, seconds = emulator.getMinimalActionSet(), 0.0
    with cores(1):
        for action in np.random.default_rng(0).integers(len(joystick), size=steps):
            started = perf_counter()
            emulator.act(joystick[action])
            seconds += perf_counter() - started
            if emulator.game_over():
                emulator.reset_game()
    return steps / seconds


def compare(config: str, env: str) -> list[Comparison]:
    algorithm, work = config.partition("/")[0], f"`{config}`, {env}"
    experiment = load_experiment(config, env=env)
    one, two = rates(experiment)
    rows = [Comparison(f"{work}, two cores", two, "one core", one, 1.7)]
    if algorithm == "a3c":
        rows.append(Comparison(work, one, BARE_EMULATOR, emulator_rate(env), 0.25))
    elif algorithm == "ppo":
        settings = experiment.settings.model_dump(mode="json")
        task = {"env": f"{env.title()}NoFrameskip-v4", "settings": settings, "steps": 1024}
        with cores(2):
            peer = run_peer("sb3_agents", algorithm="ppo", threads=2, **task)
        rows.append(Comparison(f"{work}, two cores", two, f"{PEER}, two cores", peer["rate"], 2.5))
    return rows


def measure(word: str = "") -> list[Comparison]:
    if len(os.sched_getaffinity(0)) < 2:
        return []
    tf.constant(0)  # keeps TensorFlow's import out of the first case
    cases = [(c, game) for c in ("a3c/atari", "a2c/atari-zoo", "ppo/atari-zoo") for game in GAMES]
    return [row for case in cases if word in " ".join(case) for row in compare(*case)]


if __name__ == "__main__":
    print(table(measure(*sys.argv[1:])))
