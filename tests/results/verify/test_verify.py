import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import gymnasium
import pytest
from scripted import Scripted
from toys import cartpole_policy

import rlrepro
from rlrepro.cli import main
from rlrepro.core.policy import save_policy
from rlrepro.files import write_failure
from rlrepro.results.verify import playing, training
from rlrepro.results.verify.sources import task_of
from rlrepro.runs.folder.layout import RunFolder


def test_an_equal_run_passes_with_all_that_a_reader_needs(config, verify):
    code, (result,) = verify(config)
    assert (code, result["verdict"]) == (0, "pass")
    assert [(run["seed"], run["score"]) for run in result["runs"]] == [(0, 480), (1, 481), (2, 482)]
    assert (result["score"], result["budget"]) == (481, 500_000)
    assert (result["published_score"], result["published_budget"]) == (490.04, 500_000)
    assert "CleanRL" in result["source"]
    assert result["compared_with"] == "final"
    assert result["interval"][0] < 481 < result["interval"][1]


def test_the_text_gives_source_budgets_scores_and_interval(config, capsys):
    assert main.run(["verify", str(config), "--workers", "1"]) == 0
    text = capsys.readouterr().out
    assert text.startswith("PASS scripted on CartPole-v1")
    for part in ("481.0 after 500k steps", "490.0 for PPO after 500k steps", "CleanRL"):
        assert part in text
    # 481 is 98.1% of the way from 22.7 to 490.04. t(0.99, 4) · √(2 · 0.1² / 4 / 3) is 15.3%.
    assert text.splitlines()[0].endswith("a loss of more than 18% is ruled out")
    assert text.splitlines()[1].split() == [
        *("end", "................|===o===......."),
        *["98%,", "between", "82%", "and", "114%;", "pass", "mark", "80%"],
    ]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--set", "level=200"], 1, "the end reaches at most 47%, and the pass mark is 80%"),
        (["--steps", "100000"], 3, "a short run: 100k steps against the source's 500k"),
        (["--steps", "1e6"], 3, "a long run"),
        (["--set", "stride=5e6"], 3, "a long run: 5M steps"),
        (["--env", "CartPole-v0"], 3, "another environment"),
        (["--set", "env.max_episode_steps=900"], 3, "episodes end after 900 steps, not 500"),
        (["--set", "broken_seed=1"], 1, "seed 1 broke down: it diverged"),
    ],
)
def test_each_other_verdict_says_why(config, verify, flags, code, words):
    exit_code, (result,) = verify(config, *flags)
    assert (exit_code, result["verdict"]) == (code, {1: "fail", 3: "not-comparable"}[code])
    assert words in result["reason"]


def test_seeds_are_added_until_the_verdict_is_settled(config, verify):
    code, (result,) = verify(config, "--set", "level=440")
    assert (code, len(result["runs"])) == (0, 5)
    assert "not settled after 3 seeds" in verify.notices
    assert "(--max-seeds), which would take" in verify.notices
    assert verify("runs")[1] == [result]


@pytest.mark.parametrize("flags", [["--seeds", 1], ["--seeds", 3], ["--max-seeds", 4]])
def test_too_few_seeds_are_inconclusive_and_say_how_many_would_do(config, verify, flags):
    code, (result,) = verify(config, "--set", "level=440", *flags, "--junit", "a.xml")
    assert (code, result["verdict"], len(result["runs"])) == (3, "inconclusive", flags[1])
    assert f"about {result['seeds_needed']} seeds would settle it" in result["reason"]
    assert verify(config, "--set", "level=440", "--seeds", result["seeds_needed"])[0] == 0
    assert ElementTree.parse("a.xml").find("testsuite").get("failures") == "1"


def test_a_fail_of_three_seeds_is_confirmed_with_five(config, verify):
    code, (result,) = verify(config, "--set", "level=100")
    assert (code, len(result["runs"])) == (1, 5)


