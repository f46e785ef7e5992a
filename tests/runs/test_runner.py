import json
import os
import signal
import time

import h5py
import pytest
from run_folders import record
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import RandomWalk

import rlrepro
from rlrepro.cli import main
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs import runner
from rlrepro.runs.folder.clouds import read_cloud
from rlrepro.runs.folder.layout import RunFolder


@pytest.fixture(autouse=True)
def checkpoint_every_iteration(monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(runner, "WORK_PER_CHECKPOINT", 0)


@pytest.fixture
def unbroken(walk_config, tmp_path):
    return RunFolder(rlrepro.train(walk_config, tmp_path / "unbroken").run)


def at_step(monkeypatch, steps, act):
    pending = [act]

    def before_step(walk):
        if walk.steps == steps and pending:
            pending.pop()()

    monkeypatch.setattr(RandomWalk, "before_step", staticmethod(before_step))


def test_the_folder_holds_what_the_run_did(unbroken):
    rows = unbroken.metrics()
    assert [(row["iteration"], row["steps"]) for row in rows] == [(i, 10 * i) for i in range(1, 7)]
    assert rows[0]["undefined"] is None
    scores = [row["score"] for row in rows]
    assert rlrepro.load_policy(unbroken.path).theta[0] == max(scores) != scores[-1]
    assert rlrepro.load_policy(unbroken.last).theta[0] == scores[-1]
    assert {"seed", "versions", "backend", "cpu", "commit"} <= set(unbroken.manifest())
    events = EventAccumulator(str(unbroken.path / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("score")] == scores


def test_a_resume_takes_totals(walk_config, unbroken, tmp_path):
    run = rlrepro.train(walk_config, tmp_path / "run", iterations=2).run
    assert rlrepro.resume(run).iterations == 2
    assert rlrepro.resume(run, steps=35).iterations == 4
    assert rlrepro.resume(run, iterations=6).steps == 60
    assert record(RunFolder(run)) == record(unbroken)


def test_a_damaged_checkpoint_falls_back_and_says_so(unbroken, caplog):
    before = record(unbroken)
    unbroken.checkpoints()[6].write_bytes(b"")
    with unbroken.metrics_path.open("a") as rows:
        rows.write('{"iteration": 7, "ste')
    rlrepro.resume(unbroken.path)
    assert "00000006.h5 is damaged; falling back" in caplog.text
    assert record(unbroken) == before
    events = EventAccumulator(str(unbroken.path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("score")] == [10, 20, 30, 40, 50, 60]


def test_with_every_checkpoint_damaged_nothing_is_touched(unbroken, refusal):
    for path in unbroken.checkpoints().values():
        path.write_bytes(b"")
    assert "every checkpoint is damaged" in refusal("resume", unbroken.path)
    assert len(unbroken.metrics()) == 6


@pytest.fixture
def as_in_a_terminal():
    """A shell's background jobs inherit an ignored SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("as_in_a_terminal")
@pytest.mark.parametrize("stuck", [False, True])
def test_ctrl_c_prints_the_command_that_resumes(
    walk_config, unbroken, tmp_path, monkeypatch, capsys, stuck
):
    def press():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60 * stuck)

    if stuck:
        monkeypatch.setattr(runner, "GRACE_SECONDS", 0.01)
    at_step(monkeypatch, 20, press)
    folder = RunFolder(tmp_path / "my run")
    assert main.run(["train", str(walk_config), "--out", str(folder.path)]) == 130
    assert f"rlrepro resume '{folder.path}'" in capsys.readouterr().err
    assert max(folder.checkpoints()) == (2 if stuck else 3)
    assert main.run(["resume", str(folder.path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["iterations"] == 6
    assert record(folder) == record(unbroken)


def test_an_existing_run_or_folder_is_never_overwritten(walk_config, unbroken, refusal):
    assert "rlrepro resume" in refusal("train", walk_config, "--out", unbroken.path)
    assert "not an empty folder" in refusal("train", walk_config, "--out", walk_config.parent)
    assert "not an empty folder" in refusal("train", walk_config, "--out", walk_config)


def test_an_environment_that_changed_shape_is_refused(unbroken, refusal, monkeypatch):
    acrobot = registry.describe(EnvConfig(id="Acrobot-v1"))
    monkeypatch.setattr(registry, "describe", lambda env: acrobot)
    for command in ("evaluate", "resume"):
        assert "an earlier version of CartPole-v1" in refusal(command, unbroken.path)


def test_a_snapshot_that_the_caller_has_open_is_read(unbroken):
    with h5py.File(unbroken.best) as file:
        assert (rlrepro.load_policy(unbroken.best).theta == file["arrays/theta"][()]).all()


def test_two_writers_cannot_share_a_run(unbroken, refusal):
    with unbroken.locked():
        assert "another process" in refusal("resume", unbroken.path)


def test_an_edited_run_config_is_refused_but_can_start_a_new_run(unbroken, refusal, tmp_path):
    unbroken.config_path.write_text(unbroken.config_path.read_text().replace(": 6,", ": 7,"))
    assert "edited or damaged" in refusal("resume", unbroken.path)
    assert rlrepro.train(unbroken.config_path, tmp_path / "again").iterations == 7


def test_weights_that_are_not_finite_never_reach_a_file(walk_config, tmp_path):
    with pytest.raises(rlrepro.RunError, match="not finite"), pytest.warns(RuntimeWarning):
        rlrepro.train(walk_config, tmp_path / "run", overrides={"stride": 1e39})
    folder = RunFolder(tmp_path / "run")
    assert (list(folder.checkpoints()), folder.last.exists()) == ([0], False)


def test_a_long_run_keeps_a_bounded_even_history(walk_config, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MAX_SNAPSHOTS", 4)
    monkeypatch.setattr(runner, "MAX_CLOUDS", 8)
    folder = RunFolder(rlrepro.train(walk_config, tmp_path / "run", iterations=51).run)
    assert list(folder.checkpoints()) == [49, 50, 51]
    assert list(folder.snapshots()) == [1, 16, 32, 48, 51]
    assert list(folder.clouds()) == [1, 8, 16, 24, 32, 40, 48, 51]


@pytest.mark.parametrize(("every", "kept"), [(0, []), (4, [1, 4, 6])])
def test_snapshots_honour_their_frequency(walk_config, tmp_path, every, kept):
    run = rlrepro.train(walk_config, tmp_path / "run", overrides={"snapshot_every": every}).run
    assert list(RunFolder(run).snapshots()) == kept


def test_a_thinned_generation_keeps_its_extremes_and_its_numbers(walk_config, tmp_path):
    run = rlrepro.train(walk_config, tmp_path / "run", iterations=1, overrides={"offspring": 3e4})
    cloud = read_cloud(RunFolder(run.run).clouds()[1])
    assert (len(cloud.fitness), cloud.shared["count"]) == (10_000, 30_000)
    assert (cloud.fitness.min(), cloud.fitness.max()) == (0, 29_999)
    assert (cloud.rows["twice"] == 2 * cloud.fitness).all()


def test_other_versions_are_named_and_strict_pins_refuses(walk_config, tmp_path, caplog, refusal):
    walk_config.write_text(walk_config.read_text() + '[pins]\nnumpy = "1.0"\nmujoco = "0.5"\n')
    rlrepro.train(walk_config, tmp_path / "run")
    assert "numpy is 2" in caplog.text
    assert "mujoco" not in caplog.text  # CartPole does not use it
    assert "not 1.0" in refusal("train", walk_config, "--out", tmp_path / "no", "--strict-pins")
    assert not (tmp_path / "no").exists()


def test_progress_shows_speed_and_time_left_without_a_terminal(walk_config, tmp_path, capsys):
    rlrepro.train(walk_config, tmp_path / "run")
    lines = capsys.readouterr().err.splitlines()
    assert lines[1].startswith(" 17% iteration 1, score ")
    assert " left" not in lines[1]  # the first iteration's time includes compilation
    assert "steps/s" in lines[2]
    assert " left" in lines[2]
    assert lines[-1].startswith("100% iteration 6")
