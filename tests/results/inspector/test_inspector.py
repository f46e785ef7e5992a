import json
import re
import shlex
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from browser import leave_and_come_back, visit
from matplotlib import colormaps
from toys import RandomWalk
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


def test_only_a_single_click_on_a_point_changes_the_selection(opened, tmp_path):
    with opened(write_run(tmp_path / "run")) as page:
        page.mouse.click(*point_at(page, 5, 5))
        page.mouse.move(*point_at(page, 5, 5))
        for _ in range(10):
            page.mouse.wheel(0, -200)
            page.evaluate("new Promise(requestAnimationFrame)")
            if page.evaluate("cloud.x(1) < cloud.left"):
                break
        # Drags (3, 3) to just outside the axes, where it is not drawn.
        left = page.locator("#cloud").bounding_box()["x"] + page.evaluate("cloud.left")
        across, down = point_at(page, 3, 3)
        page.mouse.move(across, down)
        page.mouse.down()
        page.mouse.move(left - 4, down)
        page.mouse.up()
        assert point_at(page, 3, 3)[0] == pytest.approx(left - 4, abs=1.5)
        page.mouse.click(left - 4, down)
        page.mouse.click(left + 2, down)
        page.click("#curve", position={"x": 5, "y": 30})
        page.mouse.click(*point_at(page, 6, 20, "curve"))
        page.keyboard.press("ArrowRight")
        assert page.inner_text("#selected") == "Offspring 2 of generation 6"
        page.click("#reset-view")
        page.mouse.move(*point_at(page, 3, 3))
        page.mouse.wheel(0, -200)
        page.locator("#reset-view:enabled").wait_for()
        page.mouse.dblclick(*point_at(page, 3, 3))
        assert page.is_disabled("#reset-view")
        assert page.inner_text("#selected") == "Offspring 2 of generation 6"


def test_a_leader_clicked_during_play_stays_selected(opened, tmp_path):
    with opened(write_run(tmp_path / "run")) as page:
        page.clock.install()
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
        page.click("#play")
        page.hover("#leaders button:nth-child(2)")
        page.mouse.down()
        page.clock.run_for(1000)  # longer than a generation is shown
        page.mouse.up()
        page.clock.run_for(5000)
        assert page.inner_text("#selected") == "Offspring 0 of generation 4"
        assert page.inner_text("#play") == "Play"


def test_the_keyboard_steps_through_every_rank_and_keeps_its_focus(opened, tmp_path):
    for number, count in ((0, 12), (1, 23)):
        rows = [[k, k, k, 0, 9, 1] for k in range(count)]
        write_generation(tmp_path / "run", number, [7, 0, 5, 0.02], rows)
    with opened(tmp_path / "run") as page:

        def press(key):
            page.keyboard.press(key)
            assert page.evaluate("document.activeElement.ariaPressed") == "true"
            return page.inner_text("#selected")

        for number in range(21, -1, -1):
            assert press("ArrowDown") == f"Offspring {number} of generation 1"
        assert press("ArrowDown") == "Offspring 0 of generation 1"
        assert page.inner_text("#leaders-title") == "Ranks 21 to 23 of this generation"
        assert press("PageUp") == "Offspring 10 of generation 1"  # the 13th
        assert press("ArrowLeft") == "Offspring 0 of generation 0"  # which has only 12
        assert press("ArrowRight") == "Offspring 11 of generation 1"
        assert press("Home") == "Centre of generation 1"
        assert press("ArrowLeft") == "Centre of generation 0"
        assert press("ArrowDown") == "Offspring 11 of generation 0"


def test_a_click_takes_the_diamond_and_the_next_the_offspring_beneath(opened, tmp_path):
    write_generation(tmp_path / "run", 0, [0, 0, 5, 0.02], [[0, 0, 1, 0, 9, 1], [9, 9, 2, 0, 9, 1]])
    with opened(tmp_path / "run") as page:
        for name in ("Centre", "Offspring 0"):
            page.mouse.click(*point_at(page, 0, 0))
            assert page.inner_text("#selected") == f"{name} of generation 0"


def test_after_back_the_picture_agrees_with_the_controls(opened, tmp_path):
    with opened(write_run(tmp_path / "run")) as page:
        page.keyboard.press("ArrowLeft")
        page.uncheck("#earlier")
        page.uncheck("#own-colours")
        picture = page.evaluate("cloud.canvas.toDataURL()")
        leave_and_come_back(page)
        assert (page.input_value("#slider"), page.is_checked("#earlier")) == ("1", False)
        assert (page.inner_text("#generation"), page.inner_text("#high")) == ("Generation 5", "40")
        assert page.evaluate("cloud.canvas.toDataURL()") == picture


