import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from toys import RandomWalk

import rlrepro
from rlrepro.cli import main
from rlrepro.errors import RunError
from rlrepro.files import write_failure
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.runner import Resources
from rlrepro.runs.sweep import search
from rlrepro.runs.sweep.search import sweep
from rlrepro.runs.sweep.search_space import Choices, Span, search_space, with_settings
from support import ROOT

pytest.importorskip("optuna")

ALONE = Resources(workers=1)
STRIDES = {"stride": "0.01..10:log", "offspring": "2..9"}


@pytest.fixture
def scored_by_stride(monkeypatch):
    """Trains as usual, but the score peaks at a stride of 1, and no episode is played."""

    def score(policy, episodes):
        return SimpleNamespace(mean=-abs(strides[-1] - 1))

    strides, usual = [], RandomWalk.policy

    def policy(walk):
        strides.append(walk.settings.stride)
        return usual(walk)

    monkeypatch.setattr(RandomWalk, "policy", policy)
    monkeypatch.setattr(search.evaluation, "score", score)


def before_each_step(monkeypatch, function):
    monkeypatch.setattr(RandomWalk, "before_step", staticmethod(function))


@pytest.mark.slow
def test_a_diverged_trial_is_recorded_as_failed_and_the_study_goes_on(tmp_path, capsys):
    """With a real agent, on the example's environment."""
    command = ["sweep", "thermostat.toml", "--out", tmp_path, "--trials", 3, "--workers", 1]
    command += ["--over", "critic_l2_reg=[0, 1e38]"]
    command += ["--steps", 300, "--set", "steps_per_iteration=100", "--set", "batch_size=16"]
    command += ["--episodes", 2, "--json"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT / "examples")
        patch.syspath_prepend(ROOT / "examples")
        assert main.run([str(part) for part in command]) == 0
        study = json.loads(capsys.readouterr().out)
        best = rlrepro.evaluate(
            tmp_path / f"trial-{study['best']['number']:04d}/last.h5", episodes=2
        )
    assert study["best"]["score"] == best.mean
    outcomes = {(t["settings"]["critic_l2_reg"], t["state"]) for t in study["trials"]}
    assert outcomes == {(0, "complete"), (1e38, "failed")}
    assert all("diverged" in t["error"] for t in study["trials"] if t["state"] == "failed")
    assert json.loads((tmp_path / "sweep.json").read_text())["trials"] == study["trials"]


def test_an_interrupted_or_extended_sweep_ends_as_the_unbroken_one(
    walk_config, tmp_path, monkeypatch, scored_by_stride
):
    def search(name, trials):
        options = {"ranges": STRIDES, "trials": trials, "resources": ALONE, "iterations": 2}
        return sweep(walk_config, tmp_path / name, **options).trials

    steps = []

    def interrupt_once(walk):
        steps.append(walk.steps)
        if len(steps) == 20:
            raise KeyboardInterrupt

    unbroken = search("unbroken", 13)
    before_each_step(monkeypatch, interrupt_once)
    assert search("broken", 6) == unbroken[:6]
    with pytest.raises(KeyboardInterrupt):
        search("broken", 13)
    assert search("broken", 13) == unbroken
    assert len(steps) == 13 * 2 + 1, "only the broken step is played twice"
    assert len({trial.settings["stride"] for trial in unbroken}) == 13


def test_the_search_closes_in_and_shuns_what_failed(walk_config, tmp_path, monkeypatch):
    def score(experiment, job, resources):
        if experiment.settings.stride > 5:
            raise RunError("diverged")
        return -abs(experiment.settings.stride - 1)

    monkeypatch.setattr(search, "_score", score)
    study = sweep(
        walk_config, tmp_path / "out", ranges={"stride": "0..10"}, trials=40, resources=ALONE
    )
    late = study.trials[20:]
    assert sum(trial.state == "failed" for trial in late) <= 5, "chance would fail 10 of 20"
    assert abs(study.best.settings["stride"] - 1) < 0.2


def test_the_number_of_workers_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("RLREPRO_BACKEND", "portable")  # on the host, that loads no TensorFlow

    def search(workers):
        return sweep(
            "ga/cartpole-quick",
            tmp_path / str(workers),
            env="LunarLander-v3",
            overrides={"population": 12, "validation_episodes": 1, "test_episodes": 1},
            iterations=2,
            trials=2,
            episodes=2,
            resources=Resources(workers),
        ).trials

    trials = search(1)
    assert [list(trial.settings) for trial in trials] == [["mutation_power"]] * 2
    assert search(2) == trials


def test_clashing_settings_fail_their_trial_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_score", lambda *arguments: 1.0)
    ranges = {"nminibatches": "[2, 3]"}
    study = sweep("ppo/cartpole-quick", tmp_path, ranges=ranges, trials=6, resources=ALONE)
    errors = {trial.settings["nminibatches"]: trial.error for trial in study.trials}
    assert errors[2] is None
    assert "nminibatches is 3, which does not divide 256" in errors[3]


