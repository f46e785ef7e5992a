"""The published results agree with their files, and `make regression` earns them again."""

import re
import subprocess

import pytest

import rlrepro
from benchmarks.scoreboard import board, page
from rlrepro.results.verify import published_agents
from rlrepro.results.verify.protocols import protocol_for
from rlrepro.results.verify.published import row_for
from rlrepro.results.verify.verdict import centre, judge
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.folder import manifest
from support import ROOT, shared_file


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_the_pages_hold_what_the_result_files_say(path):
    assert page.regenerated(path) == path.read_text(), "run python -m benchmarks.scoreboard.page"


def test_the_results_page_leaves_no_table_out():
    found = re.findall(r"<!-- scoreboard: (\w+) -->", page.PAGES[0].read_text())
    assert set(found) == set(page.BLOCKS)


@pytest.mark.parametrize("path", sorted(board.RESULTS.iterdir()), ids=lambda path: path.stem)
def test_a_result_file_names_a_clean_commit_and_no_path(path):
    record = board.read(path.stem)
    assert re.fullmatch("[0-9a-f]{40}", record["commit"])
    assert all(record[key] for key in ("command", "hardware"))
    assert not re.search(r'["\s]/\w', path.read_text())


@pytest.mark.parametrize("rows", [board.RESULTS, board.CURVES], ids=lambda path: path.name)
def test_a_changed_source_marks_a_run_dirty_and_a_saved_row_does_not(rows, tmp_path, monkeypatch):
    source = tmp_path / "rlrepro" / "__init__.py"
    row = tmp_path / rows.relative_to(ROOT) / "row.json"
    for path in (source, row):
        path.parent.mkdir(parents=True)
        path.write_text("before")
    git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    monkeypatch.setattr(rlrepro, "__file__", str(source))

    row.write_text("after")
    assert manifest.commit() == head
    source.write_text("after")
    assert manifest.commit() == f"{head}-dirty"


@pytest.mark.parametrize("name", board.TRAININGS)
def test_a_row_has_every_seed_at_full_budget_and_the_rules_verdict(name):
    training, (result,) = board.TRAININGS[name], page.results_of(name)
    row = row_for(load_experiment(training.config, env=training.env))
    assert [run.seed for run in result.runs] == list(range(training.seeds))
    assert (result.published_score, result.changes) == (row.score, [])
    assert result.budget >= row.budget
    scores = [run.score for run in result.runs]
    judgement = judge(
        scores,
        published=row.score,
        published_count=protocol_for(row).runs,
        random_play=result.random_play,
    )
    assert (judgement.verdict, centre(scores, "mean")) == (result.verdict, result.score)


@pytest.mark.parametrize("path", sorted(board.CURVES.iterdir()), ids=lambda path: path.stem)
def test_a_papers_row_has_its_first_seeds_the_configs_settings_and_a_clean_commit(path):
    training = board.PAPERS[path.stem]
    result = page.paper_result(path)
    assert (result.name, result.compared_with, result.changes) == (training.config, "curve", [])
    assert [run.seed for run in result.runs] == list(range(len(result.runs)))
    assert all(re.fullmatch("[0-9a-f]{40}", run.platform["commit"]) for run in result.runs)
    assert not re.search(r'["\s]/\w', path.read_text())


def test_each_row_that_does_not_pass_was_run_beside_the_peer():
    short = {name for name in board.TRAININGS if page.results_of(name)[0].verdict != "pass"}
    assert all(board.read(board.peer_name(name)) for name in short)


@pytest.mark.regression
@pytest.mark.parametrize("name", board.TRAININGS)
def test_training_agrees_with_the_published_score(name, tmp_path):
    training = board.TRAININGS[name]
    (result,) = rlrepro.verify(
        training.config, env=training.env, seeds=training.seeds, out=tmp_path, progress=False
    ).results
    (recorded,) = page.results_of(name)
    if result.verdict != "pass" and recorded.verdict != "pass":
        # Short of the published score as docs/results.md says, but no shorter than it was.
        assert result.interval, result.reason
        assert result.score >= recorded.interval[0]
        pytest.xfail(result.reason)
    assert result.verdict == "pass", result.reason


@pytest.mark.regression
@pytest.mark.parametrize("name", published_agents.AGENTS)
def test_a_replay_agrees_with_the_published_score(name):
    shared_file("golden/agents/trained")
    assert rlrepro.verify(name, weights=shared_file("golden")).verdict == "pass"


@pytest.mark.regression
@pytest.mark.parametrize(
    ("flags", "verdict"),
    [({"overrides": {"learning_rate": 0}}, "fail"), ({"steps": 50_000}, "not-comparable")],
)
def test_a_spoilt_cartpole_does_not_pass(flags, verdict, tmp_path):
    assert rlrepro.verify("ppo/cartpole", out=tmp_path, progress=False, **flags).verdict == verdict