def test_a_longer_budget_goes_on_and_a_shorter_one_is_read_from_the_same_runs(
    config, verify, monkeypatch
):
    taken = []
    monkeypatch.setattr(Scripted, "before_step", staticmethod(lambda run: taken.append(run.steps)))
    _, (short,) = verify(config, "--steps", 200_000, "--seeds", 1)
    assert verify(config, "--steps", 400_000, "--seeds", 1)[1][0]["budget"] == 400_000
    _, (again,) = verify(config, "--steps", 200_000, "--seeds", 1)
    assert taken == [0, 100_000, 200_000, 300_000]
    assert (again["budget"], again["score"]) == (short["budget"], short["score"])


def test_linked_run_folders_are_followed_even_in_a_circle(config, verify):
    verify(config, "--out", "store")
    Path("linked").mkdir()
    for run in Path("store").glob("*/seed-*"):
        Path("linked", run.name).symlink_to(run.absolute())
    Path("linked/again").symlink_to(Path("linked").absolute())
    assert verify("linked") == verify("store")


def test_junit_tells_namesakes_apart_and_replaces_only_its_own(config, verify, refusal):
    for level in (470, 480):
        verify(config, "--set", f"level={level}", "--junit", "a.xml")
    verify("runs", "--junit", "a.xml")
    names = {case.get("name") for case in ElementTree.parse("a.xml").iter("testcase")}
    assert names == {"scripted level=470.0", "scripted level=480.0"}
    Path("pom.xml").write_text('<project name="rlrepro verify"/>')
    assert "did not write it" in refusal("verify", "runs", "--junit", "pom.xml")


def test_a_broken_seed_does_not_stop_the_others(config, verify):
    _, (result,) = verify(config, "--set", "broken_seed=1")
    assert ([run["seed"] for run in result["runs"]], result["broken_seeds"]) == ([0, 2], [1])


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
    for seed in (5, 6, 7):
        rlrepro.train(config, f"mine/{seed}", seed=seed, progress=False)
    shutil.copytree("mine/7", "mine/copy")
    code, (result,) = verify("mine", "mine/5")
    assert (code, [run["score"] for run in result["runs"]]) == (0, [485, 486, 487])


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
    for seed in (1, 2):
        rlrepro.train(config, f"more/{seed}", seed=seed, overrides={"level": 30}, progress=False)
    rlrepro.train(config, "short", overrides={"level": 1}, steps=100_000, progress=False)
    odd = config.rename(tmp_path / "a<&\x01>.toml")
    code, _ = verify("bad", "more", "short", odd, "--junit", "ci/verify.xml")
    suite = ElementTree.parse("ci/verify.xml").find("testsuite")
    assert code == 1
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["failure", "skipped", "system-out"]
    assert suite[2].get("name") == "a<&?>"


def test_the_python_function_mirrors_the_command(config):
    verification = rlrepro.verify(config, seed=4, workers=1, progress=False)
    assert (verification.verdict, verification.results[0].score) == ("pass", 485)


def test_an_assertion_holds_only_for_a_pass_and_shows_both_scores(config):
    def check(**flags):
        return rlrepro.verify(config, workers=1, progress=False, **flags)

    assert check()
    assert not check(steps=100_000)
    with pytest.raises(AssertionError, match=r"fail: ours 102.0, published 490.0; scripted"):
        assert check(overrides={"level": 100})


def test_a_breakdown_fails_the_folder_as_it_failed_the_training(config, verify):
    _, (trained,) = verify(config, "--set", "broken_seed=1", "--out", "mine")
    assert verify("mine") == (1, [trained])


