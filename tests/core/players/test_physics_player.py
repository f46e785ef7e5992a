from contextlib import closing

import numpy as np
import pytest

from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import Normaliser, PolicySpec
from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.players.physics import PhysicsPlayer
from rlrepro.core.players.select import player_type
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.errors import RunError
from rlrepro.gym_tf.registry import describe
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm

pytestmark = pytest.mark.usefixtures("native")


def random_policy(name, head, normalised=True):
    env, rng = EnvConfig(id=name), np.random.default_rng(0)
    info = describe(env)
    last = "tanh" if head.kind == "squashed" else "linear"
    layers = (
        Layer(kind="dense", name="hidden", units=70, activation="tanh"),
        Layer(kind="dense", name="out", units=info.action.shape[0], activation=last),
    )
    architecture = Architecture(input_shape=info.observation.shape, layers=layers, head=head)
    mean, std = rng.uniform(0.2, 1, (2, *info.observation.shape)).astype(np.float32)
    normaliser = Normaliser(mean, std, 2.0) if normalised else None
    spec = PolicySpec(architecture, env, info.observation, info.action, normaliser)
    return spec, rng.normal(0, 0.1, architecture.num_params).astype(np.float32)


def play(player, spec, theta, episodes, recording=Recording("trajectory", trace=True)):
    with closing(player(spec, recording)) as playing:
        return playing.play(theta, episodes)


@pytest.mark.parametrize(
    ("name", "head", "normalised"),
    [
        ("Humanoid-v1-isotropic", Head(kind="identity", noise_std=0.01), True),
        ("Hopper-v4", Head(kind="gaussian"), True),
        ("InvertedPendulum-v4", Head(kind="squashed"), False),
    ],
)
def test_it_plays_as_the_stepwise_player_does(name, head, normalised):
    """Briefly, since the last bits of the two networks differ, and a fall magnifies that."""
    spec, theta = random_policy(name, head, normalised)
    assert PhysicsPlayer.supports(spec)
    episodes = [Episode(3, 8, sample=True, observe=True), Episode(4, 8), Episode(5, 1)]
    ours, plain = (play(p, spec, theta, episodes) for p in (PhysicsPlayer, StepwisePlayer))
    for found, expected in zip(ours, plain, strict=True):
        for a, b in zip(
            [*found[:-1], *found.trace], [*expected[:-1], *expected.trace], strict=True
        ):
            assert a is b is None or np.shape(a) == np.shape(b)
            assert a is b is None or np.allclose(a, b, rtol=1e-3, atol=1e-3)


def test_a_long_episode_is_that_of_its_own_actions_on_any_instruction_set(monkeypatch):
    spec, theta = random_policy("HalfCheetah-v4", Head(kind="gaussian"))
    episodes = [Episode(1, sample=True), Episode(1, 300, sample=True)]
    whole, part = play(PhysicsPlayer, spec, theta, episodes)
    assert (whole.length, whole.cut, part.length, part.cut) == (1000, False, 300, True)
    np.testing.assert_array_equal(whole.trace.actions[:300], part.trace.actions)

    twin = StepwisePlayer(spec)._env
    twin.reset(seed=1)
    assert sum(twin.step(a)[1] for a in whole.trace.actions) == pytest.approx(whole.score, abs=1e-3)
    for instructions in "avx2", "generic":
        monkeypatch.setenv("RLREPRO_INSTRUCTIONS", instructions)
        assert play(PhysicsPlayer, spec, theta, episodes[:1])[0].score == whole.score


def test_weights_that_are_not_finite_fail_with_the_twins_words():
    spec, theta = random_policy("Hopper-v4", Head(kind="identity"))
    words = "^environment Hopper-v4, step 1 of the episode with seed 2: the policy's .* finite$"
    for player in PhysicsPlayer, StepwisePlayer:
        with pytest.raises(RunError, match=words):
            play(player, spec, theta * np.nan, [Episode(2)])


def test_a_cancelled_player_stops():
    spec, theta = random_policy("Hopper-v4", Head(kind="identity"))
    player = PhysicsPlayer(spec)
    player.cancel()
    with pytest.raises(RunError, match="cancelled"):
        player.play(theta, [Episode(0)])


def test_a_generation_on_humanoid_has_the_same_bits_on_any_threads():
    keys = {"population": 8, "test_episodes": 0, "observation_share": 0.5}
    experiment, weights = load_experiment("es/humanoid", overrides=keys), []
    for workers in 1, 3:
        with closing(make_algorithm(experiment, Resources(workers=workers))) as es:
            es.step()
            es.step()
            assert player_type(es.policy().spec) is PhysicsPlayer
            weights.append(es.policy().theta)
    np.testing.assert_array_equal(*weights)
