"""The XLA player against its plain twin, which steps Gymnasium."""

import numpy as np
import pytest

from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.players.compiled import CompiledPlayer
from rlrepro.core.players.compiled_loop import SEGMENT
from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.errors import RunError
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.neuroevolution.genomes.models import ModelSettings, build_model

CASES = {
    "CartPole-v1": {"activation": "lrelu"},
    "Pendulum-v1": {"activation": "tanh", "action_noise": 0.3},
    "MountainCarContinuous-v0": {"activation": "elu", "action_bins": 3},
    "maze": {"activation": "relu"},
}


def spec_for(env_id):
    env = EnvConfig(id=env_id)
    info = registry.describe(env)
    settings = ModelSettings(model="SimpleClassifier", hidden=(5,), **CASES[env_id])
    architecture = build_model(settings, info.observation, info.action).architecture
    normaliser = None
    if env_id == "Pendulum-v1":
        normaliser = Normaliser(np.float32([0.1, -0.2, 0.3]), np.float32([0.5, 0.1, 2]), 5.0)
    return PolicySpec(architecture, env, info.observation, info.action, normaliser)


def random_weights(spec, count):
    return np.random.default_rng(0).standard_normal((count, spec.architecture.num_params), "f4")


def play_each(player, thetas, episodes):
    return [o for _, outcomes in player.play_each(list(thetas), episodes) for o in outcomes]


@pytest.mark.parametrize("env_id", CASES)
def test_it_agrees_with_the_plain_player(env_id):
    """Over 25 steps, before rounding has grown into another path. Seed 0 is a seed too."""
    spec, recording = spec_for(env_id), Recording("trajectory", trace=True)
    observe = spec.normaliser is not None
    episodes = [Episode(seed, 25, sample=seed % 2 == 1, observe=observe) for seed in range(6)]
    thetas = random_weights(spec, len(episodes))
    fast = play_each(CompiledPlayer(spec, recording), thetas, episodes)
    plain = StepwisePlayer(spec, recording)
    for theta, episode, ours in zip(thetas, episodes, fast, strict=True):
        [twin] = plain.play(theta, [episode])
        assert (ours.length, ours.cut, ours.sign_score) == (twin.length, twin.cut, twin.sign_score)
        assert ours.score == pytest.approx(twin.score, rel=1e-3)
        np.testing.assert_allclose(ours.behaviour, twin.behaviour, atol=5e-3)
        np.testing.assert_allclose(ours.trace.actions, twin.trace.actions, atol=5e-3)
        if observe:
            np.testing.assert_allclose(ours.observation_sums, twin.observation_sums, 1e-3, 1e-2)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "maze"])
def test_an_episode_depends_on_neither_its_lane_nor_its_neighbours(env_id):
    spec = spec_for(env_id)
    player, thetas = CompiledPlayer(spec), random_weights(spec, 70)
    episodes = [Episode(seed, sample=True) for seed in range(70)]
    together = [outcome.score for outcome in play_each(player, thetas, episodes)]
    backwards = [outcome.score for outcome in play_each(player, thetas[::-1], episodes[::-1])]
    assert together == backwards[::-1]
    assert player.play(thetas[37], episodes[37:38])[0].score == together[37]


def test_recording_changes_no_bit_of_an_episode_longer_than_a_call():
    spec = spec_for("MountainCarContinuous-v0")
    theta, episodes = np.zeros(spec.architecture.num_params, "f4"), [Episode(3, SEGMENT + 9)]
    [quick] = CompiledPlayer(spec).play(theta, episodes)
    [traced] = CompiledPlayer(spec, Recording(trace=True)).play(theta, episodes)
    assert (quick.length, quick.score) == (SEGMENT + 9, traced.score)
    assert quick.behaviour.tolist() == traced.behaviour.tolist()


def test_weights_that_are_not_finite_name_the_episode():
    spec = spec_for("Pendulum-v1")
    with pytest.raises(RunError, match="episode with seed 7: the return is nan"):
        CompiledPlayer(spec).play(np.nan * random_weights(spec, 1)[0], [Episode(7)])
