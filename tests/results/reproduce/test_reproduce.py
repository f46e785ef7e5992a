import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from toys import RandomWalk, cartpole_policy

import rlrepro
from rlrepro.cli import main
from rlrepro.core.policy import save_policy
from rlrepro.errors import RunError
from rlrepro.runs import exactness
from rlrepro.runs.config import pins
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.folder import manifest
from rlrepro.runs.folder.layout import RunFolder
from support import DATA

STORED = DATA / "format-1" / "6550391"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def exact(walk_config):
    if reason := exactness.why_not_exact(load_experiment(walk_config), "cpu"):
        pytest.skip(reason)


@pytest.fixture
def run(walk_config):
    return RunFolder(rlrepro.train(walk_config, "run", overrides={"snapshot_every": 0}).run)


@pytest.fixture
def reproduce(capsys):
    def command(*arguments):
        capsys.readouterr()
        code = main.run(["reproduce", *map(str, arguments), "--workers", "1", "--json"])
        return code, json.loads(capsys.readouterr().out)

    return command


@pytest.fixture
def drift(monkeypatch):
    """From now on, this iteration moves a weight that is not the score a little."""

    def start(iteration):
        begun = []

        def before_step(walk):
            begun.append(walk.steps // 10 + 1)
            if begun[-1] == iteration:
                walk.theta = walk.theta + np.float32([0] * 9 + [1e-5])

        monkeypatch.setattr(RandomWalk, "before_step", staticmethod(before_step))
        return begun

    return start


def move_to_another_processor(monkeypatch):
    monkeypatch.setattr(manifest, "cpu_name", lambda: "Another")


def where(answer):
    return answer["first_difference"]["iteration"], answer["first_difference"]["quantity"]


def files(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_a_run_is_identical_and_is_left_as_it_was(run, reproduce):
    before = files(run.path)
    code, answer = reproduce(run.path)
    assert (code, answer["identical"], answer["first_difference"]) == (0, True, None)
    assert (answer["results"][0]["iterations"], files(run.path)) == (6, before)


def test_it_stops_at_the_first_difference(run, reproduce, drift):
    begun = drift(4)
    code, answer = reproduce(run.path, "--junit", "out.xml")
    assert (code, answer["identical"], where(answer)) == (1, False, (4, "weights_hash"))
    assert begun == [1, 2, 3, 4]
    assert "iteration 4" in ElementTree.parse("out.xml").find(".//failure").get("message")
    assert reproduce(run.path, "--iterations", 3, "--junit", "out.xml")[0] == 0
    assert not rlrepro.reproduce(run.path)


def test_an_edited_score_or_another_policy_is_noticed(run, reproduce):
    save_policy(cartpole_policy(), run.last)
    assert where(reproduce(run.path)[1]) == (6, "last.h5")
    rows = run.metrics()
    rows[1]["score"] = -100
    run.metrics_path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert where(reproduce(run.path)[1]) == (2, "score")


def test_a_failure_that_was_not_there_is_a_difference(run, reproduce, monkeypatch):
    def before_step(walk):
        if walk.steps == 20:
            raise RunError("it diverged")

    monkeypatch.setattr(RandomWalk, "before_step", staticmethod(before_step))
    code, answer = reproduce(run.path)
    assert (code, where(answer)) == (1, (3, "the outcome"))


def test_the_hash_of_a_generation_covers_its_offspring(run, reproduce, monkeypatch):
    def cloud(walk, own=RandomWalk.cloud):
        (made := own(walk)).behaviours[0] += 1
        return made

    monkeypatch.setattr(RandomWalk, "cloud", cloud)
    assert where(reproduce(run.path)[1]) == (1, "weights_hash")


def test_a_baseline_is_small_and_names_the_iteration(walk_config, reproduce, drift):
    rlrepro.verify(walk_config, seeds=3, iterations=300, save_baseline="saved.json", workers=1)
    shutil.rmtree("runs")
    [saved] = json.loads(Path("saved.json").read_text())["baselines"]
    assert len(saved["seeds"][0]["hashes"]) < 1200
    code, answer = reproduce("saved.json")
    assert (code, [result["iterations"] for result in answer["results"]]) == (0, [300] * 3)
    drift(77)
    assert where(reproduce("saved.json")[1]) == (77, "weights_hash")
    drift(300)
    assert where(reproduce("saved.json")[1]) == (300, "weights_hash")


def test_a_resume_that_moved_the_schedules_end_is_repeated(walk_config, reproduce, monkeypatch):
    def anneal(walk):
        walk.theta = walk.theta * np.float32(1 - walk.steps / walk.context.schedule_steps)

    monkeypatch.setattr(RandomWalk, "before_step", staticmethod(anneal))
    run = RunFolder(rlrepro.train(walk_config, "run", steps=30).run)
    rlrepro.resume("run", steps=50)
    rlrepro.resume("run", steps=70)
    rlrepro.verify("run", save_baseline="saved.json")
    assert reproduce("run", "saved.json")[0] == 0
    run.update_manifest(extensions=[])
    assert where(reproduce("run")[1]) == (2, "score")


@pytest.mark.regression
def test_an_agent_that_was_started_from_another_cut_short_and_extended():
    overrides = {"steps_per_iteration": 20, "learning_starts": 0, "batch_size": 4, "steps": 28}
    start = rlrepro.train("dqn/atari-zoo", "start", iterations=1, overrides=overrides, workers=1)
    overrides |= {"init_from": start.run, "exploration_fraction": 1}
    rlrepro.train("dqn/atari-zoo", "run", overrides=overrides, workers=1)
    rlrepro.resume("run", steps=52, workers=1)
    assert rlrepro.load_metrics("run")["steps"] == [20, 28, 40, 52]
    rlrepro.verify("run", save_baseline="saved.json")
    assert rlrepro.reproduce(["run", "saved.json"], workers=1)

    policy = rlrepro.load_policy("start")
    policy.set_trainable_flat(2 * policy.theta)
    save_policy(policy, Path("start/best.h5"))
    [result] = rlrepro.reproduce("run", workers=1).results
    assert result.changes == ["the file that init_from names holds other weights"]


def test_own_code_needs_trust_and_is_named_when_it_has_changed(
    walk_config, reproduce, refusal, drift, as_another_user, monkeypatch
):
    source = Path("own_pole.py")
    source.write_text("from gymnasium.envs.classic_control import CartPoleEnv\n")
    monkeypatch.syspath_prepend(Path.cwd())
    run = RunFolder(rlrepro.train(walk_config, "run", env="own_pole:CartPoleEnv", workers=1).run)
    assert run.manifest()["exact"] is False
    rlrepro.verify("run", save_baseline="saved.json")
    assert reproduce("run")[0] == 0

    as_another_user()
    source.write_text(source.read_text() + "GRAVITY = 1\n")
    drift(2)
    for target in ("run", "saved.json"):
        assert "--trust own_pole" in refusal("reproduce", target)
        code, answer = reproduce(target, "--trust", "own_pole")
        assert (code, answer["results"][0]["changes"]) == (1, ["the code of own_pole has changed"])
    move_to_another_processor(monkeypatch)
    code, answer = reproduce("run", "--trust", "own_pole")
    assert (code, where(answer)) == (3, (2, "weights_hash"))
    assert "own_pole:CartPoleEnv" in answer["results"][0]["why_not_promised"]


@pytest.mark.usefixtures("exact")
def test_an_exact_run_is_held_to_its_bits_on_another_processor(
    run, reproduce, drift, monkeypatch, caplog
):
    move_to_another_processor(monkeypatch)
    rlrepro.resume(run.path, iterations=7)
    assert "another platform" not in caplog.text
    assert run.manifest()["moves"] == [{"iteration": 6, "cpu": "Another"}]
    drift(2)
    code, answer = reproduce(run.path)
    assert (code, answer["results"][0]["changes"][0].endswith("is Another")) == (1, True)


@pytest.mark.usefixtures("exact")
def test_other_versions_end_the_promise(run, reproduce, drift, monkeypatch, caplog):
    own = pins.installed_version
    monkeypatch.setattr(pins, "installed_version", lambda x: "9.9" if x == "numpy" else own(x))
    assert reproduce(run.path)[0] == 0
    drift(2)
    code, answer = reproduce(run.path)
    assert (code, answer["results"][0]["changes"]) == (3, [f"numpy was {own('numpy')}, is 9.9"])
    rlrepro.resume(run.path, iterations=7)
    assert "another platform" in caplog.text
    assert "resumed after iteration 6" in run.manifest()["why_not_exact"]


@pytest.mark.usefixtures("exact")
@pytest.mark.parametrize(
    ("config", "changes", "words"),
    [
        ("ppo/lunarlander", {}, "Gymnasium plays LunarLander"),
        ("ppo/mujoco", {"env": "Hopper-v5"}, "Gymnasium plays Hopper-v5"),
        ("es/cartpole-quick", {"overrides": {"hidden": [256]}}, "NumPy and Gymnasium play"),
        ("ppo/pendulum", {"overrides": {"env.kwargs.g": 3}}, "Gymnasium plays Pendulum"),
        (
            "a3c/cartpole",
            {"overrides": {"worker_schedule": "free_running"}},
            "the seed does not decide",
        ),
    ],
)
def test_what_is_not_exact(config, changes, words):
    assert words in exactness.why_not_exact(load_experiment(config, **changes), "cpu")


@pytest.mark.usefixtures("exact")
def test_neither_is_a_gpu_nor_the_portable_backend(monkeypatch):
    experiment = load_experiment("ppo/atari")
    assert exactness.why_not_exact(experiment, "cpu") is None
    assert "GPU" in exactness.why_not_exact(experiment, "gpu")
    monkeypatch.setenv("RLREPRO_BACKEND", "portable")
    assert "portable" in exactness.why_not_exact(experiment, "cpu")


def test_what_an_earlier_release_stored_is_compared_by_what_it_holds(reproduce):
    # Random search on CartPole counts steps, which the last bits of its arithmetic leave alone.
    assert reproduce(STORED / "rs", "--iterations", 1)[0] == 0
    saved = json.loads((STORED / "baseline.json").read_text())
    del saved["baselines"][0]["seeds"][1:]
    saved["baselines"][0]["seeds"][0]["curves"]["score"]["scores"][1] = 1
    Path("saved.json").write_text(json.dumps(saved))
    code, answer = reproduce("saved.json")
    assert (code, where(answer)) == (3, (2, "the score in training"))
    assert "the arithmetic has changed since" in answer["results"][0]["why_not_promised"]


def test_fingerprints_are_recorded_and_checked(reproduce, refusal):
    assert reproduce("rs/cartpole-quick", "--record", "own.json") == (0, {"recorded": 1})
    code, answer = reproduce("all", "ppo/lunarlander", "--against", "own.json")
    assert (code, answer["results"][0]["overrides"]["population"]) == (3, 8)
    assert [result["verdict"] for result in answer["results"]] == ["identical", "not-promised"]
    assert "no fingerprint of es/maze" in refusal("reproduce", "es/maze", "--against", "own.json")

    saved = json.loads(Path("own.json").read_text())
    saved["fingerprints"]["rs/cartpole-quick"][2][2] = "00000000"
    Path("own.json").write_text(json.dumps(saved))
    code, answer = reproduce("all", "--against", "own.json")
    assert (code, where(answer)) == (1, (3, "weights_hash"))


@pytest.mark.slow
def test_several_processes_answer_in_the_order_of_the_targets():
    config = {"algorithm": "toys:RandomWalk", "env": "CartPole-v1", "iterations": 2}
    for seed in range(3):
        rlrepro.train(config, f"runs/{seed}", seed=seed)
    answer = rlrepro.reproduce("runs", workers=2)
    assert answer
    assert [result.target for result in answer.results] == ["runs/0", "runs/1", "runs/2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ppo/cartpol"], "did you mean 'ppo/cartpole'"),
        (["walk.toml"], "nothing to compare with"),
        (["."], "nothing to compare with"),
        (["--iterations", "0"], "--iterations"),
        (["ppo/lunarlander", "--record", "new.json"], "can have no fingerprint"),
        (["ppo/cartpole", "--record", "other.json"], "rlrepro did not write it"),
        (["ppo/cartpole", "--against", "other.json"], "not a file of fingerprints"),
    ],
)
def test_bad_input_is_refused(walk_config, refusal, arguments, words):
    Path("other.json").write_text('{"mine": 1}')
    assert words in refusal("reproduce", *arguments)
