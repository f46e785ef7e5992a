import json
import shutil
from xml.etree import ElementTree

import pytest
from scripted import Scripted

import rlrepro
from rlrepro.cli import main
from rlrepro.runs.folder.layout import RunFolder


def test_an_equal_run_passes_with_all_that_a_reader_needs(config, verify):
    code, (result,) = verify(config)
    assert (code, result["verdict"]) == (0, "pass")
    assert [(run["seed"], run["score"]) for run in result["runs"]] == [(0, 480), (1, 481), (2, 482)]
    assert (result["score"], result["budget"]) == (481, 500_000)
    assert (result["published_score"], result["published_budget"]) == (490.04, 500_000)
    assert "CleanRL" in result["source"]
    assert result["interval"][0] < 481 < result["interval"][1]


def test_the_text_gives_source_budgets_scores_and_interval(config, capsys):
    assert main.run(["verify", str(config), "--workers", "1"]) == 0
    text = capsys.readouterr().out
    assert text.startswith("PASS scripted on CartPole-v1")
    for part in ("481.0 after 500k steps", "490.0 after 500k steps", "CleanRL", "(90%)"):
        assert part in text


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--set", "level=200"], 1, "whole interval is below"),
        (["--set", "level=415"], 3, "inconclusive"),
        (["--steps", "100000"], 3, "a short run: 100k steps against the source's 500k"),
        (["--steps", "1e6"], 3, "a long run"),
        (["--env", "CartPole-v0"], 3, "another environment"),
        (["--set", "env.max_episode_steps=900"], 3, "episodes end after 900 steps, not 500"),
        (["--set", "broken_seed=1"], 1, "seed 1 broke down: it diverged"),
    ],
)
def test_each_other_verdict_says_why(config, verify, flags, code, words):
    exit_code, (result,) = verify(config, *flags)
    assert (exit_code, result["verdict"]) == (code, {1: "fail", 3: "not-comparable"}[code])
    assert words in result["reason"]


def test_a_broken_seed_does_not_stop_the_others(config, verify):
    _, (result,) = verify(config, "--set", "broken_seed=1")
    assert [run["seed"] for run in result["runs"]] == [0, 2]


def test_a_short_budget_is_announced_before_the_training(config, verify):
    verify(config, "--steps", "100000")
    assert verify.notices.startswith("note: scripted will not be comparable (a short run")


def test_an_interrupted_check_goes_on_where_it_stopped(config, verify, monkeypatch):
    monkeypatch.setattr("rlrepro.runs.runner.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("rlrepro.runs.runner.WORK_PER_CHECKPOINT", 0)
    taken, stops = [], {(1, 200_000)}

    def before_step(algorithm):
        if (place := (algorithm.seed, algorithm.steps)) in stops:
            stops.clear()
            raise KeyboardInterrupt
        taken.append(place)

    monkeypatch.setattr(Scripted, "before_step", staticmethod(before_step))
    assert main.run(["verify", str(config), "--workers", "1"]) == 130
    code, (result,) = verify(config)
    assert (code, result["score"]) == (0, 481)
    assert taken == [(seed, 100_000 * step) for seed in range(3) for step in range(5)]

    _, (result,) = verify(config, "--seeds", 4)
    assert (result["score"], len(taken)) == (481.5, 20)
    assert "3 of 4 runs" in verify.notices


def test_other_settings_never_resume_these_runs(config, verify):
    assert verify(config)[0] == 0
    assert verify(config, "--set", "level=100")[0] == 1
    assert verify(config)[0] == 0


def test_a_config_named_twice_is_trained_once(config, verify):
    assert len(verify(config, config.name)[1]) == 1


def test_run_folders_are_judged_together_and_a_copy_counts_once(config, verify, tmp_path):
    for seed in (5, 7):
        rlrepro.train(config, f"mine/{seed}", seed=seed, progress=False)
    shutil.copytree("mine/7", "mine/copy")
    code, (result,) = verify("mine", "mine/5")
    assert (code, [run["score"] for run in result["runs"]]) == (0, [485, 487])


def test_an_unfinished_seed_makes_its_group_not_comparable(config, verify):
    rlrepro.train(config, "mine/0", progress=False)
    rlrepro.train(config, "mine/1", seed=1, progress=False)
    max(RunFolder("mine/1").checkpoints().values()).unlink()  # as if killed before its last save
    code, (result,) = verify("mine")
    assert (code, result["reason"][:11]) == (3, "a short run")


def test_other_versions_are_named_and_strict_pins_refuses_them(config, verify, refusal):
    config.write_text(config.read_text() + '[pins]\nnumpy = "1.0"\n')
    assert "numpy" in refusal("verify", config, "--strict-pins", "--workers", 1)
    code, (result,) = verify(config, "--out", "mine")
    assert code == 0
    assert any("not the pinned 1.0" in note for note in result["notes"])
    assert "not the pinned 1.0" in refusal("verify", "mine", "--strict-pins")
    assert "1.0" in refusal("verify", config, "--out", "mine", "--strict-pins", "--workers", 1)


def test_junit_has_a_case_for_each_verdict(config, verify, tmp_path):
    rlrepro.train(config, "bad", overrides={"level": 30}, progress=False)
    rlrepro.train(config, "short", overrides={"level": 1}, steps=100_000, progress=False)
    odd = config.rename(tmp_path / "a<&\x01>.toml")
    code, _ = verify("bad", "short", odd, "--junit", "ci/verify.xml")
    suite = ElementTree.parse("ci/verify.xml").find("testsuite")
    assert code == 1
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["failure", "skipped", "system-out"]
    assert suite[2].get("name") == "a<&?>"


def test_the_python_function_mirrors_the_command(config):
    verification = rlrepro.verify(config, seeds=1, seed=4, workers=1, progress=False)
    assert (verification.verdict, verification.results[0].score) == ("pass", 484)


def test_a_snapshot_alone_is_scored_but_not_judged(config, verify):
    rlrepro.train(config, "mine", progress=False)
    code, (result,) = verify("mine/last.h5")
    assert (code, result["score"]) == (3, 500)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ppo/cartpol"], "did you mean"),
        (["replay/ppo-cartpol"], "replay/ppo-cartpole"),
        (["absent.h5"], "no such file"),
        (["."], "no run folder"),
        ([".", "--steps", "5"], "--steps applies to configs"),
        (["replay", "--weights", "absent"], "no such folder"),
        (["scripted.toml", "--junit", "out.txt"], ".xml"),
        (["scripted.toml", "--seeds", "0"], "--seeds"),
        (["scripted.toml", "--set", "published.source=cleanlr"], "cleanrl"),
        (["scripted.toml", "--set", "published.algorithm=SAC"], "has no scores"),
        (["scripted.toml", "--set", "steps=none"], "no budget"),
        (["scripted.toml", "--out", "scripted.toml"], "scripted.toml"),
    ],
)
def test_bad_input_is_refused_before_any_training(config, refusal, arguments, words):
    assert words in refusal("verify", *arguments, "--workers", 1)
    assert not (config.parent / "runs").exists()


def test_json_is_strict(config, capsys):
    main.run(["verify", str(config), "--workers", "1", "--steps", "100000", "--json"])
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["verdict"]
