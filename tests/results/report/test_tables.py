import csv
import re
import shutil
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from log_files import monitor
from made_up_runs import write_run

import rlrepro
from rlrepro.cli import main
from rlrepro.results.report import tables
from support import shared_file


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_json_and_the_csv_hold_what_verify_says(runs, verify, answer):
    _, expected = verify(runs)
    results = answer("report", runs, "--out", "table.csv")["results"]

    def nameless(results):
        return sorted((result | {"name": ""} for result in results), key=str)

    assert nameless(results) == nameless(expected)
    assert sorted(r["verdict"] for r in results) == ["fail", "fail", "not-comparable", "pass"]
    for row, result in zip(read_csv("table.csv"), results, strict=True):
        assert (row["verdict"], row["reason"]) == (result["verdict"], result["reason"])
        figures = [
            row[key] and float(row[key]) for key in ("score", "interval_low", "interval_high")
        ]
        assert figures == [
            "" if x is None else x for x in (result["score"], *(result["interval"] or [None] * 2))
        ]


def test_the_csv_counts_the_seeds_that_broke(runs):
    rlrepro.report(runs / "diverged", "table.csv")
    [row] = read_csv("table.csv")
    assert (row["seeds"], row["broken_seeds"]) == ("1", "1")


def test_folders_of_logs_are_rows_named_for_them(tmp_path):
    for score, name in enumerate(("mine", "theirs", "tuned")):
        for seed in range(3):
            monitor(tmp_path / f"{name}/{seed}/0.monitor.csv", [(100 * score + seed, 1000)] * 20)
    results = rlrepro.report(
        sorted(tmp_path.glob("[mt]*")), tmp_path / "a.md", as_config="ppo/mujoco"
    )
    assert [(result.name.split()[0], len(result.runs), result.score) for result in results] == [
        ("mine", 3, 1),
        ("theirs", 3, 101),
        ("tuned", 3, 201),
    ]


def test_markdown_is_written_as_it_is_printed(runs, capsys):
    assert main.run(["report", "all", "--out", "table.md"]) == 0
    printed = capsys.readouterr().out
    assert Path("table.md").read_text() == printed
    rows = [line.split(" | ")[:4] for line in printed.splitlines()]
    assert ["| scripted level=480.0", "CartPole-v1", "pass", "481.0"] in rows
    assert ["| scripted level=100.0", "CartPole-v1", "fail", "101.0"] in rows
    assert "<script>" not in printed


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_a_spreadsheet_runs_no_name_and_still_reads_negative_scores(breakout, tmp_path, name):
    [result] = rlrepro.report(breakout, tmp_path / "a.csv")
    text = tables.comma_separated([replace(result, name=name, score=-5.5)])
    [row] = csv.DictReader(text.splitlines())
    assert (row["name"], row["score"]) == (f"'{name}", "-5.5")


def test_latex_compiles_the_table_and_every_name_stays_text(runs, hostile):
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex on PATH")
    results = rlrepro.report(runs, "table.tex")
    awkward = [replace(results[0], name=name, score=-1.5) for name in ("[1]", "*", "a\nb\x00", "é")]
    Path("more.tex").write_text(tables.latex(awkward))
    # Each table is set in a box, whose content the log then lists letter by letter.
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\setbox0\hbox{\input{table}\input{more}}"
        r"\tracingonline=1 \showboxdepth=9 \showboxbreadth=9999 "
        r"\hbox to 0pt{\unhbox0}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    glyphs = [
        line.split(" ", 1)[1]
        for line in done.stdout.splitlines()
        if "/cm" in line and line[0] == "."
    ]
    assert "1%$x^2$&nrelaxf#~g<script>alert(1)</script>[ajb]*--" in "".join(glyphs)
    assert r"=\_1\%\$x" in Path("table.tex").read_text().replace(r"\allowbreak{}", "")


@pytest.mark.parametrize("name", ["ppo/mujoco", "ppo/mujoco_cleanrl learning_rate=0.0003 " * 3])
def test_a_latex_table_fits_the_page(breakout, tmp_path, name):
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex on PATH")
    [result] = rlrepro.report(breakout, tmp_path / "a.tex")
    envs = "Hopper-v4", "InvertedDoublePendulum-v4", "MountainCarContinuous-v0", "Ant-v4"
    rows = [
        replace(result, name=f"{name}{n}", env=env, budget=10**n, runs=result.runs * n, score=-1e4)
        for n, env in enumerate(envs, 1)
    ]
    rows[0] = replace(rows[0], verdict="not-comparable")
    (tmp_path / "a.tex").write_text(tables.latex(rows))
    document = r"\documentclass[12pt]{article}\begin{document}\setbox0\hbox{\input{a}}"
    command = ["pdflatex", "-draftmode", document + r"\typeout{width \the\wd0}\end{document}"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, input="").stdout
    assert float(re.search(r"width ([\d.]+)pt", log)[1]) <= 6.9 * 72.27
    assert "Overfull" not in log


