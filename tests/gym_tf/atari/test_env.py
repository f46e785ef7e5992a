import numpy as np
import pytest

from rlrepro.gym_tf.atari import env as atari
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import NativeAtari, make_atari
from rlrepro.gym_tf.atari.plain import PlainAtari
from rlrepro.gym_tf.atari.preprocessing import preprocess
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.runtime import tf
from support import DATA

FROSTBITE = EnvConfig(id="frostbite")


def recording(program):
    return dict(np.load(DATA / "native" / f"atari_preprocess_{program}.npz"))


def seeds(*values):
    return np.array(values, np.int64)


def view(env, slots):
    parts = env.observation(slots), env.final_state(slots), env.lives(slots), env.life_lost(slots)
    return [part.numpy().tobytes() for part in parts]


def plain_view(plains):
    rows = [(g.stack, g.behaviour(), np.int32(g.ale.lives()), g.life_lost) for g in plains]
    return [np.array(part).tobytes() for part in zip(*rows, strict=True)]


@pytest.mark.parametrize(
    ("program", "preprocessing", "tolerance"), [("gpu", "bilinear", 5e-5), ("es", "antialiased", 0)]
)
def test_upstreams_episode_replays(either_backend, program, preprocessing, tolerance):
    golden = recording(program)
    env = make_atari(EnvConfig(id="frostbite", preprocessing=preprocessing), 1)
    env.reset([0], seeds(golden["noops"] - 1))
    for step, ram in enumerate(golden["ram"]):
        if step:
            reward, terminated, truncated = env.step([0], golden["actions"][step - 1 : step])
            assert reward.numpy()[0] == golden["rewards"][step - 1]
            assert (terminated.numpy()[0], truncated.numpy()[0]) == (golden["dones"][step - 1], 0)
        np.testing.assert_array_equal(env.final_state([0])[0], ram)
        if step < len(golden["obs"]):
            np.testing.assert_allclose(env.observation([0])[0], golden["obs"][step], 0, tolerance)


def test_raw_screens_and_the_palette_are_upstreams(native):
    golden, env = recording("gpu"), NativeAtari(FROSTBITE, 1, preprocess=False)
    env.reset([0], seeds(golden["noops"] - 1))
    env.step([0], golden["actions"][:1])
    screens = env.screens([0]).numpy()[0]
    np.testing.assert_array_equal(screens, golden["screens"][1])
    np.testing.assert_array_equal(env.palette[screens], golden["palette_rgb"][screens])


def test_rgb_screens_are_upstreams(either_backend):
    golden, env = recording("gpu"), make_atari(FROSTBITE, 1)
    env.reset([0], seeds(golden["noops"] - 1))
    env.step([0], golden["actions"][:1])
    np.testing.assert_array_equal(
        env.rgb_screens([0])[0], golden["palette_rgb"][golden["screens"][1]]
    )


def test_area_preprocessing_is_the_rounded_mean_of_what_each_cell_covers():
    screens = recording("es")["screens"][20]
    grey = np.rint(screens.max(axis=0) @ [0.299, 0.587, 0.114])
    # On a grid of 420 by 3,360, every output cell covers whole cells.
    means = grey.repeat(2, axis=0).repeat(21, axis=1).reshape(84, 5, 84, 40).mean(axis=(1, 3))
    assert np.abs(preprocess("area", screens) * 255 - means).max() < 0.501


@pytest.mark.parametrize(
    ("game", "preprocessing"),
    [
        ("seaquest", "bilinear"),
        ("air_raid", "antialiased"),
        ("breakout", "area"),
        ("pong", "opencv_linear"),
    ],
)
def test_any_subset_of_slots_has_the_bits_of_the_plain_game(native, game, preprocessing):
    config, rng = EnvConfig(id=game, preprocessing=preprocessing), np.random.default_rng(0)
    env, plains = NativeAtari(config, 3, workers=2), [PlainAtari(config) for _ in range(3)]
    for turn in range(60):
        slots = rng.permutation(3)[: rng.integers(4) if turn else 3].astype(np.int32)
        if turn % 25 == 0:
            env.reset(slots, starts := rng.integers(1000, size=len(slots)))
            for slot, seed in zip(slots, starts.tolist(), strict=True):
                plains[slot].reset(seed=seed)
        actions = rng.integers(4, size=len(slots))
        expected = [plains[s].step(a)[1:4] for s, a in zip(slots, actions, strict=True)]
        assert list(zip(*map(np.asarray, env.step(slots, actions)), strict=True)) == expected
        assert view(env, [0, 1, 2]) == plain_view(plains)


def test_opencv_linear_preprocessing_is_the_bilinear_filter_on_the_swapped_grey():
    screens = recording("es")["screens"][20]
    grey = (screens.max(axis=0) * [0.2126, 0.0722, 0.7152]).sum(axis=-1).astype(np.uint8)
    resized = tf.image.resize(grey[..., None], (84, 84), "bilinear")[..., 0]
    assert np.abs(preprocess("opencv_linear", screens) * 255 - resized).max() < 0.51