def test_a_small_laptop_shows_the_key_and_both_commands(opened, tmp_path):
    rows = [[k, k, k, 0, 9, 1] for k in range(20)]
    run = tmp_path / ("a long name " * 15) / "run"
    folder = write_generation(run, 100, [7, 7, 1234.5, 0.02], rows)
    (folder / "snapshot_parent_0100.h5").touch()
    with opened(run) as page:
        page.set_viewport_size({"width": 1280, "height": 590})
        assert page.evaluate("document.documentElement.scrollHeight") == 590
        assert page.inner_text("#parent-key") == "Centre, fitness 1,234.5"
        page.locator("#cloud").evaluate("() => drawCloud()")
        page.mouse.move(*point_at(page, 7, 7))
        assert page.inner_text("#tooltip").endswith("Centre\nfitness 1,234.5\nat (7, 7)")
        assert shlex.split(page.inner_text("#evaluate-command"))[:3] == [
            "rlrepro",
            "evaluate",
            str(run),
        ]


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
        assert (
            page.inner_text("#heading") == f"Final RAM, reduced by {axis[:-2].replace('PC', 'PCA')}"
        )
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
        scoring = shlex.split(page.inner_text("#evaluate-command"))
        assert page.inner_text("#heading") == "Final position"
        assert page.inner_text("#parent-key").startswith("Centre" if "es/" in config else "Elite")
        fitness = page.evaluate("columns(current()).fitness[state.selected]")
        others = page.evaluate("[...columns(current()).fitness]")
        page.click("#parent-key")
        parents = shlex.split(page.inner_text("#evaluate-command"))
        parent_fitness = page.evaluate("current().parentFitness")
        assert "the axes are the coordinates" in page.inner_text("#axes-note")
    # The maze has one start, so the parent's new episodes are its old one.
    assert answer(*parents[1:], "--episodes", 1)["returns"] == [parent_fitness]
    assert others.count(fitness) == 1
    monkeypatch.setattr("rlrepro.results.video.recording.LARGE_SIDE", 32)
    [episode] = answer(*command[1:])["episodes"]
    assert (episode["score"], episode["length"]) == (fitness, 400)
    assert answer(*scoring[1:])["returns"] == [fitness]


def test_an_offspring_of_three_episodes_is_one_point_with_their_mean(opened, tmp_path, answer):
    run, overrides = tmp_path / "run", {"episodes_per_offspring": 3}
    rlrepro.train("ga/cartpole-quick", run, iterations=3, overrides=overrides, workers=1)
    best = rlrepro.load_metrics(run)["EpRewMax"][-1]
    with opened(run) as page:
        assert page.inner_text("#count") == "256 offspring"
        assert page.inner_text("#details").startswith(f"fitness {best:g} ")
        assert page.inner_text("#heading") == "Last observation, mean of 3 episodes, reduced by PCA"
        assert re.fullmatch(r"Elite, fitness [\d.]+", page.inner_text("#parent-key"))
        assert "placed by 4 numbers" in page.inner_text("#axes-note")
        assert page.inner_text("#curve-note") == (
            "Fitness is an offspring's return in 3 training episodes, averaged. The logged score "
            "is the elite's mean over separate validation episodes, so it can lie above the best."
        )
        scored = answer(*shlex.split(page.inner_text("#evaluate-command"))[1:])
    assert (len(scored["returns"]), scored["mean"]) == (3, pytest.approx(best))


@pytest.mark.regression
def test_the_commands_of_a_run_with_a_users_network_leave_trust_to_the_user(
    opened, tmp_path, monkeypatch, answer
):
    overrides = {
        "network": "odd_networks:plain",
        "population": 8,
        "parents": 2,
        "validation_episodes": 1,
    }
    rlrepro.train(
        "ga/cartpole-quick", tmp_path / "run", iterations=1, overrides=overrides, workers=1
    )
    monkeypatch.chdir(tmp_path)
    with opened(tmp_path / "run") as page:
        assert page.inner_text("#replay-note").endswith("train here, add --trust odd_networks.")
        command, details = shlex.split(page.inner_text("#command")), page.inner_text("#details")
    assert "--trust" not in command
    [episode] = answer(*command[1:], "--network", "--trust", "odd_networks")["episodes"]
    assert details.startswith(f"fitness {episode['score']:g} ")


def test_a_run_of_format_1_is_shown(opened):
    with opened(DATA / "format-1" / "ga") as page:
        assert page.inner_text("#count").endswith(" offspring")
        page.click("#parent-key")
        assert page.inner_text("#selected") == "Elite of generation 2"
        assert page.is_hidden("#command")  # its genome was not kept


def test_the_command_line_counts_what_the_page_holds(tmp_path, walk_config, capsys):
    rlrepro.train(walk_config, tmp_path / "run", progress=False)
    assert main.run(["inspect", str(tmp_path / "run"), "--out", str(tmp_path / "a.html")]) == 0
    assert capsys.readouterr().out.endswith("a.html: 6 generations, 30 offspring\n")
    text = re.search(r'application/json">(.*)</script>', (tmp_path / "a.html").read_text())[1]
    summaries = [(g["number"], g["worst"], g["mean"]) for g in json.loads(text)["generations"]]
    assert summaries == [(number, 0, 2) for number in range(1, 7)]


def test_a_generation_that_logged_no_score_is_left_out_of_the_curve(
    tmp_path, walk_config, monkeypatch
):
    step = RandomWalk.step
    monkeypatch.setattr(RandomWalk, "step", lambda w: step(w) if w.steps % 20 else step(w) and {})
    rlrepro.train(walk_config, tmp_path / "run", progress=False)
    write_inspector(tmp_path / "run", tmp_path / "a.html")
    text = re.search(r'application/json">(.*)</script>', (tmp_path / "a.html").read_text())[1]
    assert [number for number, _ in json.loads(text)["scores"]] == [2, 4, 6]


def test_tsne_without_scikit_learn_names_the_extra(tmp_path, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    arguments = ["inspect", DATA / "viewer" / "atari_es", "--out", tmp_path / "a.html"]
    assert "pip install 'scikit-learn" in refusal(*arguments, "--reduce", "tsne")
    assert main.run(list(map(str, arguments))) == 0


def test_too_many_generations_are_refused(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr("rlrepro.results.inspector.populations.MAX_GENERATIONS", 2)
    line = refusal("inspect", write_run(tmp_path / "run"), "--out", tmp_path / "a.html")
    assert "holds 3 generations, and the limit is 2" in line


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