def test_latex_says_once_what_all_rows_share_and_sets_minus_signs(breakout, tmp_path):
    [result] = rlrepro.report(breakout, tmp_path / "a.tex")
    lines = tables.latex([result, replace(result, name="b-c", score=-2.5)]).splitlines()
    assert lines[4] == r"Run & Verdict & Ours & Published & Whole curve & End \\"
    assert lines[7].startswith("b-c & inconclusive")
    assert "& $-$2.5" in lines[7]
    assert r"{Environment: breakout; Seeds: 3; Budget: 4M frames (the first 10\%)}" in lines[9]


def test_other_peoples_logs_and_saved_baselines_are_reported_as_verify_judges_them(
    breakout, tmp_path, verify, answer
):
    logs, saved = shared_file("cases/sb3-pong"), tmp_path / "saved.json"
    _, [from_runs] = verify(breakout, "--save-baseline", saved)
    _, [from_logs] = verify(logs, "--as", "ppo/atari")
    results = answer("report", saved, logs, "--as", "ppo/atari", "--out", tmp_path / "a.html")
    found = {r["env"]: (r["verdict"], r["score"]) for r in results["results"]}
    assert found == {r["env"]: (r["verdict"], r["score"]) for r in (from_runs, from_logs)}


def test_python_takes_one_path_or_many_and_a_home_folder(breakout, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    [one] = rlrepro.report("~/ppo", "~/out/a.md")
    [many] = rlrepro.report(sorted(breakout.iterdir()), tmp_path / "out/a.md")
    assert asdict(one) == asdict(many)
    assert (one.compared_with, one.score) == ("curve", pytest.approx(30))
    with pytest.raises(rlrepro.InputError, match="nothing to report"):
        rlrepro.report([])


@pytest.mark.parametrize("name", ["0.monitor.csv", "paper.tex", "index.html", "paper.pdf"])
def test_only_an_earlier_report_is_written_over(breakout, tmp_path, refusal, name):
    out = tmp_path / name
    for _ in range(2):
        rlrepro.report(breakout, out)
    out.write_text("a year's work")
    assert "name another file, or delete it" in refusal("report", breakout, "--out", out)
    assert out.read_text() == "a year's work"


def test_bad_input_writes_nothing(config, refusal):
    assert "absent" in refusal("report", "absent")
    line = refusal("report", ".", "--out", "page.txt")
    assert "ends in .html, .pdf, .svg, .png, .tex, .csv or .md" in line
    assert [path.name for path in Path().iterdir()] == [config.name]


def names(tmp_path, *changes):
    for number, change in enumerate(changes):
        write_run(tmp_path / f"runs/trial-{number}", "ppo/cartpole-quick", [1], stride=8, **change)
    results = rlrepro.report(tmp_path / "runs", tmp_path / "a.md")
    return [result.name.removeprefix("ppo/cartpole-quick").strip() for result in results]


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([0.01, 1e-5, 0.0017032535367682686], ["1e-05", "0.0017", "0.01"]),
        ([0.123456781, 0.123456782], ["0.123456781", "0.123456782"]),
    ],
)
def test_a_sweeps_rows_rise_and_have_as_few_digits_as_tell_them_apart(tmp_path, rates, expected):
    found = names(tmp_path, *({"overrides": {"learning_rate": rate}} for rate in rates))
    assert found == [f"learning_rate={text}" for text in expected]


def test_one_config_on_several_environments_keeps_its_name(tmp_path):
    envs = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
    assert names(tmp_path, *({"env": env} for env in envs)) == [""] * 3
    assert all(env in (tmp_path / "a.md").read_text() for env in envs)


def test_runs_that_differ_in_many_settings_are_named_by_their_folders(tmp_path):
    changed = {"learning_rate": 0.5, "gamma": 0.5, "ent_coef": 0.5, "noptepochs": 3}
    assert sorted(names(tmp_path, {}, {"overrides": changed})) == ["in trial-0", "in trial-1"]
