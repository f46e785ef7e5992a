from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from made_up_runs import write_run
from PIL import Image

import rlrepro
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.report import figure, panels
from rlrepro.results.report.page import published_beside
from rlrepro.results.verify import playing, suites
from rlrepro.results.verify.sources import row_for, shipped_table
from rlrepro.runs.config.resolve import load_experiment


@pytest.fixture
def drawn(monkeypatch, tmp_path):
    """The Matplotlib figure that `report` saves."""
    figures, draw = [], figure.draw_figure
    monkeypatch.setattr(
        figure, "draw_figure", lambda *a, **k: figures.append(draw(*a, **k)) or figures[-1]
    )

    def report(runs, name="figure.svg", **options):
        rlrepro.report(runs, tmp_path / name, **options)
        return figures[-1]

    return report


def key_of(drawing):
    return [text.get_text().replace("\n", " ") for text in drawing.legends[0].get_texts()]


def lines_of(axes, style):
    return [line.get_xydata() for line in axes.lines if line.get_linestyle() == style]


def test_a_prefix_is_drawn_in_frames_over_the_start_of_the_published_curve(breakout, drawn):
    drawing = drawn(breakout)
    [axes] = drawing.axes
    [ours], [theirs] = lines_of(axes, "-"), lines_of(axes, "--")
    assert (axes.get_title(), axes.get_xlabel()) == ("Breakout", "Frames")
    assert ours.tolist() == [[400_000 * k, 3 * k] for k in range(1, 11)]
    band = axes.collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 4e6, 1]) == {10, 60}
    published = [
        [4 * int(row["steps"]), float(row["score"])]
        for row in shipped_table("curves.csv")
        if (row["source_id"], row["algorithm"], row["environment"])
        == ("schulman2017", "PPO", "Breakout")
    ]
    assert theirs[:-1].tolist() == [point for point in published if point[0] < 5e6]
    assert (theirs[-1, 0], len(axes.collections)) == (5e6, 2)
    assert key_of(drawing) == [
        "ppo/atari",
        "PPO (Schulman et al. 2017)",
        "range around the mean of 3 seeds",
    ]


def test_each_run_is_drawn_and_tabled_in_the_frames_that_its_steps_last(breakout, drawn, tmp_path):
    for name, frames in {"two": 2, "drawn": [2, 5]}.items():
        changes = {"env": "breakout", "steps": 10**6}
        overrides = {"name": name, "env.frames_per_step": frames}
        write_run(
            breakout / name, "ppo/atari", [1, 2], stride=500_000, overrides=overrides, **changes
        )
    [axes] = drawn(breakout).axes
    assert sorted(line[-1, 0] for line in lines_of(axes, "-")) == [2e6, 3.5e6, 4e6]
    results = rlrepro.report(breakout, tmp_path / "table.csv")
    assert {one.name: (one.budget, one.budget_unit, one.budget_share) for one in results} == {
        "ppo/atari": (4e6, "frames", 0.1),
        "two": (2e6, "frames", 0.05),
        "drawn": (3.5e6, "frames", 0.0875),
    }
    published = {one.published_budget: one.published_score for one in results}
    assert sorted(published) == [2e6, 3.5e6, 4e6]
    assert (published[2e6], published[4e6]) == pytest.approx((13.4, 22.8), abs=0.05)


def test_without_a_curve_the_published_score_is_a_line_and_names_stay_text(
    runs, drawn, hostile, tmp_path
):
    [axes] = drawn(runs).axes
    [score] = lines_of(axes, "--")
    assert (set(score[:, 1]), axes.get_xlabel()) == ({490.04}, "Steps")
    svg = ElementTree.parse(tmp_path / "figure.svg")
    assert hostile in " ".join(text.text for text in svg.iterfind(".//{*}text"))
    assert not svg.findall(".//{*}script")


def test_seeds_go_on_past_a_short_one(breakout, drawn):
    write_run(
        breakout / "short", "ppo/atari", [3, 6], stride=100_000, env="breakout", seed=3, steps=10**6
    )
    [axes] = drawn(breakout).axes
    ends = [line[-1].tolist() for line in lines_of(axes, "-")]
    assert ends == [[8e5, 6], [4e6, 10], [4e6, 20], [4e6, 60]]


def test_seeds_that_stopped_are_marked_even_before_their_first_episode(runs, breakout, drawn):
    write_run(breakout / "3", "ppo/atari", [3], stride=10**5, env="breakout", seed=3, steps=10**6)
    drawing = drawn([runs / "diverged", breakout])
    marks = {
        line.get_marker(): line.get_xydata().tolist()
        for axes in drawing.axes
        for line in axes.lines
        if line.get_marker() in ("x", "|")
    }
    assert marks == {"x": [[0, 0]], "|": [[400_000, 3]]}
    assert {"a seed broke down", "a seed stopped early"} <= set(key_of(drawing))


