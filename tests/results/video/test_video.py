import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from moving_dot import SIDE, write_snapshot
from PIL import Image, ImageColor, ImageSequence

import rlrepro
from rlrepro.cli import main
from rlrepro.destination import Destination
from rlrepro.results.video import drawing, network_view
from support import HELPERS


def read_mp4(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    facts = next(reader)
    width, height = facts["size"]
    frames = [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]
    return frames, facts["fps"]


def read_gif(path):
    with Image.open(path) as gif:
        pairs = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]
    return [frame for frame, _ in pairs], sum(duration for _, duration in pairs) / 1000


def where(frame, colour, tolerance=30):
    return (np.abs(frame.astype(int) - ImageColor.getrgb(colour)) <= tolerance).all(axis=2)


def step_shown(frame):
    rows, columns = np.nonzero(where(frame, "red") | where(frame, "blue"))
    corner, cell = np.array([rows.min(), columns.min()]), (np.ptp(rows) + 1) / SIDE
    row, column = (np.median(np.nonzero(where(frame, "red")), axis=1) - corner) // cell
    return int(row * SIDE + column)


def test_an_mp4_needs_no_display_and_no_ffmpeg_on_the_path(tmp_path, answer, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("PATH", "")
    out = tmp_path / "new folder" / "été: 100%d.MP4"
    answer("viz", *write_snapshot(tmp_path / "a.h5"), "--out", out)
    frames, rate = read_mp4(out.rename(tmp_path / "plain.mp4"))
    assert rate == 10
    assert list(map(step_shown, frames)) == [*range(13), *[12] * 10]


def test_a_gif_is_enlarged_without_blur_and_lasts_as_long_as_the_episode(tmp_path, answer):
    answer("viz", *write_snapshot(tmp_path / "a.h5"), "--out", tmp_path / "a.gif")
    frames, seconds = read_gif(tmp_path / "a.gif")
    assert seconds == pytest.approx(1.2 + 1, abs=0.11)
    assert where(frames[5], "red", 2).sum() == 21**2
    assert where(frames[5], "blue", 2).sum() == 420**2 - 21**2


def test_a_fast_environment_leaves_out_steps_to_stay_at_real_speed(tmp_path, answer):
    answer("viz", *write_snapshot(tmp_path / "a.h5", "Fast"), "--out", tmp_path / "a.gif")
    frames, seconds = read_gif(tmp_path / "a.gif")
    assert seconds == pytest.approx(1 + 1, abs=0.05)
    assert list(map(step_shown, frames[:4])) == [0, 4, 8, 12]


@pytest.mark.parametrize("choice", [["--seed", 4], ["--seed", 7, "--sample"]])
def test_the_score_is_evaluates(tmp_path, answer, captions, choice):
    snapshot = write_snapshot(tmp_path / "a.h5")
    [expected] = answer("evaluate", *snapshot, *choice, "--episodes", 1)["returns"]
    [episode] = answer("viz", *snapshot, *choice, "--out", tmp_path / "a.mp4")["episodes"]
    assert (episode["score"], episode["cut"]) == (expected, False)
    assert captions[-2:] == [f"Score {expected:.0f}", "Ended at step 12"]


def test_python_films_policies_and_paths_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path, *_ = write_snapshot(tmp_path / "idle.h5", outputs=(1, 0))
    paid = rlrepro.load_policy(write_snapshot(tmp_path / "paid.h5")[0], trust="moving_dot")
    episodes = rlrepro.viz([paid, Path(path)], "~/a.mp4", seed=1, max_steps=1e1, trust="moving_dot")
    assert [(e.label, e.score, e.cut) for e in episodes] == [
        ("policy 1", 20, True),
        ("idle.h5", 0, True),
    ]
    frames, _ = read_mp4(tmp_path / "a.mp4")
    assert [step_shown(half) for half in np.hsplit(frames[7], 2)] == [7, 7]
    for snapshots, options in (([], {}), (paid, {"history": 2}), (7, {})):
        with pytest.raises(rlrepro.InputError):
            rlrepro.viz(snapshots, "~/a.mp4", **options)


def test_score_and_step_count_up(tmp_path, answer, captions):
    snapshot = write_snapshot(tmp_path / "a.h5")
    answer("viz", *snapshot, "--seed", 999, "--max-steps", 2, "--out", tmp_path / "a.mp4")
    footers = [text for text in captions if text.startswith(("Score", "Step", "Cut"))]
    assert footers == ["Score 0", "Step 0", "Score 1,000", "Step 1", "Score 2,000", "Cut at step 2"]


def test_a_cut_is_said_on_the_terminal_and_in_the_picture(tmp_path, capsys):
    snapshot, out = write_snapshot(tmp_path / "a.h5", "Endless"), tmp_path / "a.gif"
    assert main.run(["viz", *snapshot, "--max-steps", "3", "--out", str(out)]) == 0
    assert (
        "a.h5: score 3 in 3 steps with deterministic actions, cut at the step limit"
        in capsys.readouterr().out
    )
    frames, _ = read_gif(out)
    assert [where(frame, drawing.ACCENT).any() for frame in frames[2:4]] == [False, True]


def test_snapshots_play_side_by_side_under_names_that_differ(tmp_path, answer):
    first, *env = write_snapshot(tmp_path / "idle" / "best.h5", outputs=(1, 0))
    second, *_ = write_snapshot(tmp_path / "paid" / "best.h5")
    episodes = answer("viz", first, second, *env, "--out", tmp_path / "a.gif")["episodes"]
    assert [(e["label"], e["score"]) for e in episodes] == [
        ("idle/best.h5", 0),
        ("paid/best.h5", 12),
    ]
    frames, _ = read_gif(tmp_path / "a.gif")
    assert [step_shown(half) for half in np.hsplit(frames[7], 2)] == [7, 7]


@pytest.mark.parametrize(("outputs", "chosen_is_lower"), [((0.5, 1), True), ((1, 0.5), False)])
def test_the_network_view_marks_the_action_taken(tmp_path, answer, outputs, chosen_is_lower):
    snapshot = write_snapshot(tmp_path / "a.h5", outputs=outputs)
    answer("viz", *snapshot, "--network", "--max-steps", 1, "--out", tmp_path / "a.gif")
    bars = read_gif(tmp_path / "a.gif")[0][0][:, network_view.NAME_WIDTH - network_view.WIDTH :]
    chosen, others = (np.nonzero(where(bars, c))[0].max() for c in (drawing.ACCENT, drawing.BAR))
    assert (chosen > others) == chosen_is_lower


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_diverged_network_is_still_drawn(tmp_path, answer):
    snapshot = write_snapshot(tmp_path / "a.h5", outputs=(0, 3e38), weights=(0, 3e38))
    answer("viz", *snapshot, "--network", "--max-steps", 1, "--out", tmp_path / "a.mp4")
    assert step_shown(read_mp4(tmp_path / "a.mp4")[0][1]) == 1


def test_an_environment_that_does_not_repeat_is_noted_once(tmp_path, capsys):
    snapshot = write_snapshot(tmp_path / "a.h5", "Unrepeatable")
    assert main.run(["viz", *snapshot, "--out", str(tmp_path / "a.mp4")]) == 0
    assert capsys.readouterr().err.count("does not repeat an episode") == 1


PEAKS = """
import re, resource, sys
from rlrepro.cli.main import run
for steps in ("40", "400"):
    assert run([*sys.argv[1:], "--max-steps", steps]) == 0
    own = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print("peak", max(int(own), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
@pytest.mark.slow
def test_ten_times_the_frames_take_no_more_memory_in_python_or_ffmpeg(tmp_path, name):
    arguments = ["viz", *write_snapshot(tmp_path / "a.h5", "Endless"), "--out", tmp_path / name]
    output = subprocess.check_output([sys.executable, "-c", PEAKS, *arguments], cwd=HELPERS)
    short, long = (int(line[5:]) for line in output.splitlines() if line.startswith(b"peak"))
    assert long - short < 30_000  # kB; the frames alone come to over 200,000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --out FILE or --window"),
        (["--out", "a.mp4", "--window"], "either --out FILE or --window"),
        (["--out", "a.avi"], "ends in .mp4 or .gif"),
        (["--out", "a.h5/a.mp4"], "name another file"),
        (["--out", "a.mp4", "--history", 2], "not a run folder"),
        (["--out", "a.mp4", "--history", 2, "--generation", 1], "drop --generation"),
        (["--out", "a.mp4", *["a.h5"] * 16], "at most 16"),
        (["--out", "a.mp4", "--env", "moving_dot:Blind"], "draws no picture"),
    ],
)
def test_refusals_write_nothing(tmp_path, monkeypatch, refusal, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in refusal("viz", *write_snapshot(Path("a.h5")), *arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_a_render_that_raises_gives_one_line_and_leaves_the_old_video(tmp_path, capsys):
    snapshot, out = write_snapshot(tmp_path / "a.h5", "BrokenRender"), tmp_path / "a.mp4"
    Destination(out).write("old")
    assert main.run(["viz", *snapshot, "--out", str(out)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "BrokenRender: render() raised KeyError: 'camera' (moving_dot.py, line" in line
    assert {path.name for path in tmp_path.iterdir()} == {"a.h5", "a.mp4"}
    assert out.read_text() == "old"


def test_a_video_that_we_did_not_write_is_not_replaced(tmp_path, refusal):
    out = tmp_path / "holiday.mp4"
    out.write_text("theirs")
    assert "did not write it" in refusal("viz", *write_snapshot(tmp_path / "a.h5"), "--out", out)
    assert out.read_text() == "theirs"


def test_a_failed_encoder_leaves_the_old_video(tmp_path, monkeypatch, capsys):
    encoder, out = tmp_path / "encoder", tmp_path / "a.mp4"
    encoder.write_text("#!/bin/sh\necho No space left on device >&2\nexit 1\n")
    encoder.chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(encoder))
    Destination(out).write("old")
    assert main.run(["viz", *write_snapshot(tmp_path / "a.h5"), "--out", str(out)]) == 1
    assert "No space left on device" in capsys.readouterr().err
    assert out.read_text() == "old"