def test_a_full_disk_is_an_error_and_no_verdict(config, monkeypatch, capsys):
    def fill_the_disk(algorithm):
        raise write_failure(config.parent, OSError(errno.ENOSPC, "No space left on device"))

    monkeypatch.setattr(Scripted, "before_step", staticmethod(fill_the_disk))
    assert main.run(["verify", str(config), "--workers", "1", "--junit", "verify.xml"]) == 1
    output, error = capsys.readouterr()
    assert (output, "No space left" in error) == ("", True)
    suite = ElementTree.parse("verify.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["1", "0", "1"]
    assert "No space left" in suite.find("testcase/error").get("message")


def test_another_class_under_a_published_id_is_not_comparable(config, verify, monkeypatch, request):
    request.addfinalizer(task_of.cache_clear)  # or later tests would meet this class too
    spec = replace(gymnasium.spec("LunarLander-v3"), entry_point="scripted:Generous")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    code, (result,) = verify(config, "--env", spec.id, "--set", "published.source=zoo")
    assert (code, result["reason"][:19]) == (3, "another environment")


def test_the_first_line_names_the_published_algorithm(config, capsys):
    main.run(["verify", str(config), "--workers", "1"])
    assert "against PPO's published score" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize("name", ["last.h5", "best.h5"])
def test_another_runs_weights_are_noticed(config, verify, name):
    rlrepro.train(config, "mine", progress=False)
    save_policy(cartpole_policy(2 * cartpole_policy().theta), Path("mine", name))
    code, (result,) = verify("mine")
    assert code == 3
    assert f"{name}: these are not the weights that this run saved" in result["reason"]


def test_an_extended_run_is_named_and_its_seed_counts_once(config, verify):
    rlrepro.train(config, "mine/extended", overrides={"steps": 200_000}, progress=False)
    rlrepro.resume("mine/extended", steps=500_000, progress=False)
    assert "extended at 200,000 steps" in " ".join(verify("mine")[1][0]["notes"])
    rlrepro.train("mine/extended/config.json", "mine/fresh", progress=False)
    _, (result,) = verify("mine")
    assert len(result["runs"]) == 1
    assert "seed 0 has 2 runs and counts once, as mine/fresh" in result["notes"]


@pytest.mark.parametrize("change", [(training, "code_of"), (training.pins, "installed")])
def test_runs_of_other_code_or_libraries_are_not_reused(config, verify, monkeypatch, change):
    verify(config)
    monkeypatch.setattr(*change, lambda _: {"gymnasium": "new"})
    verify(config)
    assert "has changed since" in verify.notices
    assert "are reused" not in verify.notices
    assert len(list(Path("runs/verify").glob("*/seed-0"))) == 2


def test_a_seed_without_an_iteration_is_named(config, verify):
    rlrepro.train(config, "mine/0", progress=False)
    empty = RunFolder("mine/1")
    empty.path.mkdir()
    empty.write_experiment(RunFolder("mine/0").experiment().model_copy(update={"seed": 1}))
    code, (result,) = verify("mine")
    assert (code, result["reason"][:30]) == (3, "seed 1: no iteration has ended")


def test_a_policy_is_played_once_and_only_for_a_final_verdict(config, verify, monkeypatch):
    played = []
    monkeypatch.setattr(playing, "play", lambda *arguments: played.append(arguments) or [499.0])
    flags = ["--set", "published.source=zoo", "--set", "published.algorithm=A2C", "--seeds", 1]
    assert verify(config, *flags, "--steps", 100_000, "--out", "short")[0] == 3
    assert not played
    _, (result,) = verify(config, *flags, "--out", "whole")
    assert (result["score"], verify("whole")[1], len(played)) == (499, [result], 1)
    monkeypatch.setattr(playing, "code_of", lambda experiment: {"rlrepro": "edited"})
    verify("whole")
    assert len(played) == 2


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
        (["replay", "--steps", "5"], "--steps applies to configs"),
        (["replay", "--weights", "absent"], "no such folder"),
        (["scripted.toml", "--junit", "out.txt"], ".xml"),
        (["scripted.toml", "--margin", "15"], "such as 0.1"),
        (["scripted.toml", "--against", "absent"], "no such file"),
        (["scripted.toml", "--as", "ppo/atari"], "--as applies to other programs' logs"),
        (["scripted.toml", "--save-baseline", "out.txt"], ".json"),
        (["replay", "--save-baseline", "out.json"], "a snapshot lacks"),
        (["scripted.toml", "--seeds", "0"], "--seeds"),
        (["scripted.toml", "--max-seeds", "2"], "max-seeds"),
        (["scripted.toml", "--seeds", "3", "--max-seeds", "5"], "drop --max-seeds"),
        (["scripted.toml", "--step-column", "t"], "--step-column applies to other programs' logs"),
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
