"""A run folder meets the same command again, or a tidy user, and loses nothing."""

import errno
import shutil

import pytest
from run_folders import files_in, record
from toys import RandomWalk

import rlrepro
from rlrepro.errors import MachineError
from rlrepro.files import write_failure
from rlrepro.runs.folder import policies
from rlrepro.runs.folder.layout import Extension, Failure, RunFolder


@pytest.fixture
def finished(walk_config, tmp_path):
    return RunFolder(rlrepro.train(walk_config, tmp_path / "finished").run)


def break_at(monkeypatch, steps, error):
    def before_step(walk):
        if walk.steps == steps:
            raise error

    monkeypatch.setattr(RandomWalk, "before_step", staticmethod(before_step))


@pytest.mark.parametrize("also", [[], ["metrics.jsonl"], ["best.h5", "last.h5", "manifest.json"]])
def test_without_a_checkpoint_resume_touches_nothing(finished, walk_config, refusal, also):
    shutil.rmtree(finished.path / "checkpoints")
    for name in also:
        (finished.path / name).unlink()
    before = files_in(finished.path)
    longer = ["train", walk_config, "--out", finished.path, "--resume", "--iterations", 9]
    assert "no checkpoint" in refusal("resume", finished.path)
    assert "no checkpoint" in refusal("resume", finished.path, "--iterations", 9)
    assert "no checkpoint" in refusal(*longer)
    assert files_in(finished.path) == before


@pytest.mark.parametrize("kept", ["tensorboard", "manifest.json", "snapshots"])
def test_an_archived_run_is_never_trained_over(finished, walk_config, refusal, kept):
    for path in finished.path.iterdir():
        if path.name not in ("config.json", kept):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = files_in(finished.path)
    assert "resume" not in refusal("train", walk_config, "--out", finished.path)
    assert "no checkpoint" in refusal("train", walk_config, "--out", finished.path, "--resume")
    assert "repeat the run" in refusal("evaluate", finished.path)
    assert files_in(finished.path) == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"seconds"', '"time"', "iteration . has no seconds; mend"),
        ('"score": ', '"score": "high", "was": ', "has score = 'high', not a number; mend"),
    ],
)
def test_an_edited_row_of_metrics_is_named(finished, old, new, cause):
    finished.metrics_path.write_text(finished.metrics_path.read_text().replace(old, new))
    before = files_in(finished.path)
    for use in (rlrepro.load_metrics, rlrepro.resume):
        with pytest.raises(rlrepro.InputError, match=cause):
            use(finished.path)
    assert files_in(finished.path) == before


def test_what_no_resume_brings_back_is_not_blamed_on_anything_else(finished, refusal):
    finished.metrics_path.write_text("")
    assert "metrics.jsonl: no rows, though the run has trained" in refusal("verify", finished.path)
    finished.manifest_path.unlink()
    assert "manifest.json is missing; restore it" in refusal("resume", finished.path)


def test_a_budget_that_the_run_has_passed_changes_nothing(finished):
    before = files_in(finished.path)
    assert rlrepro.resume(finished.path, steps=20).steps == 60
    assert rlrepro.resume(finished.path).steps == 60
    assert files_in(finished.path) == before


def test_an_early_checkpoint_and_a_smaller_budget_cut_nothing(finished):
    before = record(finished)
    finished.checkpoints()[6].unlink()
    assert rlrepro.resume(finished.path, iterations=3).iterations == 6
    assert record(finished) == before


def test_one_command_starts_goes_on_and_then_does_nothing(
    walk_config, finished, tmp_path, monkeypatch, answer
):
    folder = RunFolder(tmp_path / "run")
    with monkeypatch.context() as patch:
        break_at(patch, 30, KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            rlrepro.train(walk_config, folder.path, resume=True)
    command = ["train", walk_config, "--out", folder.path, "--resume"]
    summary = answer(*command)
    assert record(folder) == record(finished)

    shutil.rmtree(folder.path / "checkpoints")
    before = files_in(folder.path)
    assert answer(*command) == summary
    assert files_in(folder.path) == before


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        (["--seed", 3], "seed = 2, not 3"),
        (["--set", "stride=2"], "settings.stride = 1.0, not 2.0"),
        (["--env", "CartPole-v0"], 'env.id = "CartPole-v1", not "CartPole-v0"'),
        (["--set", "schedule_steps=900"], "schedule_steps = null, not 900"),
    ],
)
def test_another_runs_folder_is_refused_by_its_difference(
    walk_config, finished, refusal, flags, difference
):
    before = files_in(finished.path)
    assert difference in refusal("train", walk_config, "--out", finished.path, "--resume", *flags)
    assert files_in(finished.path) == before


def test_a_folder_with_the_users_own_config_is_not_a_run(walk_config, tmp_path, refusal):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.json").write_text('{"algorithm": "walk", "env": "CartPole-v1"}')
    assert "not an empty folder" in refusal("train", walk_config, "--out", tmp_path / "mine")


