import json
from dataclasses import replace

import numpy as np
import pytest

import rlrepro
from rlrepro.core.network import indexed
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.atari import AtariPlayer
from rlrepro.core.players.atari_drivers import Stretch, load_actor
from rlrepro.core.players.atari_sharing import STRETCH_CACHE, StretchCache
from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.core.policy import Policy, save_policy
from rlrepro.errors import RunError
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import NativeAtari
from rlrepro.gym_tf.native.backend import compiled_ops
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.neuroevolution.genomes.models import build_model, initial_weights
from rlrepro.runs.evaluation import select
from support import DATA, shared_file

EVERYTHING = Recording("trajectory", trace=True)


@pytest.fixture(autouse=True)
def _nothing_shared_yet():
    STRETCH_CACHE.clear()


def frostbite_frames():
    return np.load(DATA / "native" / "atari_preprocess_gpu.npz")["obs"]


def restless_policy(game="frostbite", seed=0, **limits):
    """Batch norm makes a random network heed the screen, where a plain one holds one action."""
    env = EnvConfig(id=game, **limits)
    info = games.info(env)
    model = build_model("ESAtariPolicy", info.observation, info.action)
    console, reference = NativeAtari(env.model_copy(update={"max_episode_steps": None}), 1), []
    console.reset([0], np.array([0]))
    for step in range(128):
        console.step([0], [step // 8 % info.action.choices[0]])
        reference += [console.observation([0])[0]] if step % 8 == 0 else []
    spaces = info.observation, info.action
    spec = PolicySpec(model.architecture, env, *spaces, reference_batch=np.array(reference))
    return spec, initial_weights(model, np.random.default_rng(seed))


def facts(outcome):
    steps = outcome.behaviour, outcome.trace.actions, outcome.trace.rewards
    return *outcome[:3], outcome.cut, *(column.tobytes() for column in steps)


@pytest.mark.parametrize(
    "backend", ["native", pytest.param("portable", marks=pytest.mark.regression)]
)
def test_the_published_genome_gives_its_30_scores(native, monkeypatch, backend):
    monkeypatch.setenv("RLREPRO_BACKEND", backend)
    path = shared_file("golden/neuroevolution/gpu_trained_frostbite.json")
    starts = json.loads(path.read_text())["starts"]
    result = rlrepro.evaluate(path, all_starts=True)
    assert list(result.returns) == [start["score"] for start in starts]
    assert list(result.lengths) == [start["steps"] for start in starts]


@pytest.mark.parametrize("seed", range(6))
def test_the_actor_has_the_bits_of_the_ops_whatever_it_saw_before(native, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setenv("RLREPRO_INSTRUCTIONS", ["", "avx2", "generic"][seed % 3])
    layers = [
        Layer(
            kind="conv" if number < seed % 4 else "dense",
            name=f"layer{number}",
            units=int(rng.integers(1, 24)),
            size=int(rng.integers(1, 7)),
            stride=int(rng.integers(1, 4)),
            padding=str(rng.choice(["same", "valid"])),
            activation=str(rng.choice(["relu", "tanh", "elu", "lrelu"])),
        )
        for number in range(4)
    ]
    architecture = Architecture(input_shape=(84, 84, 4), layers=layers, head=Head(kind="argmax"))
    theta = 0.1 * rng.standard_normal(architecture.num_params, np.float32)
    images = frostbite_frames()[[0, 1, 2, 2, 2, 2, 30, 31]]
    images[3:5, 0, 0, 0] = images[4, 83, 83, 3] = 0.5
    weights = indexed.WeightLoader(architecture).load(theta, None)
    actor = load_actor(layers, weights)
    seen = [compiled_ops().rlrepro_actor_outputs(actor, image) for image in images]
    np.testing.assert_array_equal(seen, indexed.forward(layers, weights, images), strict=True)
    assert len(np.unique(seen, axis=0)) > 3


def test_episodes_are_those_of_the_plain_player(native, either_backend):
    spec, theta = restless_policy()
    episodes = [Episode(3, 70), Episode(33, 20), Episode(8, 10, observe=True)]
    fast = AtariPlayer(spec, EVERYTHING).play(theta, episodes)
    plain = StepwisePlayer(spec, EVERYTHING).play(theta, episodes)
    assert list(map(facts, fast)) == list(map(facts, plain))
    assert len(set(fast[0].trace.actions)) > 2


def test_with_sticky_actions_the_whole_seed_decides_an_episode(native, either_backend):
    spec, theta = restless_policy(repeat_action_probability=0.25)
    episodes = [Episode(3, 60), Episode(33, 60)]
    fast = list(map(facts, AtariPlayer(spec, EVERYTHING).play(theta, episodes)))
    assert fast == list(map(facts, StepwisePlayer(spec, EVERYTHING).play(theta, episodes)))
    assert fast[0] != fast[1]


def test_an_id_says_whether_a_stored_policy_plays_with_sticky_actions(native, tmp_path):
    def chance(env):
        return select(tmp_path / "a.h5", env=env).policy.spec.env.repeat_action_probability

    save_policy(Policy(*restless_policy(repeat_action_probability=0.5)), tmp_path / "a.h5")
    ids = "ALE/Frostbite-v5", "FrostbiteNoFrameskip-v4", "frostbite"
    assert list(map(chance, ids)) == [0.25, None, 0.5]


def test_sampled_episodes_are_those_of_the_plain_player(native, either_backend):
    spec, theta = restless_policy()
    drawing = spec.architecture.model_copy(update={"head": Head(kind="categorical")})
    spec = replace(spec, architecture=drawing)
    player = AtariPlayer(spec, EVERYTHING)
    player._driver.longest_stretch = 16
    episodes = [Episode(3, 40, sample=True), Episode(33, 40, sample=True), Episode(3, 40)]
    fast = list(map(facts, player.play(theta, episodes)))
    assert fast == list(map(facts, StepwisePlayer(spec, EVERYTHING).play(theta, episodes)))
    assert len(set(fast)) == 3
    assert player.steps_emulated >= 120


@pytest.mark.regression
def test_a_stalled_game_is_emulated_only_until_it_repeats(native, monkeypatch):
    """Breakout counts frames in 16 bits, so it repeats after 16,384 steps."""
    spec, theta = restless_policy("breakout")
    player = AtariPlayer(spec, EVERYTHING)
    [whole] = player.play(0 * theta, [Episode(0)])
    assert (whole.length, player.steps_emulated // 1000) == (100_000, 16)
    monkeypatch.setattr(NativeAtari, "state_key", lambda *_: object())
    [emulated] = player.play(0 * theta, [Episode(0, 18_000)])
    np.testing.assert_array_equal(whole.behaviour[:18_000], emulated.behaviour)


@pytest.mark.parametrize("game", ["frostbite", "asterix", "qbert"])
def test_shared_episodes_are_those_played_alone(native, game):
    spec, theta = restless_policy(game)
    player = AtariPlayer(spec, EVERYTHING)
    episodes = [Episode(0, 150), Episode(16, 400), Episode(4, 500), Episode(30, 7), Episode(1, 90)]
    alone = [facts(player.play(theta, [episode])[0]) for episode in episodes]
    assert list(map(facts, player.play(theta, episodes[:2]))) == alone[:2]
    assert list(map(facts, player.play(theta, episodes))) == alone
    emulated = player.steps_emulated
    assert list(map(facts, player.play(theta, episodes[::-1]))) == alone[::-1]
    assert player.steps_emulated == emulated


def test_merged_episodes_are_played_once_and_keep_their_own_cutoffs(native):
    """A Frostbite policy that holds one action plays the same game after any four more no-ops."""
    spec, theta = restless_policy()
    theta[:] = 0
    theta[-13] = 1
    player = AtariPlayer(spec, EVERYTHING)
    episodes = [Episode(16, 200), Episode(0, 200), Episode(8), Episode(4), Episode(12, 300)]
    shared = player.play(theta, episodes)
    assert player.steps_emulated < sum(outcome.length for outcome in shared) / 2
    assert list(map(facts, shared)) == [facts(player.play(theta, [e])[0]) for e in episodes]


def test_another_policy_shares_nothing(native):
    (spec, first), (_, second) = restless_policy(seed=0), restless_policy(seed=1)
    player, episodes = AtariPlayer(spec, EVERYTHING), [Episode(0, 40), Episode(1, 40)]
    before = player.play(first, episodes)[0]
    after = player.play(second, episodes)[0]
    assert facts(before) != facts(after) == facts(player.play(second, episodes[:1])[0])


def test_the_environments_limit_ends_an_episode_and_a_cutoff_cuts_it(native):
    spec, theta = restless_policy(max_episode_steps=12)
    outcomes = AtariPlayer(spec).play(theta, [Episode(0), Episode(0, 12), Episode(0, 11)])
    assert [(o.length, o.cut) for o in outcomes] == [(12, False), (12, False), (11, True)]


def test_a_saved_policy_that_never_fires_finishes_breakout(native, tmp_path):
    spec, theta = restless_policy("breakout", restart_after_lost_life=True, max_episode_steps=400)
    save_policy(Policy(spec, 0 * theta), tmp_path / "idle.h5")
    assert max(rlrepro.evaluate(tmp_path / "idle.h5", episodes=2).lengths) < 400
    unserved = replace(spec, env=spec.env.model_copy(update={"restart_after_lost_life": False}))
    outcomes = AtariPlayer(unserved).play(0 * theta, [Episode(0), Episode(1)])
    assert [outcome.length for outcome in outcomes] == [400, 400]


def test_a_cancelled_player_stops(native):
    spec, theta = restless_policy()
    player = AtariPlayer(spec)
    player.cancel()
    with pytest.raises(RunError, match="cancelled"):
        player.play(theta, [Episode(0)])


def test_the_cache_drops_the_least_recent_policy_and_never_outgrows_its_bound():
    cache, stretch = (
        StretchCache(most_steps=10),
        Stretch(*np.zeros((3, 4)), False),
    )
    cache.add("a", 1, stretch, b"")
    cache.add("b", 1, stretch, b"")
    assert cache.find("a", 1)
    cache.add("c", 1, stretch, b"")
    assert [bool(cache.find(policy, 1)) for policy in "abc"] == [True, False, True]
    cache.add("c", 2, stretch, b"")
    cache.add("c", 3, stretch, b"")
    assert [bool(cache.find("c", start)) for start in (1, 2, 3)] == [True, True, False]
