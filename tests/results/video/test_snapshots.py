"""Each kind of snapshot and environment, on video."""

import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from toys import cartpole_policy
from vine_folders import write_generation

import rlrepro
from rlrepro.cli import main
from rlrepro.core.policy import Policy, save_policy
from rlrepro.gym_tf.envs.maze import GOAL
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.legacy import vine
from rlrepro.neuroevolution.genomes.noise import noise_table
from rlrepro.results.video import cameras, drawing, recording
from rlrepro.results.video.clips import gather_clips
from rlrepro.results.video.film import format_score
from rlrepro.results.video.scenes import Scene
from support import shared_file

GOLDEN = "golden/neuroevolution"
VINE = f"{GOLDEN}/vine/mujoco_final_xy"
HUMANOID = f"{VINE}/snapshots/snapshot_gen_0097/snapshot_parent_0097.h5"


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr(recording, "LARGE_SIDE", 32)
    monkeypatch.setattr(recording, "SMALL_SIDE", 32)


@pytest.fixture(scope="module")
def maze_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("maze") / "run"
    overrides = {"population": 128, "snapshot_every": 1}
    rlrepro.train("ga-ns/maze", run, iterations=5, overrides=overrides, workers=1)
    return run


def played(path, network=False, **choice):
    [clip] = gather_clips([str(path)], **choice)
    scene = Scene(*clip, network)
    scene.play()
    return closing(scene)


@pytest.mark.parametrize(
    ("file", "options"),
    [
        (f"{GOLDEN}/gpu_trained_frostbite.json", ["--max-steps", 40]),
        (f"{GOLDEN}/snapshots/ga_atari.h5", ["--max-steps", 20, "--env", "frostbite"]),
        ("golden/agents/trained/ddpg/Pendulum-v0.pkl", ["--max-steps", 10]),
        ("golden/agents/trained/ppo2/CartPole-v1-lnlstm.zip", ["--max-steps", 10, "--sample"]),
        (VINE, ["--max-steps", 4, "--generation", 97, "--offspring", 1]),
    ],
    ids=["genome", "ga_atari", "ddpg", "lstm", "humanoid"],
)
def test_old_files_score_as_evaluate_does(tmp_path, answer, captions, file, options):
    arguments = [shared_file(file), "--seed", 1, *options]
    expected = answer("evaluate", *arguments, "--episodes", 1)
    [episode] = answer("viz", *arguments, "--network", "--out", tmp_path / "a.mp4")["episodes"]
    assert [[episode["score"]], [episode["length"]]] == [expected["returns"], expected["lengths"]]
    assert captions[-2] == f"Score {format_score(expected['mean'])}"


def test_an_agent_is_filmed_as_its_published_score_was_played(tmp_path, answer):
    file = shared_file("golden/agents/trained/ppo2/CartPole-v1-lnlstm.zip")
    arguments = "viz", file, "--max-steps", 2, "--out", tmp_path / "a.mp4"
    for flags, actions in (([], "sampled"), (["--deterministic"], "deterministic")):
        assert answer(*arguments, *flags)["episodes"][0]["actions"] == actions


def test_atari_pictures_and_outputs_belong_to_the_episode_that_was_scored():
    with played(shared_file(f"{GOLDEN}/gpu_trained_frostbite.json"), True, max_steps=60) as scene:
        assert (scene.picture(640).size, scene.steps_per_second) == ((480, 630), 15)
        while not scene.finished:
            assert scene.network.outputs.argmax() == scene.next_action
            scene.advance_to(scene.step + 1)
        assert scene.score > 0
        assert scene.env.unwrapped.ale.getRAM().tolist() == scene.outcome.behaviour.tolist()


@pytest.mark.regression
def test_after_a_lost_life_the_pictures_follow_the_policys_own_restart(tmp_path):
    policy = rlrepro.load_policy(shared_file(f"{GOLDEN}/gpu_trained_frostbite.json"))
    env = policy.spec.env.model_copy(update={"restart_after_lost_life": True})
    Policy(replace(policy.spec, env=env), np.zeros_like(policy.theta)).save(tmp_path / "idle.h5")
    with played(tmp_path / "idle.h5", max_steps=900) as scene:
        emulator = scene.env.unwrapped.ale
        lives, start = emulator.lives(), emulator.getEpisodeFrameNumber()
        scene.advance_to(900)
        lost = lives - emulator.lives()
        assert lost > 0
        assert emulator.getEpisodeFrameNumber() - start == 4 * (900 + 3 * lost)
        assert emulator.getRAM().tolist() == scene.outcome.behaviour.tolist()


def test_an_environment_is_filmed_with_its_arguments_and_wrappers(tmp_path, caplog):
    policy = cartpole_policy()
    wrapper = {"entry_point": "gymnasium.wrappers:TimeLimit", "kwargs": {"max_episode_steps": 9}}
    env = EnvConfig(id="CartPole-v1", kwargs={"sutton_barto_reward": True}, wrappers=[wrapper])
    [episode] = rlrepro.viz(Policy(replace(policy.spec, env=env), policy.theta), tmp_path / "a.mp4")
    assert (episode.score, episode.length) == (0, 9)
    assert "does not repeat" not in caplog.text


