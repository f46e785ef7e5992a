"""Hashes of the weights and scores after a few iterations of every algorithm, on both backends.

A change that should only move code must leave them alone. Bits differ across platforms, so record
them before the change and compare after it, on one machine:

    python -m benchmarks.fingerprints --save before.json
    python -m benchmarks.fingerprints --against before.json [WORD ...]
"""

import json
import os
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import Any

import click

import rlrepro

ITERATIONS = 2
SHORT = {"steps_per_iteration": 200}
SHORT_ATARI = {"steps_per_iteration": 40, "n_envs": 2}
SMALL = {"population": 4, "cutoff": 40, "test_episodes": 1}
SMALL_GA = SMALL | {"validation_candidates": 2, "validation_episodes": 2}
MAZE = {"population": 32}

# By name: the config, the environment if it is another, and overrides.
CASES: dict[str, tuple[str, str | None, dict[str, Any]]] = {
    "ppo-in-graph": ("ppo/acrobot", None, {}),
    "ppo-recurrent": ("ppo/cartpole-lstm", None, SHORT),
    "ppo-mujoco": ("ppo/mujoco-cleanrl", "Hopper-v4", SHORT | {"n_steps": 128}),
    "ppo-atari": ("ppo/atari", None, SHORT_ATARI | {"n_steps": 16}),
    "a2c-in-graph": ("a2c/pendulum", None, {}),
    "a2c-stacked": ("a2c/cartpole-drk", None, SHORT),
    "a2c-atari": ("a2c/atari-zoo", None, SHORT_ATARI),
    "a3c-in-graph": ("a3c/cartpole", None, SHORT),
    "a3c-recurrent": ("a3c/pendulum-lstm", None, SHORT),
    "a3c-atari": ("a3c/atari", None, {"steps_per_iteration": 40, "n_workers": 2}),
    "ddpg-in-graph": ("ddpg/pendulum", None, SHORT),
    "ddpg-mujoco": ("ddpg/mujoco-cleanrl", "Hopper-v4", SHORT | {"learning_starts": 300}),
    "dqn-in-graph": ("dqn/cartpole", None, {"steps_per_iteration": 700}),
    "reinforce-in-graph": ("reinforce/cartpole", None, SHORT),
    "ga-in-graph": ("ga/cartpole-quick", None, {}),
    "ga-long-episodes": ("ga/cartpole-quick", None, {"episodes_per_offspring": 3}),
    "ga-atari": ("ga/frostbite-quick", None, SMALL_GA | {"parents": 2}),
    "rs-in-graph": ("rs/cartpole-quick", None, {}),
    "rs-atari": ("rs/frostbite", None, SMALL_GA),
    "ga-ns-maze": ("ga-ns/maze", None, MAZE | {"parents": 4}),
    "es-in-graph": ("es/pendulum-quick", None, {}),
    "es-mujoco": ("es/humanoid", None, SMALL | {"min_steps": 100, "observation_share": 0.5}),
    "es-atari": ("es/frostbite", None, SMALL | {"min_steps": 0}),
    "ns-es-maze": ("ns-es/maze-quick", None, MAZE),
    "nsr-es-maze": ("nsr-es/maze-quick", None, MAZE),
    "nsra-es-maze": ("nsra-es/maze-quick", None, MAZE),
}


def fingerprint(name: str, backend: str) -> str:
    config, env, overrides = CASES[name]
    os.environ["RLREPRO_BACKEND"] = backend
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        weights = rlrepro.train(
            config,
            run,
            env=env,
            iterations=ITERATIONS,
            overrides=overrides,
            workers=1,
            progress=False,
        ).weights_sha256
        rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        # Selection hides an episode's last bits from the weights, but its length shows them.
        played = [(row["steps"], row["score"]) for row in rows]
    return sha256(repr([weights, played]).encode()).hexdigest()


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--save", type=Path, help="Write the hashes to this file.")
@click.option("--against", type=Path, help="Exit with 1 unless they equal this file's.")
def main(words: tuple[str, ...], save: Path | None, against: Path | None) -> None:
    expected = json.loads(against.read_text()) if against else {}
    found = {}
    for name in CASES:
        if words and not any(word in name for word in words):
            continue
        # Only Atari has two implementations.
        for backend in ("native", "portable") if name.endswith("atari") else ("native",):
            key = f"{name} {backend}"
            found[key] = fingerprint(name, backend)
            differs = against and found[key] != expected.get(key)
            click.echo(f"{key:28} {found[key][:16]} {'DIFFERS' if differs else ''}")
    if save:
        save.write_text(json.dumps(found, indent=1) + "\n")
    if against and not found.items() <= expected.items():
        raise SystemExit(1)


if __name__ == "__main__":
    main()