def test_ppos_objectives_stand_beside_the_papers_table(tmp_path, drawn):
    floor = playing.random_play(EnvConfig(id="Hopper-v4")).score
    rises = {"no clipping or penalty": (0, 500), "clipping 0.2": (1000, 2000)}
    for experiment in suites.experiments_of(suites.OBJECTIVES, {}):
        label = experiment.name.removeprefix(suites.OBJECTIVE_NAME)
        for seed, rise in enumerate(rises.get(label, ()) * (experiment.env.id == "Hopper-v4")):
            path = tmp_path / f"runs/{label}/{seed}"
            folder = write_run(path, "ppo/mujoco", [floor + rise] * 2, stride=500_000)
            folder.write_experiment(experiment.model_copy(update={"seed": seed}))
    table, _ = drawn(tmp_path / "runs").axes
    _, ours, published = (line.get_xdata().tolist() for line in table.lines)
    assert [label.get_text() for label in table.get_yticklabels()] == list(rises)
    assert (ours, published) == (pytest.approx([0.125, 0.75]), [-0.39, 0.82])
    for ending, row in {"md": "| 0.75 | 0.82 |", "tex": "0.75 & 0.82", "html": "<td>0.75<"}.items():
        rlrepro.report(tmp_path / "runs", tmp_path / f"a.{ending}")
        assert row in (tmp_path / f"a.{ending}").read_text()


@pytest.mark.parametrize(("name", "start"), [("a.pdf", b"%PDF"), ("a.PNG", b"\x89PNG")])
def test_the_same_runs_give_the_same_bytes_whatever_the_users_style(
    breakout, tmp_path, name, start
):
    from matplotlib import rc_context

    rlrepro.report(breakout, tmp_path / name)
    first = (tmp_path / name).read_bytes()
    with rc_context({"text.usetex": True, "font.size": 30}):
        rlrepro.report(breakout, tmp_path / name)
    assert (tmp_path / name).read_bytes() == first
    assert first.startswith(start)
    assert b"/Type3" not in first


def test_sources_with_other_axes_get_a_panel_each_and_other_markers(breakout, drawn):
    tests = {"test_returns": [5.0]}
    write_run(breakout / "a3c", "a3c/atari", [1, 2], stride=10**6, columns=tests, env="breakout")
    both = drawn(breakout).axes
    assert [(axes.get_title(), axes.get_xlabel()) for axes in both] == [
        ("Breakout", "Frames"),
        ("Breakout", "Steps"),
    ]
    assert lines_of(both[1], "-")[0].tolist() == [[1e6, 5], [2e6, 5]]
    assert [{line.get_marker() for line in axes.lines} - {"", "|"} for axes in both] == [
        {"o"},
        {"s"},
    ]


def test_ninety_lines_differ_and_ten_differ_even_in_grey():
    looks = [panels.nth_style(number) for number in range(90)]
    assert len({(look.colour, look.marker) for look in looks}) == 90
    assert (len({x.colour for x in looks[:9]}), len({x.marker for x in looks[:10]})) == (9, 10)


@pytest.mark.regression
def test_a_suite_of_49_games_fits_a_page_and_no_title_touches_another(tmp_path, drawn, monkeypatch):
    # The layout does not depend on verdicts, so no game is played for one.
    monkeypatch.setattr(playing, "play_at_random", lambda env: playing.RandomPlay(0, 1, 1))
    rows = shipped_table("curves.csv")
    games = {row["environment"] for row in rows if row["source_id"] == "schulman2017"}
    for game in (game for game in games if "-v" not in game):
        write_run(tmp_path / "runs" / game, "ppo/atari", np.arange(100), stride=10**5, env=game)
    drawing = drawn(tmp_path / "runs", "suite.png")
    assert len(drawing.axes) == 49
    with Image.open(tmp_path / "suite.png") as picture:
        assert (np.array(picture.size) / 300 <= (7, 9)).all()
    assert min(axes.title.get_fontsize() for axes in drawing.axes) >= 6
    drawing.set_dpi(300)  # as it was saved, since text is measured by the last renderer
    boxes = [axes.title.get_window_extent() for axes in drawing.axes]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_the_page_offers_the_ga_papers_other_no_op_columns():
    rows = published_beside(row_for(load_experiment("ga/frostbite")), "frostbite")
    scores = [(row.algorithm, row.score) for row in rows]
    assert scores == [("DQN", 797), ("ES", 370), ("RS", 1164), ("GA", 4536), ("GA", 6220)]
