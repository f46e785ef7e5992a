"""Sticky actions, other frame skips, and other cartridges."""

import hashlib
import os
import shutil
from contextlib import closing

import ale_py
import gymnasium
import numpy as np
import pytest

from rlrepro.errors import InputError
from rlrepro.gym_tf import ids
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import NativeAtari, make_atari
from rlrepro.gym_tf.atari.plain import PlainAtari, SplitMix64
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.config import pins
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm

STICKY = EnvConfig(id="seaquest", repeat_action_probability=0.25, frames_per_step=(2, 4))
BOXER_X = 32  # in Boxing's RAM: the player
RIGHT, LEFT = 3, 4


def spelt_out(typed, **keys):
    return ids.spelt_out(EnvConfig(id=typed, **keys), ids.resolve(typed))


def test_the_generator_gives_the_reference_numbers():
    random = SplitMix64(1234567)
    assert [random(), random()] == [6457827717110365317, 3203168211198807973]


def test_every_id_of_ale_py_means_what_it_registers():
    gymnasium.register_envs(ale_py)
    specs = [s for s in gymnasium.registry.values() if "ale_py" in str(s.entry_point)]
    assert len(specs) > 300
    for spec in specs:
        config, skip = spelt_out(spec.id), spec.kwargs["frameskip"]
        sticks = spec.kwargs["repeat_action_probability"]
        assert (config.id, config.repeat_action_probability or 0) == (spec.kwargs["game"], sticks)
        assert config.frame_range == ((2, 4) if skip == (2, 5) else (4, 4))
        assert bool(config.unlike_the_papers()) == (sticks > 0 or skip == (2, 5))


@pytest.mark.parametrize(
    ("typed", "keys", "sticks", "frames", "steps"),
    [
        ("ALE/Pong-v5", {}, 0.25, (4, 4), 27_000),
        ("ALE/Pong", {}, 0.25, (4, 4), 27_000),
        ("gym.PongDeterministic-v0", {"max_episode_steps": 9}, 0.25, (4, 4), 9),
        ("ALE/Pong-v5", {"repeat_action_probability": 0}, 0, (4, 4), 27_000),
        ("pong", {"repeat_action_probability": 0.1, "frames_per_step": 5}, 0.1, (5, 5), 80_000),
        ("SpaceInvadersDeterministic-v4", {"preprocessing": "area"}, None, (3, 3), 100_000),
        ("SpaceInvadersNoFrameskip-v4", {}, None, (4, 4), 100_000),
    ],
)
def test_a_key_overrules_the_id_and_both_outlast_the_spelling(typed, keys, sticks, frames, steps):
    config = spelt_out(typed, **keys)
    assert (config.repeat_action_probability, config.frame_range) == (sticks, frames)
    assert games.step_limit(config) == steps
    assert ids.spelt_out(config, config.id) == config


def test_the_papers_ids_are_the_bare_game():
    assert spelt_out("PongNoFrameskip-v4") == spelt_out("PongDeterministic-v4") == spelt_out("pong")


def test_ataris_keys_are_refused_elsewhere():
    with pytest.raises(InputError, match=r"env\.repeat_action_probability is for Atari games"):
        spelt_out("CartPole-v1", repeat_action_probability=0.25)


def frames_to_turn(act, ram):
    """The mean time that the boxer takes to follow the joystick, which turns every 8 frames."""
    delays = []
    for turn in range(800):
        action, direction = (RIGHT, 1) if turn % 2 else (LEFT, -1)
        places = [int(ram()[BOXER_X])]
        for _ in range(8):
            act(action)
            places.append(int(ram()[BOXER_X]))
        delays += np.flatnonzero(np.diff(places) == direction)[:1].tolist()
    assert len(delays) > 600
    return np.mean(delays)


def test_actions_stick_as_often_as_in_ales_own():
    def in_ale(chance):
        ale = games.load_emulator("boxing")
        ale.setFloat("repeat_action_probability", chance)
        ale.loadROM(games.rom_path("boxing"))
        return frames_to_turn(ale.act, ale.getRAM)

    game = PlainAtari(EnvConfig(id="boxing", repeat_action_probability=0.25))
    game.reset(seed=0)
    ours, theirs, prompt = frames_to_turn(game._frame, game.behaviour), in_ale(0.25), in_ale(0)
    assert theirs - prompt > 0.2
    assert ours == pytest.approx(theirs, abs=0.05)


def test_a_quarter_of_the_frames_stick():
    game, stuck = PlainAtari(EnvConfig(id="boxing", repeat_action_probability=0.25)), 0
    game.reset(seed=0)
    for _ in range(4000):
        game._frame(pushed := RIGHT if game.held == LEFT else LEFT)
        stuck += game.held != pushed
    assert stuck == pytest.approx(1000, abs=82)  # three standard errors


