"""The page in Chromium, against the runs' files and `verify --json`."""

import json
import re
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pytest
from browser import visit
from log_files import monitor
from made_up_runs import write_run

import rlrepro


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, which must neither fail nor fetch."""

    @contextmanager
    def open_page(runs, **options):
        rlrepro.report(runs, tmp_path / "page.html")
        with visit(browser, tmp_path / "page.html", **options) as seen:
            seen.page.locator(".chart svg").first.wait_for()
            yield seen.page
        assert (seen.errors, seen.fetched) == ([], [])

    return open_page


def hover(page, x, score, pixels_below=0):
    """The tooltip's lines."""
    page.locator(".chart:visible").scroll_into_view_if_needed()
    across, down = page.evaluate(f"views[0].placing({x}, {score})")
    page.mouse.move(across, down + pixels_below)
    return page.inner_text("#tooltip").splitlines()


def highest_step(page):
    return page.locator(".chart:visible [class^=xtick] text").last.text_content()


def key_entry(page, name):
    return page.locator(".chart:visible").get_by_role("checkbox", name=name)


def test_the_table_says_what_verify_says_and_names_stay_text(runs, opened, verify, hostile):
    def cells(result):
        score = "–" if result["score"] is None else f"{result['score']:,.1f}"
        return [result["env"], result["verdict"].replace("-", " "), score]

    _, results = verify(runs)
    with opened(runs) as page:
        rows = [
            row.locator("td").all_inner_texts() for row in page.locator("#verdicts tbody tr").all()
        ]
        assert sorted(row[1:4] for row in rows) == sorted(map(cells, results))
        assert sorted(page.locator(".reason").all_inner_texts()) == sorted(
            r["reason"] for r in results
        )
        assert {row[0]: row[2] for row in rows} == {
            "scripted level=480.0": "pass",
            "scripted level=100.0": "fail",
            "diverged": "fail",
            hostile: "not comparable",
        }
        assert "all/diverged" in page.inner_text("#problems")
        assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
        assert sorted(page.locator(".differences th").all_inner_texts()[1:]) == [
            "broken_seed",
            "level",
            "steps",
        ]


def test_the_numbers_and_pictures_on_the_page_give_its_verdicts(tmp_path, opened):
    tops = {1: (2600, 2650, 2700), 2: (500, 550, 600), 3: (900, 2000, 3100)}
    for rate, own in tops.items():
        for seed, top in enumerate(own):
            changes = {"env": "Hopper-v4", "seed": seed, "overrides": {"learning_rate": rate / 1e4}}
            path = tmp_path / f"runs/{rate}-{seed}"
            write_run(path, "ppo/mujoco", [top] * 20, stride=50_000, **changes)
    with opened(tmp_path / "runs") as page:
        verdicts = []
        for row in page.locator("#verdicts tbody tr").all():
            found = re.findall(r"(-?\d+) to (-?\d+)% \(mark (\d+)\)", row.inner_text())
            low, high, mark = np.array(found, int).T
            by_rule = "pass" if all(low >= mark) else "fail" if any(high < mark) else "inconclusive"
            verdicts.append((row.locator(".badge").inner_text(), by_rule))
            bar, tick = (row.locator(f".picture {part}").last.bounding_box() for part in "iu")
            assert (bar["x"] >= tick["x"]) == (low[-1] >= mark[-1])
    assert verdicts == [(word, word) for word in ("pass", "fail", "inconclusive")]


def test_a_logs_settings_are_unknown_and_printing_keeps_every_column(tmp_path, browser):
    keys = "learning_rate", "gamma", "lam", "ent_coef", "vf_coef", "cliprange", "max_grad_norm"
    for value in (0.123456, 0.654321):
        changes = {"env": "Hopper-v4", "overrides": dict.fromkeys(keys, value)}
        write_run(tmp_path / f"all/{value}", "ppo/mujoco", [5, 9], stride=500_000, **changes)
    monitor(tmp_path / "all/theirs/0.monitor.csv", [(9, 1000)] * 20)
    rlrepro.report(tmp_path / "all", tmp_path / "a.html", as_config="ppo/mujoco")
    with visit(browser, tmp_path / "a.html", viewport={"width": 680, "height": 900}) as seen:
        cells = seen.page.locator(".differences tr", has_text="theirs").locator("td + td")
        assert cells.all_inner_texts() == ["unknown"] * len(keys)
        seen.page.emulate_media(media="print")
        edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
        assert max(seen.page.locator("td").evaluate_all(edges)) <= 680


