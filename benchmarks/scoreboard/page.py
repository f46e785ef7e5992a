"""Rewrites the tables and pictures of docs/results.md, and the README's rows, from the results."""

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from benchmarks.harness import ROOT
from benchmarks.scoreboard import board
from rlrepro.results.report import curves
from rlrepro.results.report.page import published_beside
from rlrepro.results.verify.comparison import Result
from rlrepro.results.verify.measure import Measurement
from rlrepro.results.verify.presentation import markdown_table, verdict_text
from rlrepro.results.verify.published import Row, budget_text, row_for, score_text
from rlrepro.runs.config.resolve import load_experiment

PAGES = (ROOT / "docs" / "results.md", ROOT / "README.md")
IMAGES = ROOT / "docs" / "images"
HEADLINE = (
    "ppo-cartpole",
    "a2c-acrobot",
    "a2c-pendulum",
    "ddpg-pendulum",
    *(training.name for training in board.MUJOCO),
    board.FROSTBITE,
)
_BLOCK = re.compile(r"(<!-- scoreboard: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def results_of(name: str) -> list[Result]:
    return [
        Result(**fields | {"runs": [Measurement(**run) for run in fields["runs"]]})
        for fields in (board.read(name) or {"results": []})["results"]
    ]


def trained(names: Iterable[str]) -> list[Result]:
    return [result for name in names for result in results_of(name)]


def trainings_table(trainings: Iterable[board.Training]) -> str:
    header = ("Config", "Steps", "Verdict", "Ours", "90% interval", "Published", "Pass mark")
    rows = (
        [
            _title(result),
            budget_text(result.published_budget, "").strip(),
            *_judgement(result),
            _scores(run.score for run in result.runs),
        ]
        for result in trained(training.name for training in trainings)
    )
    return markdown_table((*header, "Each seed"), rows)


def replay_table() -> str:
    header = ("Target", "Played", "Verdict", "Ours", "90% interval", "Published", "Pass mark")
    rows = ([r.name, r.measured.partition(", w")[0], *_judgement(r)] for r in results_of("replay"))
    return markdown_table(header, rows)


def peer_table() -> str:
    rows = []
    for name in board.TRAININGS:
        if peer := board.read(board.peer_name(name)):
            (result,) = results_of(name)
            for who, scores in (
                ("ours", [run.score for run in result.runs]),
                ("Stable-Baselines3", [run["score"] for run in peer["runs"]]),
            ):
                reached = f"{sum(score >= result.pass_mark for score in scores)} of {len(scores)}"
                mean = score_text(fmean(scores))
                rows.append([_title(result), who, mean, reached, _scores(scores)])
    return markdown_table(("Config", "Code", "Mean", "At the pass mark", "Each seed"), rows)


def frostbite_table() -> str:
    ours = [
        [f"GA, ours ({verdict_text(r)})", budget_text(r.budget, "frames"), score_text(r.score)]
        for r in results_of(board.FROSTBITE)
    ]
    theirs = [[r.algorithm, r.budget_text, score_text(r.score)] for r in _frostbite_published()]
    return markdown_table(("Algorithm", "Budget", "Score"), ours + theirs)


def provenance_table() -> str:
    records = [board.read(path.stem) for path in sorted(board.RESULTS.glob("*.json"))]
    rows = (f"| `{r['command']}` | {r['commit'][:7]} | {r['hardware']} |" for r in records)
    return "\n".join([markdown_table(("Command", "Commit", "CPU"), []), *rows])


def headline_table() -> str:
    rows = (
        [
            _title(result),
            score_text(result.score),
            score_text(result.published_score),
            str(len(result.runs)),
            _verdict(result),
        ]
        for result in trained(HEADLINE)
    )
    return markdown_table(("Config", "Ours", "Published", "Seeds", "Verdict"), rows)


def tally() -> str:
    results = trained(board.TRAININGS)
    others = [f"`{_title(r)}` ({_verdict(r)})" for r in results if r.verdict != "pass"]
    text = f"{len(results) - len(others)} of the {len(results)} rows trained at full budget pass."
    return f"{text} The others: {', '.join(others)}." if others else text


BLOCKS = {
    "tally": tally,
    "headline": headline_table,
    "zoo": lambda: trainings_table(board.ZOO),
    "mujoco": lambda: trainings_table(board.MUJOCO),
    "peer": peer_table,
    "frostbite": frostbite_table,
    "replay": replay_table,
    "provenance": provenance_table,
}


def regenerated(page: Path) -> str:
    return _BLOCK.sub(lambda m: f"{m[1]}{BLOCKS[m[2]]()}\n{m[3]}", page.read_text())


def draw_trainings() -> None:
    figure = Figure(figsize=(13, 7.2), layout="constrained")
    panels = figure.subplots(3, 5).flat
    for axes, (name, training) in zip(panels, board.TRAININGS.items(), strict=True):
        row = row_for(load_experiment(training.config, env=training.env))
        curves.draw(axes, [curves.Line(board.read(name)["curves"], curves.COLOURS[0])], [row])
        axes.set_title(
            f"{row.algorithm}, {training.env or training.config.partition('/')[2]}",
            size=10,
            color=curves.INK,
        )
        axes.set_xlabel("")
    figure.savefig(IMAGES / "scoreboard.png", dpi=90)


def draw_frostbite() -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes, published = figure.subplots(), _frostbite_published()
    line = curves.Line(board.read(board.FROSTBITE)["curves"], curves.COLOURS[0])
    curves.draw(axes, [line], published)
    curves.label(axes, published)
    axes.set_ylabel("our elite's score on Frostbite", color=curves.INK)
    figure.savefig(IMAGES / "frostbite-ga.png", dpi=100)


def _frostbite_published() -> list[Row]:
    rows = published_beside(row_for(load_experiment("ga/frostbite")), "frostbite")
    return sorted(rows, key=lambda row: row.score)


def _title(result: Result) -> str:
    return f"{result.name} --env {result.env}" if "mujoco" in result.name else result.name


def _verdict(result: Result) -> str:
    if result.verdict != "not-comparable":
        return result.verdict
    if result.interval:
        return "inconclusive"
    spent, theirs = (budget_text(n, "").strip() for n in (result.budget, result.published_budget))
    return f"not comparable: {spent} of {theirs} {result.budget_unit}"


def _judgement(result: Result) -> list[str]:
    interval = " to ".join(map(score_text, result.interval))
    marks = map(score_text, (result.published_score, result.pass_mark))
    return [_verdict(result), score_text(result.score), interval, *marks]


def _scores(scores: Iterable[float]) -> str:
    return "; ".join(map(score_text, scores))


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(regenerated(path))
    draw_trainings()
    draw_frostbite()
