from contextlib import closing

import numpy as np
import pytest
from agent_helpers import Recording, agent, assert_close, env_shaped
from gymnasium import spaces

from rlrepro.agents.networks.distributions import Categorical, Gaussian
from rlrepro.agents.networks.initialisers import initial_theta
from rlrepro.agents.parts.normalisation import Moments, RewardScale
from rlrepro.agents.parts.optimisers import Optimiser
from rlrepro.agents.parts.returns import generalised_advantages
from rlrepro.agents.settings import AgentSettings, NormalisationSettings
from rlrepro.core.compiler import Compiler
from rlrepro.core.network.actions import sample
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.forward import Network
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.gym_tf.spec import EnvConfig, Space
from rlrepro.system.arrays import GRAPH, NUMPY
from rlrepro.system.runtime import tf

THREE_CHOICES = Space(kind="discrete", choices=(3,))


@pytest.fixture
def compiled():
    with closing(Compiler()) as compiler:
        yield compiler


def test_optimisers_match_tensorflow_1_and_keras_2(compiled):
    golden = Recording("optimizers")
    optimisers = {
        "tf1_adam": Optimiser("adam", 1e-8),
        "tf1_adam_ppo2": Optimiser("adam", 1e-5),
        "tf1_rmsprop": Optimiser("rmsprop", 1e-5),
        "keras2_adam": Optimiser("adam", 1e-7),
        "keras2_rmsprop": Optimiser("rmsprop_outer_epsilon", 0.1),
    }

    def step_each(states, gradient):
        states = {n: o.apply(*states[n], 0.0, gradient, 1e-3)[:2] for n, o in optimisers.items()}
        return states, {name: theta for name, (theta, _) in states.items()}

    start = {name: (np.zeros(6, "f4"), each.initial(6)) for name, each in optimisers.items()}
    paths = compiled(lambda *given: GRAPH.scan(step_each, *given)[1])(start, golden["batch/grads"])
    for name, path in paths.items():
        recorded = path[golden["batch/record_after"] - 1]
        np.testing.assert_allclose(recorded, golden[f"out/{name}"], rtol=2e-4, err_msg=name)


def test_a_norm_beyond_float32_is_clipped_and_nothing_worse_is_applied(compiled):
    # With alpha 0 and a huge epsilon, a step is the clipped gradient itself.
    optimiser = Optimiser("rmsprop", 1e12, max_grad_norm=0.5, alpha=0, momentum=0.5)
    apply = compiled(lambda *given: optimiser.apply(*given, 1e6))
    theta, slots = np.zeros(2, "f4"), optimiser.initial(2)

    once = apply(theta, slots, np.float32(1), np.float32([3e30, -4e30]))
    assert_close(once.theta, [-0.3, 0.4])
    assert once.norm == pytest.approx(5e30)
    twice = apply(*once[:2], np.float32(1), np.float32([0, 0]))
    assert_close(twice.theta, [-0.45, 0.6])

    for loss, entry in [(np.nan, 1), (np.inf, 1), (1, np.nan), (1, -np.inf)]:
        refused = apply(*once[:2], np.float32(loss), np.float32([1, entry]))
        assert not refused.ok
        np.testing.assert_equal(refused[:2], once[:2])


def test_an_unclipped_gradient_whose_square_overflows_is_not_applied(compiled):
    adam = Optimiser("adam")
    before = np.zeros(1, "f4"), adam.initial(1)
    after = compiled(lambda *given: adam.apply(*given[:2], 0.0, given[2], 1.0))(
        *before, np.float32([1e30])
    )
    np.testing.assert_equal(after[:3], (*before, False))


def test_rmsprops_mean_square_can_start_at_zero():
    optimiser = Optimiser("rmsprop", 0.09, alpha=0.99, initial_mean_square=0.0)
    applied = optimiser.apply(np.zeros(1, "f4"), optimiser.initial(1), 0.0, np.float32([4]), 1.0)
    assert_close(applied.theta, [-4 / np.sqrt(0.16 + 0.09)])


def test_each_variables_gradient_can_be_clipped_on_its_own():
    optimiser = Optimiser("rmsprop", 1e12, 5.0, alpha=0, variable_sizes=(2, 1))
    gradient = np.float32([30, 40, 2])
    applied = optimiser.apply(np.zeros(3, "f4"), optimiser.initial(3), 0.0, gradient, 1e6)
    assert_close(applied.theta, [-3, -4, -2])


def test_advantages_match_stable_baselines(compiled):
    golden = Recording("sb_gae")
    keys = "rewards", "values", "dones", "last_values"
    rewards, values, dones, last = (golden[f"batch/{key}"] for key in keys)
    ours = compiled(lambda *given: generalised_advantages(*given, 0.99, 0.95))(
        rewards, values, dones.astype(bool), last
    )
    assert_close(ours, golden["out/advantages"])
    assert_close(ours + values, golden["out/returns"])


def test_normalisation_matches_stable_baselines():
    golden = Recording("sb_vecnormalize").arrays
    settings = NormalisationSettings(gamma=0.5, norm_reward_gamma=0.99)
    observed, scale = Moments.initial((3,)), RewardScale.initial(4, settings)
    assert_close(observed.normaliser(NUMPY, 10)(golden["batch/reset_obs"]), golden["out/reset_obs"])
    for step, training in enumerate(golden["batch/training"]):
        seen, rewards, dones = (golden[f"batch/{k}"][step] for k in ("obs", "rewards", "dones"))
        seen, rewards = seen.astype(np.float64), rewards.astype(np.float64)
        if training:
            observed = observed.merged(NUMPY, seen)
            scale = scale.merged(NUMPY, rewards, dones.astype(bool), None, settings)
        for prefix, moments in (("obs", observed), ("ret", scale.moments)):
            for key, ours in zip(("mean", "var", "count"), moments, strict=True):
                assert_close(ours, golden[f"out/{prefix}_{key}"][step])
        assert_close(observed.normaliser(NUMPY, 10)(seen), golden["out/obs"][step])
        assert_close(scale.scale(NUMPY, rewards, 10), golden["out/rewards"][step])


