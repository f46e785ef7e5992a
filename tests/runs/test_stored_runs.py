"""What users stored with an earlier release still opens, whole."""

import json
import shutil

import numpy as np
import pytest

import rlrepro
from rlrepro.agents.collect import noise
from rlrepro.agents.networks import distributions
from rlrepro.core.network import actions
from rlrepro.core.players import compiled
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.folder.layout import RunFolder
from support import DATA

STORED = DATA / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
LAST = STORED / "6550391"
LAST_EXPECTED = json.loads((LAST / "expected.json").read_text())
CODE = "stored_envs", "gymnasium.wrappers"  # what those runs name


@pytest.fixture
def draws_of_that_release(monkeypatch):
    """It drew its noise in float32. Given the same noise, a run must go on as it did then."""

    def gumbel(self, rng, shape):
        return -np.log(rng.standard_exponential((*shape, self.width), np.float32))

    monkeypatch.setattr(distributions.Categorical, "draw", gumbel)
    for module in (actions, compiled, distributions, noise):
        monkeypatch.setattr(module, "normals", lambda rng, shape: rng.standard_normal(shape, "f4"))


@pytest.mark.usefixtures("draws_of_that_release")
@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_run_evaluates_and_resumes(name, tmp_path):
    folder = RunFolder(shutil.copytree(STORED / name, tmp_path / name))
    expected, rows = EXPECTED[name], folder.metrics()
    outputs = rlrepro.load_policy(folder.path).outputs([expected["observation"]])
    np.testing.assert_allclose(outputs[0], expected["outputs"], rtol=1e-4, atol=1e-7)
    played = rlrepro.evaluate(folder.path, episodes=1, max_steps=5)
    assert played.returns == pytest.approx(expected["five_steps"], rel=1e-3)
    if folder.clouds():
        assert rlrepro.evaluate(folder.path, generation=2, offspring=1).lengths[0] > 0

    resumed = rlrepro.resume(folder.path, iterations=3)
    assert folder.metrics()[:2] == rows
    assert resumed.steps == pytest.approx(expected["steps_after_a_third_iteration"], rel=0.2)
    assert list(folder.checkpoints()) == [2, 3]


@pytest.fixture
def last_of_its_format(tmp_path, monkeypatch):
    """As the working folder, which is where the runs' own environments are looked for."""
    monkeypatch.chdir(shutil.copytree(LAST, tmp_path / "stored"))


@pytest.mark.usefixtures("last_of_its_format", "draws_of_that_release")
@pytest.mark.parametrize("name", LAST_EXPECTED)
def test_a_stored_run_keeps_its_meaning_where_a_default_has_changed(name):
    expected = LAST_EXPECTED[name]
    played = rlrepro.evaluate(name, episodes=2, max_steps=10, sample=False, trust=CODE)
    assert played.returns == pytest.approx(expected["ten_steps"], rel=1e-3)

    resumed = rlrepro.resume(name, iterations=3, workers=1, trust=CODE)
    theta = rlrepro.load_policy(f"{name}/last.h5", trust=CODE).get_trainable_flat()
    third = expected["third_iteration"]
    assert resumed.steps == third["steps"]
    assert resumed.score == pytest.approx(third["score"], rel=1e-3)
    assert theta[-8:] == pytest.approx(third["last_weights"], rel=1e-3, abs=1e-6)


@pytest.mark.usefixtures("last_of_its_format")
def test_a_requeued_job_goes_on_with_a_stored_run_of_a_shipped_task():
    overrides = {"layers": [8, 8], "batch_size": 8, "nb_train_steps": 4, "steps_per_iteration": 200}
    overrides["snapshot_every"] = 0
    again = rlrepro.train(
        "ddpg/pendulum", "ddpg-pendulum", iterations=2, overrides=overrides, resume=True
    )
    assert again.steps == 400


@pytest.mark.usefixtures("last_of_its_format")
def test_a_stored_sweep_is_extended(answer):
    settings = "population=6", "validation_candidates=2", "snapshot_every=0"
    swept = answer(
        *("sweep", "rs/cartpole-quick", "--out", "sweep", "--iterations", 1, "--workers", 1),
        *(word for setting in settings for word in ("--set", setting)),
        *("--trials", 2, "--batch", 1, "--episodes", 2, "--over", "validation_episodes=1..3"),
    )
    assert [trial["state"] for trial in swept["trials"]] == ["complete", "complete"]
    assert swept["trials"][0]["score"] == 54


@pytest.mark.usefixtures("last_of_its_format")
def test_a_stored_baseline_has_all_its_seeds():
    [result] = rlrepro.report("baseline.json", "baseline.md")
    assert len(result.runs) == 3


@pytest.mark.usefixtures("last_of_its_format")
@pytest.mark.parametrize(
    ("file", "name"), [("shown-rs.toml", "rs/cartpole-quick"), ("shown-ddpg.toml", "ddpg/pendulum")]
)
def test_a_config_that_show_printed_is_still_the_shipped_one(file, name):
    assert load_experiment(file).identity() == load_experiment(name).identity()