def test_an_in_graph_episode_is_drawn_where_it_ended(tmp_path):
    save_policy(cartpole_policy(), tmp_path / "a.h5")
    with played(tmp_path / "a.h5") as scene:
        scene.advance_to(500)
        cart = np.nonzero(np.array(scene.picture(600))[312].sum(axis=1) == 0)[0]
    assert scene.score == 500
    assert cart.mean() == pytest.approx(300 + 125 * scene.outcome.behaviour[0], abs=1.5)


def test_the_maze_shows_its_walls_rays_and_path(maze_run):
    with played(maze_run) as scene:
        scene.advance_to(30)
        passed = scene.env.unwrapped.position
        scene.advance_to(400)
        picture, maze = scene.picture(4 * cameras.MAZE_EXTENT), scene.env.unwrapped

    def colour_at(x, y):
        return "#{:02x}{:02x}{:02x}".format(*picture.getpixel((4 * (x - cameras.MAZE_LEFT), 4 * y)))

    assert scene.score == pytest.approx(-np.hypot(*(maze.position - GOAL)))
    assert colour_at(56, 100) == drawing.TEXT
    assert colour_at(*maze.rays[-1]) == drawing.FAINT
    assert colour_at(*passed) == drawing.BAR


def test_a_runs_generations_play_side_by_side(tmp_path, maze_run, answer):
    arguments = ["viz", maze_run, "--max-steps", 2, "--out", tmp_path / "a.mp4"]
    for choice, numbers in (["--history", 3], [1, 3, 5]), (["--generation", 4] * 2, [4, 4]):
        labels = [episode["label"] for episode in answer(*arguments, *choice)["episodes"]]
        assert labels == [f"generation {number}" for number in numbers]


def test_the_wrong_environment_names_both_shapes_and_the_likely_one(tmp_path, refusal):
    line = refusal(
        "viz", shared_file(HUMANOID), "--env", "CartPole-v1", "--out", tmp_path / "a.mp4"
    )
    assert all(part in line for part in ("(376,)", "(4,)", "likely for Humanoid-v1"))


def test_an_es_offspring_is_its_parent_plus_signed_noise():
    run = shared_file(VINE)
    centre = vine.parent(run, 97).theta
    policy, episode = vine.offspring(run, 97, 1)
    # The table's second row ends in 1643446350, 244204150, -1.
    noise = noise_table()[244204150:][: len(centre)]
    assert policy.theta == pytest.approx(centre - 0.02 * noise, abs=1e-6)
    assert (episode.seed, episode.sample) == (1643446350, True)


def test_a_ga_offspring_is_its_decoded_genome_and_may_have_seed_0(tmp_path):
    rows = [[0.5, 0.5, 10, 90, 7, 3], [0.5, 0.5, 20, 100, 7, 1234, 0]]
    folder = write_generation(tmp_path / "frostbite", 2, [0.5, 0.5, 10, 90, 7, 3, 0.005], rows)
    shutil.copy(shared_file(f"{GOLDEN}/snapshots/ga_atari.h5"), folder / "snapshot_parent_0002.h5")
    (first, _), (second, episode) = (vine.offspring(folder, 2, row) for row in (0, 1))
    noise = noise_table()[1234:][: len(first.theta)]
    np.testing.assert_allclose(second.theta - first.theta, 0.005 * noise, atol=1e-6)
    assert (episode.seed, episode.cutoff, second.spec.env.id) == (0, 100, "frostbite")


@pytest.mark.parametrize(
    ("generation", "offspring", "message"), [(96, 0, "the nearest is 97"), (97, 200, "0 to 199")]
)
def test_offspring_that_cannot_be_replayed(tmp_path, refusal, generation, offspring, message):
    choice = ["--generation", generation, "--offspring", offspring]
    assert message in refusal("viz", shared_file(VINE), *choice, "--out", tmp_path / "a.mp4")


def test_two_walkers_each_stay_in_the_middle_of_their_own_picture():
    def middle_of_the_walker(scene):
        red, green, _ = np.array(scene.picture(480), int).transpose(2, 0, 1)
        return np.nonzero(red > green + 30)[1].mean()

    file = shared_file(HUMANOID)
    with played(file, max_steps=400) as far, played(file, max_steps=1) as near:
        before = near.picture(480)
        far.advance_to(400)
        assert far.outcome.behaviour[0] > 5  # metres
        assert middle_of_the_walker(far) == pytest.approx(240, abs=30)
        assert near.picture(480) == before


def test_where_mujoco_cannot_render_one_line_gives_the_remedy(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    monkeypatch.setattr(cameras, "_works", lambda platform: False)
    assert main.run(["viz", str(shared_file(HUMANOID)), "--out", str(tmp_path / "a.mp4")]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "apt install libegl1" in line


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_platform_that_needs_a_display_is_refused_without_one(tmp_path):
    command = ["-m", "rlrepro", "viz", shared_file(HUMANOID), "--out", tmp_path / "a.mp4"]
    result = subprocess.run(
        [sys.executable, *command], env={"MUJOCO_GL": "glfw"}, capture_output=True, text=True
    )
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert "MUJOCO_GL=glfw; unset it" in line
