"""An environment that goes wrong ends the work with its own error, and leaves no process."""

import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import odd_envs
import pytest

from rlrepro.cli.main import run
from rlrepro.errors import RunError
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.make import behaviour_of, make_gymnasium
from rlrepro.gym_tf.pools.gymnasium_pool import GymnasiumPool
from rlrepro.gym_tf.spec import EnvConfig
from support import HELPERS

SLOTS, STILL = np.arange(2), np.zeros((2, 2))


@pytest.fixture
def noted(tmp_path, monkeypatch):
    """Lists the processes that faulty environments have noted."""
    folder = tmp_path / "pids"
    folder.mkdir()
    monkeypatch.setenv("PID_FOLDER", str(folder))
    return lambda: [path.name for path in folder.iterdir()]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_all_end(pids):
    def ended():
        listed = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True)
        return all(state.startswith(b"Z") for state in listed.stdout.split())

    assert len(pids) >= 2
    wait_until(ended)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("raises", r"it raised ValueError: out of fuel \(odd_envs.py, line \d+\)"),
        ("quits", "it raised SystemExit"),
        ("nan_observation", "the observation is nan at element 1"),
        ("huge_observation", "the observation is inf at element 0"),
        ("wide_observation", r"the observation has shape \(3,\), not \(2,\)"),
        ("no_observation", "the observation does not fit its space"),
        ("infinite_reward", "the reward is inf"),
        ("vector_reward", r"the reward has shape \(2,\)"),
        ("no_reward", "the reward is None"),
        ("old_gym_step", "step must return"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_fault_names_the_environment_the_step_and_the_quantity(name, problem):
    env = make_gymnasium(EnvConfig(id=f"odd_envs:{name}"))
    env.reset(seed=7)
    where = f"^environment odd_envs:{name}, step 3 of the episode with seed 7: "
    with pytest.raises(RunError, match=where + problem):
        [env.step([0, 0]) for _ in range(3)]


@pytest.mark.parametrize(
    ("behaviour", "problem"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: [np.nan], "behaviour is not finite")],
)
def test_a_faulty_behaviour_is_named(behaviour, problem):
    env = make_gymnasium(EnvConfig(id="odd_envs:Drift"))
    env.unwrapped.behaviour = behaviour
    with pytest.raises(RunError, match=f"odd_envs:Drift.*{problem}"):
        behaviour_of(env, env.reset()[0])


def test_a_failure_to_close_is_only_a_note(caplog):
    env = odd_envs.Drift()
    env.close = lambda: 1 / 0
    Guarded(env, "drift", None).close()
    assert "drift: closing it raised ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("name", "size", "problem"),
    [("raises", 2, "out of fuel"), ("crashes", 2, "signal 9"), ("exits", 1, "exit code 0")],
)
def test_a_failing_worker_takes_every_process_with_it(name, size, problem, noted):
    with closing(GymnasiumPool(EnvConfig(id=f"odd_envs:{name}"), size, workers=2)) as pool:
        pool.reset(SLOTS[:size], SLOTS[:size])
        with pytest.raises(RunError, match=f"odd_envs:{name}.*{problem}"):
            [pool.step(SLOTS[:size], STILL[:size]) for _ in range(3)]
        assert_all_end(noted())


STUCK_PARENT = """
import numpy as np
from rlrepro.gym_tf.pools.gymnasium_pool import EnvConfig, GymnasiumPool
pool, slots = GymnasiumPool(EnvConfig(id="odd_envs:hangs"), 2, workers=2), np.arange(2)
pool.reset(slots, slots)
while True:
    pool.step(slots, np.zeros((2, 2)))
"""


def test_stuck_workers_die_with_a_killed_parent(noted):
    with subprocess.Popen([sys.executable, "-c", STUCK_PARENT], cwd=HELPERS) as parent:
        try:
            wait_until(lambda: len(noted()) == 4)
        finally:
            parent.kill()
    assert_all_end(noted())


@pytest.mark.parametrize(
    ("config", "name", "problem"),
    [
        ("ppo/pendulum", "raises", "out of fuel"),
        ("ddpg/pendulum", "crashes", "signal 9"),
        ("es/pendulum-quick", "crashes", "signal 9"),
        ("es/pendulum-quick", "raises", "out of fuel"),
    ],
)
def test_training_ends_with_the_environments_error(config, name, problem, noted, tmp_path, capsys):
    arguments = ["--env", f"odd_envs:{name}", "--workers", "2", "--out", str(tmp_path / "run")]
    assert run(["train", config, *arguments]) == 1
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert last_line.startswith(f"error: environment odd_envs:{name}")
    assert problem in last_line
    assert_all_end(noted())
