import json
import re
import shlex
from contextlib import contextmanager

import numpy as np
import pytest
from browser import chromium, visit
from matplotlib import colormaps
from vine_folders import write_generation

import rlrepro
from rlrepro.cli import main
from rlrepro.results.inspector import page as inspector
from rlrepro.results.inspector.page import write_inspector
from support import DATA, shared_file

PIXEL = "([x, y]) => [...cloud.pen.getImageData(cloud.x(x), cloud.y(y), 1, 1).data]"
PURPLE, TEAL, YELLOW = (
    pytest.approx(colour.tolist(), abs=4)
    for colour in colormaps["viridis"]([0.18, 0.59, 1.0], bytes=True)
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a run's page, which must neither fail nor fetch."""

    @contextmanager
    def open_page(run, **options):
        write_inspector(run, tmp_path / "page.html", **options)
        with visit(browser, tmp_path / "page.html") as seen:
            yield seen.page
        assert (seen.errors, seen.fetched) == ([], [])

    return open_page


def write_run(run):
    """Three generations of different sizes. The second is all ties, and has no parent file."""
    generations = {
        4: [(0, 0, 1), (10, 10, 3)],
        5: [(2, 2, 7), (8, 2, 7), (5, 8, 7)],
        6: [(1, 9, 20), (9, 1, 40), (5, 5, 10), (3, 3, 30)],
    }
    for number, points in generations.items():
        rows = [[*point, 0, 1000, 1] for point in points]
        folder = write_generation(run, number, [7, 7, number, 0.02], rows)
        if number != 5:
            (folder / f"snapshot_parent_{number:04}.h5").touch()
    return run


def point_at(page, x, y, plot="cloud"):
    box = page.locator(f"#{plot}").bounding_box()
    across, down = page.evaluate(f"[{plot}.x({x}), {plot}.y({y})]")
    return box["x"] + across, box["y"] + down


def test_slider_keys_curve_and_play_change_the_generation(opened, tmp_path):
    with opened(write_run(tmp_path / "run")) as page:

        def shown():
            return page.inner_text("#generation"), page.inner_text("#count")

        assert shown() == ("Generation 6", "4 offspring")
        page.click("#slider", position={"x": 1, "y": 8})
        assert shown() == ("Generation 4", "2 offspring")
        page.keyboard.press("ArrowRight")
        assert shown() == ("Generation 5", "3 offspring")
        page.mouse.click(*point_at(page, 4, 20, "curve"))
        assert shown() == ("Generation 4", "2 offspring")
        page.click("#play")
        page.locator("#generation", has_text="Generation 6").wait_for()
        assert (page.inner_text("#play"), page.input_value("#slider")) == ("Play", "2")


def test_hover_gives_details_and_a_click_gives_the_command(opened, tmp_path):
    run = write_run(tmp_path / "my run")
    with opened(run) as page:
        assert page.inner_text("#selected") == "Offspring 1 of generation 6"  # the best
        page.mouse.move(*point_at(page, 3, 3))
        assert page.inner_text("#tooltip") == "Offspring 3\nfitness 30\nat (3, 3)"
        page.mouse.move(*point_at(page, 3, 7))
        assert page.is_hidden("#tooltip")
        page.mouse.click(*point_at(page, 5, 5))
        words = shlex.split(page.inner_text("#command"))
        assert words[:7] == ["rlrepro", "viz", str(run), "--generation", "6", "--offspring", "2"]
        page.keyboard.press("ArrowLeft")
        assert page.is_hidden("#command")
        assert "The last that has one is generation 6" in page.inner_text("#replay-note")


def test_colours_follow_fitness_and_equal_fitness_takes_the_middle_one(opened, tmp_path):
    with opened(write_run(tmp_path / "run")) as page:
        assert [page.evaluate(PIXEL, place) for place in ([9, 1], [5, 5])] == [YELLOW, PURPLE]
        page.keyboard.press("ArrowLeft")
        assert [page.evaluate(PIXEL, place) for place in ([2, 2], [8, 2], [5, 8])] == [TEAL] * 3
        assert (page.inner_text("#low"), page.inner_text("#high")) == ("7", "for all")


def test_earlier_generations_leave_a_trace_unless_switched_off(opened, tmp_path):
    with opened(write_run(tmp_path / "run")) as page:
        with_trace = page.evaluate(PIXEL, [8, 2])
        page.uncheck("#earlier")
        assert page.evaluate(PIXEL, [8, 2]) != with_trace


def test_a_crowded_generation_is_drawn_whole(opened, tmp_path):
    rows = [[k % 100, k // 100, k, 0, 9, 1] for k in range(10_000)]
    write_generation(tmp_path / "run", 0, [50, 50, 0, 0.02], rows)
    with opened(tmp_path / "run") as page:
        assert [page.evaluate(PIXEL, place) for place in ([30, 0], [30, 99])] == [PURPLE, YELLOW]
        assert "Thinned" not in page.inner_text("footer")


def test_zooming_keeps_the_point_under_the_pointer(opened, tmp_path):
    with opened(write_run(tmp_path / "run")) as page:
        held, other = point_at(page, 3, 3), point_at(page, 5, 5)
        page.mouse.move(*held)
        page.mouse.wheel(0, -200)
        page.locator("#reset-view:enabled").wait_for()
        assert point_at(page, 3, 3) == pytest.approx(held, abs=1)
        assert point_at(page, 5, 5)[0] > other[0] + 20
        page.click("#reset-view")
        assert point_at(page, 5, 5) == pytest.approx(other)


def test_a_run_of_one_offspring_is_drawn(opened, tmp_path):
    write_generation(tmp_path / "run", 0, [0, 0, 0, 0.02], [[0, 0, 0, 0, 1000, 1]])
    with opened(tmp_path / "run") as page:
        assert page.evaluate(PIXEL, [0, 0]) == TEAL


def test_a_run_named_like_markup_stays_text(opened, tmp_path):
    # A name cannot hold a slash, but the path in the replay command can.
    name = "<script>alert(2)<img src=x onerror=alert(3)>'\"{{7}}"
    run = write_run(tmp_path / "<!--<" / "script><script>alert(1)<" / "script>" / name)
    with opened(run) as page:
        assert page.inner_text("#title") == name
        assert page.title().startswith(name)
        assert shlex.split(page.inner_text("#command"))[2] == str(run)
        assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_thinning_is_said_and_keeps_the_best_and_the_worst(opened, tmp_path, monkeypatch):
    monkeypatch.setitem(inspector.MAX_POINTS, "pca", 10)
    fitness = np.random.default_rng(0).permutation(100)
    write_generation(tmp_path / "run", 0, [0, 0, 0, 1], [[f, f, f, 0, 9, 1] for f in fitness])
    with opened(tmp_path / "run") as page:
        assert "Thinned to 10 of 100 offspring" in page.inner_text("footer")
        assert page.inner_text("#leaders-title") == "Best of those shown"
        leaders = [text.split() for text in page.locator("#leaders button").all_inner_texts()]
    assert leaders == [[str(f), f"#{list(fitness).index(f)}"] for f in range(99, -1, -11)]


@pytest.mark.parametrize(("reduction", "axis"), [("pca", "PC 1"), ("tsne", "t-SNE 1")])
def test_upstreams_ram_is_reduced(opened, reduction, axis):
    with opened(DATA / "viewer" / "atari_es", reduction=reduction, env="Frostbite") as page:
        assert page.evaluate("run.axes[0]").startswith(axis)
        assert page.inner_text("#details").startswith("fitness 10 · 60 steps")


def test_upstreams_humanoid_sample(opened):
    with opened(shared_file("golden/neuroevolution/vine/mujoco_final_xy")) as page:
        page.keyboard.press("ArrowLeft")
        assert page.inner_text("#count") == "200 offspring"
        assert "--generation 97" in page.inner_text("#command")


@pytest.mark.parametrize("config", ["ga-ns/maze", "es/maze"])
def test_a_points_command_replays_that_offspring(opened, tmp_path, monkeypatch, answer, config):
    run = tmp_path / "run"
    rlrepro.train(config, run, iterations=3, overrides={"population": 128}, workers=1)
    monkeypatch.chdir(tmp_path)
    with opened(run) as page:
        assert page.evaluate(PIXEL, [56, 100]) == [196, 203, 217, 255]  # a wall of the maze
        page.keyboard.press("ArrowLeft")
        page.click("#leaders button:nth-child(4)")
        command = shlex.split(page.inner_text("#command"))
        fitness = page.evaluate("columns(current()).fitness[state.selected]")
        others = page.evaluate("[...columns(current()).fitness]")
    assert others.count(fitness) == 1
    monkeypatch.setattr("rlrepro.results.video.recording.LARGE_SIDE", 32)
    [episode] = answer(*command[1:])["episodes"]
    assert (episode["score"], episode["length"]) == (fitness, 400)


def test_the_command_line_counts_what_the_page_holds(tmp_path, walk_config, capsys):
    rlrepro.train(walk_config, tmp_path / "run", progress=False)
    assert main.run(["inspect", str(tmp_path / "run"), "--out", str(tmp_path / "a.html")]) == 0
    assert capsys.readouterr().out.endswith("a.html: 6 generations, 30 offspring\n")
    text = re.search(r'application/json">(.*)</script>', (tmp_path / "a.html").read_text())[1]
    summaries = [(g["number"], g["worst"], g["mean"]) for g in json.loads(text)["generations"]]
    assert summaries == [(number, 0, 2) for number in range(1, 7)]


def test_refusals(tmp_path, refusal):
    out = tmp_path / "a.html"
    assert "not a run folder" in refusal("inspect", tmp_path, "--out", out)
    run = write_run(tmp_path / "run")
    assert "ends in .html" in refusal("inspect", run, "--out", tmp_path / "a.png")
    write_generation(run, 7, [1, 2, 3, 4, 0.02], [[1, 2, 3, 4, 0, 1000, 1]])
    assert "2 numbers in generation 4 but 3 in generation 7" in refusal(
        "inspect", run, "--out", out
    )
    assert not out.exists()