def test_hovering_near_a_curve_gives_the_step_and_score_in_the_runs_files(breakout, opened):
    rows = [
        json.loads((run / "metrics.jsonl").read_text().splitlines()[7])
        for run in sorted(breakout.iterdir())
    ]
    scores, frames = [row["score"] for row in rows], 4 * rows[0]["steps"]
    with opened(breakout) as page:
        assert hover(page, frames, np.mean(scores), pixels_below=-12) == [
            "ppo/atari",
            f"{np.mean(scores):g} at {frames:,} frames",
            f"band {min(scores):g} to {max(scores):g}",
            "mean of 3 seeds",
        ]
        assert hover(page, frames, scores[2], -15)[1:] == [
            f"{scores[2]:g} at {frames:,} frames",
            "seed 2",
        ]
        key_entry(page, "ppo/atari").click()
        assert hover(page, 4e6, 0)[0] == "PPO (Schulman et al. 2017)"
        page.hover("h1")
        assert page.is_hidden("#tooltip")


def test_hovering_points_at_the_place_where_the_line_is_drawn(breakout, opened):
    with opened(breakout) as page:
        assert hover(page, 4e6, 60)[1:] == ["60 at 4,000,000 frames", "seed 2"]
        dot = page.locator("#dot").bounding_box()
        band = page.locator(".chart:visible .line-0").first.evaluate(
            "band => band.getBoundingClientRect().toJSON()"
        )
        corner = pytest.approx([band["right"], band["top"]], abs=1)
        assert [dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2] == corner


def test_a_line_is_hidden_and_shown_by_keyboard(breakout, opened):
    with opened(breakout) as page:
        entry, marks = key_entry(page, "ppo/atari"), page.locator(".line-0:visible")
        shown = marks.count()
        entry.press(" ")
        assert (entry.is_checked(), marks.count()) == (False, 0)
        entry.press(" ")
        assert (entry.is_checked(), marks.count()) == (True, shown)


def test_a_prefix_shows_the_start_of_the_published_curve_or_all_of_it(breakout, opened):
    with opened(breakout) as page:
        assert highest_step(page) == "5M"
        page.get_by_label("All of the published curve").check()
        assert highest_step(page) == "40M"
        assert hover(page, 3e7, 250)[0] == "PPO (Schulman et al. 2017)"


def test_a_panel_is_saved_as_shown_on_white_and_with_its_whole_key(runs, opened, hostile):
    with opened(runs, color_scheme="dark") as page:
        assert "invert" in page.locator(".chart").evaluate("e => getComputedStyle(e).filter")
        key_entry(page, "level=100.0").click()
        with page.expect_download() as download:
            page.click(".save")
        assert download.value.suggested_filename == "CartPole-v1.svg"
        svg = ElementTree.parse(download.value.path())
    texts = " ".join(node.text for node in svg.iterfind(".//{*}text"))
    for words in ("CartPole-v1", hostile, "level=480.0", "range of our seeds", "a seed broke down"):
        assert words in texts
    assert "level=100.0" not in texts
    assert svg.find(".//{*}path").get("style") == "fill: #ffffff"


def test_empty_and_short_runs_are_named_and_the_rest_is_drawn(breakout, opened):
    for seed, (name, scores) in enumerate({"empty": [], "short": [3, 6]}.items(), 3):
        write_run(
            breakout / name,
            "ppo/atari",
            scores,
            stride=10**5,
            env="breakout",
            seed=seed,
            steps=10**6,
        )
    for policy in (breakout / "empty").glob("*.h5"):
        policy.unlink()
    with opened(breakout) as page:
        assert page.locator("#problems b").all_inner_texts() == [
            str(breakout / n) for n in ("empty", "short")
        ]
        assert hover(page, 4e6, 60)[1:] == ["60 at 4,000,000 frames", "seed 2"]


def test_the_same_runs_give_the_same_page(breakout, tmp_path):
    for name in "ab":
        rlrepro.report(breakout, tmp_path / f"{name}.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_settings_that_only_one_algorithm_has_are_no_difference(config, walk_config, tmp_path):
    rlrepro.train(config, "all/scripted", progress=False)
    rlrepro.train(walk_config, "all/walk", progress=False)
    rlrepro.report("all")
    page = (tmp_path / "report.html").read_text()
    assert ["<th>algorithm<" in page, "<th>level<" in page] == [True, False]
