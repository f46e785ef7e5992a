"""Bad settings, bad environments, and numbers out of range."""

import json
from pathlib import Path

import numpy as np
import pytest
from agent_helpers import Counter, agent, named

import rlrepro
from rlrepro.cli import main
from rlrepro.runs import runner
from rlrepro.runs.config.resolve import load_experiment, shipped_names

REFUSED = [
    ("ppo/cartpole-quick --set n_steps=181.99", "n_steps = 181.99: give a whole number"),
    ("a2c/cartpole --set n_steps=181.99", "n_steps = 181.99: give a whole number"),
    ("ppo/cartpole-quick --set nminibatches=7", "nminibatches is 7, which does not divide 256"),
    ("ppo/cartpole-lstm --set nminibatches=16", "nminibatches is 16, which does not divide 8"),
    ("a2c/cartpole --set n_steps=episode", "n_envs is 8"),
    ("a3c/cartpole --set separate_optimisers=true", "set local_copies to false"),
    ("ppo/cartpole-quick --set policy=CnnPolicy", "needs images"),
    ("ppo/cartpole-lstm --set net_arch=[8]", 'add "lstm"'),
    ("ppo/cartpole-quick --set life_loss_is_terminal=true", "not an Atari game"),
]


@pytest.mark.parametrize(("arguments", "words"), REFUSED)
def test_refusals_name_the_setting(arguments, words, refusal, tmp_path):
    assert words in refusal("train", *arguments.split(), "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_budget_below_one_rollout_learns_from_one_and_so_does_a_single_epoch(tmp_path, capsys):
    arguments = "ppo/cartpole-quick --set steps=100 --set noptepochs=1 --json"
    assert main.run(["train", *arguments.split(), "--out", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["steps"] == 256
    assert err.count("less than one rollout of 256") == 1
    assert json.loads((tmp_path / "metrics.jsonl").read_text())["updates"] == 1


def test_counts_may_be_written_as_floats():
    experiment = load_experiment("ppo/cartpole", overrides={"n_steps": 128.0, "steps": 1e6})
    assert repr((experiment.settings.n_steps, experiment.steps)) == "(128, 1000000)"


def test_every_shipped_config_loads():
    names = [name for name in shipped_names() if name.startswith(("ppo/", "a2c/", "a3c/"))]
    assert {"ppo/cartpole", "ppo/pendulum", "ppo/cartpole-lstm", "a3c/cartpole"} < set(names)
    for name in names:
        assert load_experiment(name).source


def train(env, out, *arguments):
    settings = "--set", "n_envs=1", "--set", "net_arch=[]", "--set", "steps_per_iteration=10"
    return main.run(
        ["train", "a2c/cartpole", "--env", env, "--out", str(out), *settings, *arguments]
    )


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        (lambda: ([0], -np.inf), "the reward is -inf"),
        (lambda: ([0], [1, 2]), "the reward has shape (2,)"),
        (lambda: ([np.nan], 1), "the observation is nan"),
        (lambda: ([1, 2], 1), "the observation has shape (2,)"),
        (lambda: {}["fuel"], "it raised KeyError: 'fuel'"),
    ],
)
def test_a_bad_step_names_the_environment_the_step_and_the_quantity(
    mishap, words, tmp_path, capsys
):
    env = named(lambda: Counter(mishap=lambda total: mishap() if total == 3 else None))
    assert train(env, tmp_path, "--workers", "1") == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert f"environment {env}, step 3 of" in message
    assert words in message


def test_a_nan_reward_leaves_the_last_good_checkpoint(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(runner, "WORK_PER_CHECKPOINT", 0)
    env = named(lambda: Counter(4, mishap={26: ([0], np.nan)}.get))
    assert train(env, tmp_path, "--workers", "1") == 1
    assert "the reward is nan" in capsys.readouterr().err
    assert np.isfinite(rlrepro.load_policy(tmp_path / "last.h5").theta).all()
    assert main.run(["resume", str(tmp_path), "--steps", "20", "--workers", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["iterations"] == 2


def test_huge_rewards_are_clipped_or_skipped_and_at_last_end_the_run(caplog, monkeypatch):
    monkeypatch.setattr("rlrepro.agents.collect.metrics.logger.handlers", [caplog.handler])
    given = {}
    env = named(lambda: Counter(mishap=lambda total: ([1e3], given["reward"])))
    with agent("ppo", env, n_steps=4, nminibatches=1, net_arch=[], steps_per_iteration=4) as ppo:
        given["reward"] = 1e18
        metrics = ppo.step()
        assert (metrics["updates"], metrics["skipped_updates"]) == (4, 0)
        assert metrics["grad_norm"] > 2e19  # whose square is beyond float32
        good, given["reward"] = ppo.train_state.learner, 1e20
        assert np.isfinite(good.theta).all()
        assert not np.array_equal(good.slots.velocity, 0 * good.theta)

        assert ppo.step()["skipped_updates"] == ppo.step()["skipped_updates"] == 4
        assert "the loss or the gradient was not finite" in caplog.text
        with pytest.raises(rlrepro.RunError, match="diverged"):
            ppo.step()
        np.testing.assert_equal(ppo.train_state.learner, good)


DYING = """
import os
from pathlib import Path

from gymnasium.envs.classic_control import CartPoleEnv


class Dying(CartPoleEnv):
    def reset(self, **options):
        Path(f"{os.getpid()}.pid").touch()
        return super().reset(**options)

    def step(self, action):
        os._exit(7)
"""


def test_an_environment_that_dies_ends_the_run_and_leaves_no_process(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("dying_pole.py").write_text(DYING)
    arguments = [
        "ppo/cartpole-quick",
        "--env",
        "dying_pole:Dying",
        "--workers",
        "2",
        "--out",
        "run",
    ]
    assert main.run(["train", *arguments]) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert "dying_pole:Dying" in message
    assert "7" in message
    processes = [Path("/proc", file.stem) for file in tmp_path.glob("*.pid")]
    assert len(processes) == 3  # two workers, and the trial of whether it repeats
    assert not any(process.exists() for process in processes)