def play_alike(config, steps=60):
    """Two native slots on two threads, one of them restored half way, and the plain games."""
    seeds, rng = np.array([7, 37]), np.random.default_rng(0)
    env, plains = NativeAtari(config, 2, workers=2), [PlainAtari(config), PlainAtari(config)]
    env.reset([0, 1], seeds)
    for plain, seed in zip(plains, seeds.tolist(), strict=True):
        plain.reset(seed=seed)
    for step, action in enumerate(rng.integers(plains[0].action_space.n, size=steps)):
        if step == steps // 2:
            saved, env = env.state(), NativeAtari(config, 2)
            env.restore(saved)
        rewards = env.step([0, 1], [action, action]).reward
        assert rewards.numpy().tolist() == [plain.step(action)[1] for plain in plains]
        np.testing.assert_array_equal(env.observation([0, 1]), [plain.stack for plain in plains])
    return plains


def test_a_random_game_is_decided_by_its_whole_seed_on_both_backends(native):
    first, second = play_alike(STICKY)
    assert (first.stack != second.stack).any()  # though both start with 8 no-ops
    assert (STICKY.start_of(37), EnvConfig(id="seaquest").start_of(37)) == (37, 7)


def test_a_snapshot_tells_apart_games_that_differ_only_in_their_luck(either_backend):
    env = make_atari(STICKY.model_copy(update={"fire_at_start": False}), 2)
    env.reset([0, 1], np.array([7, 37]))
    (machine, rest), (same_machine, other_rest) = env.snapshot(0), env.snapshot(1)
    assert machine == same_machine
    assert rest != other_rest


@pytest.fixture
def papers_roms():
    if not (folder := os.environ.get("RLREPRO_ROMS")):
        pytest.skip("set RLREPRO_ROMS to the folder atari_roms of atari-py 0.2.6")
    return folder


def test_the_papers_cartridges_are_known(papers_roms):
    names = [name.removesuffix(".bin") for name in os.listdir(papers_roms)]
    sums = {game: games.rom_checksum(game, papers_roms) for game in names if game in games.GAMES}
    assert all(games.is_papers_cartridge(*pair) for pair in sums.items())
    assert sum(md5 != games.rom_checksum(game) for game, md5 in sums.items()) == 31


@pytest.mark.parametrize("game", ["amidar", "assault", "skiing"])
def test_both_backends_play_a_pal_cartridge(native, papers_roms, game):
    plain, _ = play_alike(spelt_out(game, roms=papers_roms, preprocessing="area"))
    assert plain.screens.shape[1] == 250


def test_the_cartridge_in_the_folder_is_played_and_recorded(native, tmp_path, monkeypatch):
    # ale-py's own ROM with one bit changed stands in for the papers' cartridge.
    rom = bytearray(games.rom_path("pong").read_bytes())
    rom[-5] ^= 1
    (tmp_path / "pong.bin").write_bytes(rom)
    monkeypatch.setitem(games._PAPERS_MD5, "pong", md5 := hashlib.md5(rom).hexdigest())
    monkeypatch.chdir(tmp_path)
    config = spelt_out("pong", roms=".")
    assert config.roms == str(tmp_path)
    assert pins.installed(config)["rom-pong"] == md5
    assert "rom-pong" not in pins.relevant(pins.shipped(), config)
    assert not games.is_papers_cartridge("pong", games.rom_checksum("pong"))
    env = NativeAtari(config, 1)
    env.reset([0], np.array([0]))
    assert md5.encode() in env.snapshot(0)[0]
    assert md5.encode() in PlainAtari(config).ale.cloneState().serialize()


def test_a_missing_or_unknown_cartridge_is_refused(tmp_path, monkeypatch):
    monkeypatch.delenv("RLREPRO_ROMS", raising=False)
    moved = EnvConfig(id="pong", roms=str(tmp_path / "on another machine"))
    with pytest.raises(InputError, match=r"there is no .*pong\.bin.*RLREPRO_ROMS"):
        games.info(moved)
    monkeypatch.setenv("RLREPRO_ROMS", str(tmp_path))
    shutil.copy(games.rom_path("pong"), tmp_path)
    assert games.rom_path("pong", moved.roms) == tmp_path / "pong.bin"
    shutil.copy(games.rom_path("breakout"), tmp_path / "pong.bin")
    with pytest.raises(InputError, match="neither ale-py's cartridge nor the papers'"):
        games.info(moved)


def test_a_sticky_rollout_in_one_op_is_the_plain_games_on_any_workers_and_across_a_stop(native):
    keys = {"n_envs": 2, "n_steps": 24, "steps_per_iteration": 48, "cnn_extractor": "nips"}
    keys |= {"noptepochs": 1, "env.max_episode_steps": 15}
    experiment = load_experiment("ppo/atari", env="ALE/Boxing-v5", overrides=keys)
    first, second = (make_algorithm(experiment, Resources(workers=n)) for n in (1, 2))
    with closing(first), closing(second):
        first.step()
        second.restore(saved := first.state())
        [games_so_far], plain = saved["environments"], PlainAtari(experiment.env)
        assert games_so_far["seeds"][0] >= 30  # the op began this episode, with a whole seed
        plain.reset(seed=int(games_so_far["seeds"][0]))
        for action in games_so_far["actions"][: games_so_far["lengths"][0]]:
            plain.step(action)
        np.testing.assert_array_equal(first.train_state.collector.inputs[0], plain.stack)
        first.step()
        second.step()
        np.testing.assert_array_equal(first.policy().theta, second.policy().theta)