def test_a_full_disk_stops_the_sweep_and_blames_no_trial(walk_config, tmp_path, monkeypatch):
    def fill_the_disk(walk):
        error = OSError(28, "No space left on device")
        raise write_failure(tmp_path, error) from error

    before_each_step(monkeypatch, fill_the_disk)
    with pytest.raises(RunError, match="No space left"):
        sweep(walk_config, tmp_path / "out", ranges=STRIDES, resources=ALONE)
    saved = json.loads((tmp_path / "out/sweep.json").read_text())["trials"]
    assert {trial["state"] for trial in saved} == {"waiting"}


def test_running_out_of_memory_blames_no_trial(walk_config, tmp_path, monkeypatch):
    def fill_the_memory(walk):
        raise MemoryError

    before_each_step(monkeypatch, fill_the_memory)
    with pytest.raises(MemoryError):
        sweep(walk_config, tmp_path / "out", ranges=STRIDES, resources=ALONE)
    saved = json.loads((tmp_path / "out/sweep.json").read_text())["trials"]
    assert {trial["state"] for trial in saved} == {"waiting"}


def test_a_sweep_with_no_good_trial_exits_with_1(walk_config, tmp_path, monkeypatch, capsys):
    def diverge(walk):
        raise RunError("it diverged")

    before_each_step(monkeypatch, diverge)
    flags = ["--out", str(tmp_path / "out"), "--over", "stride=1..2", "--workers", "1"]
    assert main.run(["sweep", str(walk_config), "--trials", "2", *flags]) == 1
    assert "every trial failed" in capsys.readouterr().err


def test_the_summary_gives_the_flags_of_the_best(walk_config, tmp_path, scored_by_stride, capsys):
    flags = ["--out", str(tmp_path / "out"), "--over", "stride=[3, 1.5]", "--workers", "1"]
    assert main.run(["sweep", str(walk_config), "--trials", "4", *flags]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split() == ["trial", "score", "stride"]
    assert lines[1].split()[1:] == ["-0.5", "1.5"]
    assert lines[-1].strip() == "--set stride=1.5"


def test_a_range_takes_the_type_of_its_setting():
    base = load_experiment("ddpg/pendulum")
    ranges = {"gamma": "0..1", "settings.buffer_size": "1e3..1e5:log", "layers": "[[8], [8, 8]]"}
    space = search_space(base, ranges, {})
    assert space == {
        "buffer_size": Span(1_000, 100_000, log=True),
        "gamma": Span(0, 1, log=False),
        "layers": Choices([[8], [8, 8]]),
    }
    assert [type(space[key].low) for key in ("buffer_size", "gamma")] == [int, float]
    assert with_settings(base, {"layers": [8]}).settings.layers == (8,)


@pytest.mark.parametrize(
    ("config", "fixed", "keys"),
    [
        ("ppo/cartpole-quick", {}, ["ent_coef", "gamma", "learning_rate"]),
        ("ddpg/pendulum", {"gamma": 0.9}, ["actor_lr", "critic_lr"]),
        ("es/cartpole-quick", {}, ["mutation_power", "optimizer.learning_rate"]),
    ],
)
def test_the_default_ranges_are_those_that_the_algorithm_has_free(config, fixed, keys):
    assert list(search_space(load_experiment(config), {}, fixed)) == keys


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--over", "learnig_rate=0..1"], "--over learnig_rate: ppo has no such setting; did you"),
        (["--over", "seed=0..9"], "only the algorithm's [settings]"),
        (["--over", "gamma"], "KEY=RANGE"),
        (["--over", "gamma=0.9"], "write LOW..HIGH"),
        (["--over", "gamma=[]"], "write LOW..HIGH"),
        (["--over", "gamma=1..0"], "the lower first"),
        (["--over", "gamma=0..inf"], "finite"),
        (["--over", "gamma=0..1:log"], "must start above 0"),
        (["--over", "gamma=0.5..2"], "--over gamma = 2.0: give a value less"),
        (["--over", "n_steps=16..181.99"], "--over n_steps = 181.99: give a whole number"),
        (["--over", 'act_fun=["relu", "tan"]'], "did you mean 'tanh'"),
        (["--over", "gamma=0..1", "--set", "gamma=0.9"], "keep one"),
    ],
)
def test_a_bad_range_is_refused_before_anything_is_written(refusal, tmp_path, flags, words):
    assert words in refusal("sweep", "ppo/cartpole-quick", "--out", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


def test_another_sweeps_folder_is_refused(walk_config, tmp_path, scored_by_stride, refusal):
    out = tmp_path / "out"
    sweep(walk_config, out, ranges={"stride": "1..2"}, trials=1, resources=ALONE)
    line = refusal("sweep", walk_config, "--out", out, "--over", "stride=1..3")
    assert "ranges.stride.high = 2.0, not 3.0" in line
    line = refusal("sweep", walk_config, "--out", out / "trial-0000", "--over", "stride=1..2")
    assert "neither a sweep nor an empty folder" in line


def test_without_optuna_it_names_the_extra(tmp_path):
    script = "import sys; sys.modules['optuna'] = None; from rlrepro.cli.main import main; main()"
    command = [sys.executable, "-c", script, "sweep", "ppo/cartpole-quick", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "pip install 'optuna>=" in done.stderr) == (2, True)
