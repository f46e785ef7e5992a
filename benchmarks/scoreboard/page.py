"""Rewrites the tables and pictures of docs/results.md, and the README's rows, from the results."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import rlrepro
from benchmarks.harness import ROOT
from benchmarks.scoreboard import board
from rlrepro.results.verify.gather import gather
from rlrepro.results.verify.presentation import COLUMNS, cells, markdown_table, verdict_text
from rlrepro.results.verify.published import budget_text, score_text
from rlrepro.results.verify.published_curves import all_curves
from rlrepro.results.verify.result import Measurement, Result

PAGES = (ROOT / "docs" / "results.md", ROOT / "README.md")
IMAGES = ROOT / "docs" / "images"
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


def paper_files(first_generations: bool = False) -> list[Path]:
    names = (
        name for name, row in board.PAPERS.items() if bool(row.iterations) == first_generations
    )
    return [path for name in names if (path := board.CURVES / f"{name}.json").exists()]


@cache
def paper_result(path: Path) -> Result:
    (comparison,) = gather(path)
    return comparison.result


def papers_table() -> str:
    return markdown_table(COLUMNS, (_cells(paper_result(path)) for path in paper_files()))


def first_generations_table() -> str:
    def first_point(algorithm: str, game: str) -> str:
        curve = all_curves()["such2017_v3", algorithm, game].curve
        score, low, high = (score_text(x[0]) for x in (curve.scores, curve.low, curve.high))
        return f"{score} ({low} to {high})"

    rows = (
        [*_cells(result)[1:4], *(first_point(algorithm, result.env) for algorithm in ("GA", "RS"))]
        for result in map(paper_result, paper_files(first_generations=True))
    )
    return markdown_table(("Game", "Verdict", "Ours", "Published GA", "Published RS"), rows)


def paper_seeds_table() -> str:
    rows = (
        [
            *(result.name, result.env, _scores(result.scores())),
            *(_distinct(run.platform[key] for run in result.runs) for key in ("commit", "cpu")),
        ]
        for result in map(paper_result, paper_files())
    )
    return markdown_table(("Run", "Environment", "Each seed", "Commit", "CPU"), rows)


def provenance_table() -> str:
    records = [board.read(path.stem) for path in sorted(board.RESULTS.glob("*.json"))]
    rows = (f"| `{r['command']}` | {r['commit'][:7]} | {r['hardware']} |" for r in records)
    return "\n".join([markdown_table(("Command", "Commit", "CPU"), []), *rows])


def tally() -> str:
    results = trained(board.TRAININGS)
    others = [f"`{_title(r)}` ({_verdict(r)})" for r in results if r.verdict != "pass"]
    text = f"{len(results) - len(others)} of the {len(results)} rows trained at full budget pass."
    return f"{text} The others: {', '.join(others)}." if others else text


BLOCKS = {
    "tally": tally,
    "papers": papers_table,
    "seeds": paper_seeds_table,
    "first": first_generations_table,
    "zoo": lambda: trainings_table(board.ZOO),
    "mujoco": lambda: trainings_table(board.MUJOCO),
    "peer": peer_table,
    "replay": replay_table,
    "provenance": provenance_table,
}


def regenerated(page: Path) -> str:
    return _BLOCK.sub(lambda m: f"{m[1]}{BLOCKS[m[2]]()}\n{m[3]}", page.read_text())


def draw_trainings() -> None:
    figure = Figure(figsize=(13, 7.2), layout="constrained")
    panels = figure.subplots(3, 5).flat
    for axes, name in zip(panels, board.TRAININGS, strict=True):
        for points in board.read(name)["curves"]:
            axes.plot(*zip(*points, strict=True), color="#0072b2", linewidth=1, alpha=0.7)
        (result,) = results_of(name)
        axes.axhline(result.published_score, color="black", linestyle="--", linewidth=1)
        axes.set_title(_title(result).replace(" --env ", "\n"), size=10)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params("x", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(IMAGES / "scoreboard.png", dpi=90)


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(re.sub("(?<=^[0-9a-f]{7})[0-9a-f]{33}", "", t) for t in texts))


def _title(result: Result) -> str:
    return f"{result.name} --env {result.env}" if "mujoco" in result.name else result.name


def _verdict(result: Result) -> str:
    measured_alike = result.verdict == "not-comparable" and result.interval
    return "inconclusive" if measured_alike else verdict_text(result)


def _cells(result: Result) -> list[str]:
    return [text.replace(verdict_text(result), _verdict(result)) for text in cells(result)]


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
    rlrepro.report(paper_files(), IMAGES / "papers.png", progress=False)
