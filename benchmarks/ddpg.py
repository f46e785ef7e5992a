"""DDPG beside Stable-Baselines3, at the shipped configs' settings.

Rates cover playing and learning. The first iteration, which compiles, is timed apart.
"""

from benchmarks.agents import our_rate
from benchmarks.harness import Comparison, cores, run_peer
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.system.runtime import tf

TARGET = 2.5
# By config: the work, and the peer's steps.
CASES = {
    "ddpg/pendulum-paper": ("DDPG, Pendulum, the paper's settings", 1_000),
    "ddpg/pendulum": ("DDPG, Pendulum, the zoo's settings", 3_000),
}


def compare(config: str, work: str, peer_steps: int) -> Comparison:
    experiment = load_experiment(config, overrides={"steps": 10**7})
    ours, first = our_rate(experiment)
    settings = experiment.settings.model_dump(mode="json")
    peer = run_peer("sb3_ddpg", env=experiment.env.id, settings=settings, steps=peer_steps)
    note = f"first iteration {first:.1f} s"
    return Comparison(work, ours, "Stable-Baselines3", peer["rate"], TARGET, note=note)


def measure() -> list[Comparison]:
    with cores(1):
        tf.constant(0)  # keeps TensorFlow's import out of the first case
        return [compare(config, *case) for config, case in CASES.items()]