def test_moments_of_any_batches_are_those_of_all_their_rows():
    rows = np.random.default_rng(0).normal(5, 3, (60, 2))
    moments = Moments(np.zeros(2), np.ones(2), np.array(0.0))
    for batch in np.split(rows, [1, 2, 9, 10, 40]):
        moments = moments.merged(NUMPY, batch)
    np.testing.assert_allclose(moments[:2], (rows.mean(0), rows.var(0)), rtol=1e-12)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((2, 3), {"net_arch": [5, {"pi": [4]}], "act_fun": "lrelu"}),
        ((3,), {"policy": "MlpLnLstmPolicy", "n_lstm": 4}),
        # Its frames are told apart by their channel alone, so a reshape would show.
        ((9, 12, 4), {"policy": "CnnLstmPolicy", "cnn_extractor": "pooled_small", "n_lstm": 4}),
    ],
    ids=["dense", "recurrent", "images"],
)
def test_the_trained_network_is_the_one_that_snapshots_play(shape, settings):
    """And a recurrent one takes any batch size, and forgets where an episode starts."""
    rng = np.random.default_rng(0)
    with agent("ppo", env_shaped(shape, spaces.Discrete(3)), n_envs=4, **settings) as ppo:
        network = ppo.network
    theta = network.initial_theta(rng)
    theta += rng.normal(0, 0.1, theta.shape).astype("f4")
    inputs, first = rng.standard_normal((6, 3, *shape), "f4"), rng.random((6, 3)) < 0.3
    ours = network.predict(network.variables(theta), inputs, first, network.blank_memory(3)).outputs

    actor_theta = theta[: network.actor.num_params]
    plain = Network(
        PolicySpec(network.actor, EnvConfig(id="any"), Space(kind="box"), THREE_CHOICES),
        actor_theta,
    )
    expected = np.concatenate([plain.outputs(*row) for row in zip(inputs, first, strict=True)])
    assert_close(ours, expected)


def test_each_initialiser_has_its_sources_spread():
    layers = Layer(kind="dense", name="a", units=200), Layer(kind="dense", name="out", units=50)
    architecture = Architecture(input_shape=(300,), layers=layers, head=Head(kind="identity"))

    def drawn(init, **more):
        settings = AgentSettings(init=init, **more)
        theta = initial_theta([architecture], settings, np.random.default_rng(0), {"out": 0.01})
        return architecture.unflatten(theta)

    orthogonal, fan_in = drawn("orthogonal"), drawn("fan_in")
    assert_close(orthogonal["a/w"].T @ orthogonal["a/w"], 2 * np.eye(200))
    assert_close(np.linalg.norm(drawn("column_norm")["a/w"], axis=0), 1)
    for arrays in (orthogonal, fan_in, drawn("column_norm")):
        assert_close(np.linalg.norm(arrays["out/w"], axis=0), 0.01)
        assert not arrays["a/b"].any()
    assert np.abs(fan_in["a/w"]).max() == pytest.approx(2 * (2.6 / 300) ** 0.5, rel=0.01)
    assert drawn("glorot")["a/w"].max() == pytest.approx((6 / 500) ** 0.5, rel=0.01)
    assert drawn("uniform_fan_in")["a/w"].max() == pytest.approx(300**-0.5, rel=0.01)
    assert drawn("normal")["a/b"].std() == pytest.approx(1, rel=0.2)
    pytorch = drawn("uniform_fan_in", uniform_biases=True)
    assert np.abs(pytorch["a/b"]).max() == pytest.approx(300**-0.5, rel=0.02)
    assert np.abs(pytorch["out/b"]).max() == pytest.approx(200**-0.5, rel=0.05)


def test_sampled_choices_follow_their_probabilities():
    space = Space(kind="multi_discrete", choices=(2, 3))
    distribution = Categorical(space)
    logits = np.log(np.float32([[0.25, 0.75, 0.1, 0.2, 0.7]]))
    noise = distribution.draw(np.random.default_rng(0), (20_000,))
    first, second = sample(NUMPY, distribution.head, space, logits, noise).T
    shares = np.concatenate([np.bincount(first), np.bincount(second)]) / 20_000
    np.testing.assert_allclose(shares, np.exp(logits[0]), atol=0.01)


def test_a_softplus_output_is_a_variance():
    space = Space(kind="box", shape=(1,))
    distribution = Gaussian(space, softplus=True)
    outputs = np.float32([[1, np.log(np.expm1(4))]])
    action = sample(NUMPY, distribution.head, space, outputs, np.float32([[1.5]]))
    neglogp, entropy = distribution.neglogp_and_entropy(outputs, None, action)
    assert_close(action, [[4]])
    assert_close(neglogp, [1.5**2 / 2 + np.log(2 * np.sqrt(2 * np.pi))])
    assert_close(entropy, [0.5 * np.log(2 * np.pi * np.e * 4)])


def test_a_softmax_that_reaches_zero_leaves_the_gradient_finite():
    logits = tf.constant([[500.0, -500.0, 0.0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        neglogp, entropy = Categorical(THREE_CHOICES).neglogp_and_entropy(logits, None, [1])
        loss = neglogp - entropy
    assert_close(loss, [1000])
    assert_close(tape.gradient(loss, logits), [[1, -1, 0]])