def test_a_run_that_failed_before_its_first_step_does_not_block(
    walk_config, finished, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        break_at(patch, 0, rlrepro.RunError("the simulator has no licence"))
        with pytest.raises(rlrepro.RunError):
            rlrepro.train(walk_config, tmp_path / "run", seed=7)
    (tmp_path / "run/notes.txt").write_text("mine")
    folder = RunFolder(rlrepro.train(walk_config, tmp_path / "run").run)
    assert record(folder) == record(finished)
    assert (folder.manifest()["seed"], folder.failure()) == (2, None)
    assert (tmp_path / "run/notes.txt").read_text() == "mine"


def test_a_failure_is_recorded_unless_it_is_the_machines(walk_config, tmp_path, monkeypatch):
    folder = RunFolder(tmp_path / "run")
    break_at(monkeypatch, 20, rlrepro.RunError("it diverged"))
    with pytest.raises(rlrepro.RunError):
        rlrepro.train(walk_config, folder.path)
    assert folder.failure() == Failure(iteration=3, steps=20, reason="it diverged")
    break_at(monkeypatch, 40, write_failure(folder.last, OSError(errno.ENOSPC, "disk full")))
    with pytest.raises(MachineError):
        rlrepro.resume(folder.path)
    assert folder.failure() is None


def test_only_a_resume_past_the_schedules_is_an_extension(walk_config, tmp_path):
    budget = {"steps": 40, "iterations": "none"}
    folder = RunFolder(rlrepro.train(walk_config, tmp_path / "a", steps=20, overrides=budget).run)
    rlrepro.train(walk_config, folder.path, overrides=budget, resume=True)
    assert (folder.saved_row()["steps"], folder.extensions()) == (40, [])
    rlrepro.resume(folder.path, steps=70)
    assert folder.extensions() == [Extension(4, 40, 40, 70)]


def test_a_prefix_keeps_the_schedules_and_resumes_to_the_same_bits(tmp_path):
    changes = {"steps": 1024, "steps_per_iteration": 256, "noptepochs": 2}

    def train(name, **flags):
        return rlrepro.train("ppo/cartpole-quick", tmp_path / name, overrides=changes, **flags)

    assert train("prefix", steps=300).steps == 512
    rlrepro.resume(tmp_path / "prefix", steps=1024)
    assert record(RunFolder(tmp_path / "prefix")) == record(RunFolder(train("whole").run))


def test_another_runs_policy_is_noticed_and_never_lost(walk_config, finished, tmp_path):
    own = record(finished)
    other = RunFolder(rlrepro.train(walk_config, tmp_path / "other", seed=5).run)
    policies.read_own(finished, finished.last)
    shutil.copy(other.last, finished.last)
    with pytest.raises(rlrepro.InputError, match="not the weights that this run saved"):
        policies.read_own(finished, finished.last)
    rlrepro.resume(finished.path, steps=10)
    assert (record(finished), finished.experiment().iterations) == (own, 6)
    assert (finished.path / "last.foreign-1.h5").read_bytes() == other.last.read_bytes()


def test_an_edited_environment_is_noticed(walk_config, tmp_path, monkeypatch, caplog):
    source = tmp_path / "edited_pole.py"
    source.write_text("from gymnasium.envs.classic_control import CartPoleEnv\n")
    monkeypatch.syspath_prepend(tmp_path)
    run = rlrepro.train(walk_config, tmp_path / "run", env="edited_pole:CartPoleEnv").run
    rlrepro.resume(run, iterations=7)
    assert "has changed" not in caplog.text
    source.write_text(source.read_text() + "GRAVITY = 1\n")
    rlrepro.resume(run, iterations=8)
    assert "the code of edited_pole has changed" in caplog.text
    assert [move["iteration"] for move in RunFolder(run).manifest()["moves"]] == [7]


def test_python_takes_what_the_command_line_takes(walk_config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run = rlrepro.train(walk_config, "~/x", workers=2.0, iterations=2e0, seed=1e0)
    assert run.run == str(tmp_path / "x")
    assert rlrepro.resume("~/x", steps=3e1).iterations == 3
    for wrong in ({"workers": 1.5}, {"workers": 1e9}, {"steps": True}, {"iterations": 0}):
        with pytest.raises(rlrepro.InputError, match=f"{next(iter(wrong))} is .*whole number"):
            rlrepro.resume("~/x", **wrong)


def test_metrics_come_as_columns_of_one_length(finished):
    with finished.metrics_path.open("a") as rows:
        rows.write('{"iteration": 7, "steps": 70, "seconds": 1, "late": 1}\n{"iteration": 8, "st')
    columns = rlrepro.load_metrics(finished.path)
    assert " ".join(columns) == "iteration steps seconds score undefined weights_hash late"
    assert columns["steps"] == [10, 20, 30, 40, 50, 60, 70]
    assert columns["late"] == [None] * 6 + [1]
