import browser
import numpy as np
import pytest

import rlrepro
from rlrepro.cli import main
from rlrepro.results.report import curves
from rlrepro.results.report.page import published_beside
from rlrepro.results.verify.presentation import markdown_table
from rlrepro.results.verify.published import row_for
from rlrepro.runs.config.resolve import load_experiment

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>|"


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as started:
        yield started


@pytest.fixture
def page(config, capsys):
    """Two seeds each of a good run and a bad one, and a run with a hostile name and folder."""
    for level in (480, 100):
        rlrepro.verify(config, seeds=2, out="all", overrides={"level": level}, workers=1)
    named = {"name": HOSTILE, "level": 300}
    rlrepro.train(config, "all/<script>alert(3)<", overrides=named, steps=200_000, progress=False)
    assert main.run(["report", "all", "--out", "page.html"]) == 0
    capsys.readouterr()
    return config.parent / "page.html"


def test_the_table_has_a_verdict_for_each_experiment(page, capsys):
    main.run(["report", "all"])
    rows = [line.split(" | ")[:3] for line in capsys.readouterr().out.splitlines()[2:]]
    assert ["| scripted level=480.0", "pass", "480.5"] in rows
    assert ["| scripted level=100.0", "fail", "100.5"] in rows
    assert len(rows) == 3


def test_the_page_works_offline_and_a_hostile_name_stays_text(page, chromium):
    with browser.visit(chromium, page) as seen:
        tab = seen.page
        verdicts = {
            row.locator("td").first.inner_text(): row.locator(".badge").inner_text()
            for row in tab.locator("#verdicts tbody tr").all()
        }
        assert verdicts == {
            "scripted level=480.0": "pass",
            "scripted level=100.0": "fail",
            HOSTILE: "not comparable",
        }
        assert (tab.locator("script").count(), tab.locator("img").count()) == (1, 0)
        assert "PPO, 500k steps: 490.0" in tab.locator("svg").text_content()
        keys = tab.locator(".differences tbody th").all_inner_texts()
        assert sorted(keys) == ["level", "steps"]
    assert (seen.errors, seen.fetched) == ([], [])


def test_a_click_hides_a_runs_curves_and_hovering_names_a_seed(page, chromium):
    from playwright.sync_api import expect

    with browser.visit(chromium, page) as seen:
        box = seen.page.get_by_label("scripted level=480.0")
        parts = seen.page.locator(f'[id^="{box.get_attribute("data-curve")}-"]')
        assert [part.is_visible() for part in parts.all()] == [True] * 3  # two seeds, their mean
        assert parts.locator("title").all_text_contents() == [
            f"scripted level=480.0, {which}" for which in ("seed 0", "seed 1", "mean")
        ]
        marker = parts.last.locator("use").nth(2).bounding_box()
        seen.page.mouse.move(marker["x"] + marker["width"] / 2, marker["y"] + marker["height"] / 2)
        expect(parts.last.locator("> path")).to_have_css("stroke-width", "3px")
        box.click()
        assert not any(part.is_visible() for part in parts.all())
        assert seen.page.locator('[id$="-mean"]:visible').count() == 2
    assert seen.errors == []


def test_the_same_runs_give_the_same_page(page):
    main.run(["report", "all", "--out", "again.html"])
    assert page.with_name("again.html").read_bytes() == page.read_bytes()


def test_settings_that_only_one_algorithm_has_are_no_difference(config, walk_config):
    rlrepro.train(config, "all/scripted", progress=False)
    rlrepro.train(walk_config, "all/walk", progress=False)
    main.run(["report", "all"])
    page = (config.parent / "report.html").read_text()
    assert ["<th>algorithm<" in page, "<th>level<" in page] == [True, False]


def test_bad_input(config, refusal):
    assert "no run folder" in refusal("report", "absent")
    assert ".html" in refusal("report", ".", "--out", "page.txt")


def test_markdown_keeps_a_name_in_its_cell():
    assert markdown_table(["a"], [["x|<b>\ny"]]).splitlines()[2] == r"| x\|\<b\> y |"


def test_the_ga_is_drawn_beside_the_papers_other_no_op_columns():
    rows = published_beside(row_for(load_experiment("ga/frostbite")), "frostbite")
    scores = [(row.algorithm, row.score) for row in rows]
    assert scores == [("DQN", 797), ("ES", 370), ("RS", 1164), ("GA", 4536), ("GA", 6220)]


def test_a_curve_skips_unscored_iterations_and_averages_neighbours():
    rows = [{"steps": 10 * k, "score": score} for k, score in enumerate([None, 1, 3, 5, 9])]
    assert curves.learning_curve(rows, points=2) == [(15, 2), (35, 7)]


def test_the_mean_covers_only_what_every_seed_does():
    steps, scores = curves.across_seeds([[(0, 0), (20, 2), (40, 4)], [(10, 5), (30, 7)], []])
    assert steps.tolist() == [10, 20, 30]
    np.testing.assert_array_equal(scores, [[1, 2, 3], [5, 6, 7]])