@pytest.mark.parametrize("padding", ["zeros", "repeat"])
def test_a_lost_life_restarts_the_stack_and_breakout_ends_unserved(native, padding):
    config = EnvConfig(
        id="breakout", preprocessing="area", stack_padding=padding, restart_after_lost_life=True
    )
    env, plain, lost = NativeAtari(config, 1), PlainAtari(config), 0
    env.reset([0], seeds(3))
    plain.reset(seed=3)
    for _ in range(200):
        assert tuple(np.ravel(env.step([0], [0]))) == plain.step(0)[1:4]
        assert view(env, [0]) == plain_view([plain])
        if plain.ale.game_over():
            break
        if plain.life_lost:
            lost += 1
            newest = plain.stack[..., 3:]
            assert newest.any()
            assert (plain.stack[..., :3] == newest * (padding == "repeat")).all()
    assert (lost, plain.ale.game_over()) == (4, True)
    resumed = NativeAtari(config, 1)
    resumed.restore(env.state())
    assert view(resumed, [0]) == view(env, [0])


def test_a_restart_plays_a_no_op_and_actions_1_and_2_and_keeps_their_rewards():
    restarting = PlainAtari(EnvConfig(id="space_invaders", restart_after_lost_life=True))
    by_hand = PlainAtari(EnvConfig(id="space_invaders"))
    for game in restarting, by_hand:
        game.reset(seed=0)
    while not restarting.life_lost:
        reward, expected = restarting.step(4)[1], by_hand.step(4)[1]
    assert reward == expected + sum(by_hand.step(action)[1] for action in (0, 1, 2))
    assert restarting.ale.cloneState().serialize() == by_hand.ale.cloneState().serialize()


def test_without_fire_at_start_only_the_no_ops_are_played(either_backend):
    env, bare = (
        make_atari(EnvConfig(id="breakout", fire_at_start=False), 1),
        games.load_emulator("breakout"),
    )
    env.reset([0], seeds(6))
    bare.reset_game()
    for _ in range(7):
        bare.act(0)
    np.testing.assert_array_equal(env.final_state([0])[0], bare.getRAM())


def test_a_loop_in_a_graph_ends_at_the_step_limit_and_the_slot_then_stands_still(either_backend):
    env = make_atari(EnvConfig(id="frostbite", max_episode_steps=10), 2)

    @tf.function(autograph=False)
    def length():
        def turn(steps, _):
            return steps + 1, env.step([1], [3]).truncated[0]

        env.reset([1], seeds(0))
        return tf.while_loop(lambda _, truncated: ~truncated, turn, (0, False))[0]

    assert length() == 10
    before = view(env, [1])
    assert np.ravel(env.step([1], [5])).tolist() == [0, False, True]
    assert view(env, [1]) == before


def test_a_state_saved_on_either_backend_goes_on_natively(native, either_backend):
    first, second = make_atari(FROSTBITE, 3), NativeAtari(FROSTBITE, 3, workers=2)
    first.reset([0, 2], seeds(4, 59))
    for step in range(30):
        first.step([0, 2][: 1 + step % 2], [step % 18, 5][: 1 + step % 2])
    second.restore(first.state())
    assert view(first, [0, 2]) == view(second, [0, 2])
    for env in first, second:
        env.step([0, 2], [2, 5])
    assert view(first, [0, 2]) == view(second, [0, 2])
    assert first.snapshot(2)[0] == second.snapshot(2)[0]


def test_a_key_heeds_every_byte_but_the_frame_counters_and_the_idle_clock(native):
    env = NativeAtari(FROSTBITE, 1)
    env.reset([0], seeds(0))
    machine, _ = env.snapshot(0)
    flipped = [machine[:i] + bytes([byte ^ 1]) + machine[i + 1 :] for i, byte in enumerate(machine)]
    assert list(map(atari.without_age, flipped)).count(atari.without_age(machine)) == 8 + 4


def test_the_state_of_another_ale_release_is_taken_whole(monkeypatch, caplog):
    monkeypatch.setattr("ale_py.__version__", "0.13.0")
    monkeypatch.setattr(atari, "_knows_layout", atari._knows_layout.__wrapped__)
    assert atari.without_age(bytes(range(99))) == bytes(range(99))
    assert "played in full" in caplog.text


def test_misuse_is_refused_with_the_reason(either_backend):
    env = make_atari(FROSTBITE, 2)
    env.reset([0], seeds(0))
    for slots, actions, reason in [
        ([2], [0], "no slot 2"),
        ([-1], [0], "no slot -1"),
        ([0, 0], [0, 0], "given twice"),
        ([0], [18], "action 18 is outside 0 to 17"),
        ([1], [0], "never been reset"),
    ]:
        with pytest.raises((tf.errors.InvalidArgumentError, ValueError), match=reason):
            env.step(slots, actions)


@pytest.mark.parametrize(
    "game",
    [
        game if game in ("qbert", "tetris") else pytest.param(game, marks=pytest.mark.regression)
        for game in games.GAMES
    ],
)
def test_a_used_console_plays_as_a_new_plain_one(native, game):
    """The resets of Q*bert and Tetris end within a frame, which ALE's saved states leave out."""
    config, rng = EnvConfig(id=game), np.random.default_rng(0)
    env, plain = NativeAtari(config, 1), PlainAtari(config)
    earlier, later = rng.integers(plain.action_space.n, size=(2, 100, 1))
    env.reset([0], seeds(29))
    for action in earlier:
        env.step([0], action)
    env.reset([0], seeds(0))
    plain.reset(seed=0)
    for action in later:
        assert view(env, [0]) == plain_view([plain])
        assert env.step([0], action).reward[0] == plain.step(action[0])[1]
