"""Three updates of each agent against the recordings of yrlu's and Deep-RL-Keras's code."""

import numpy as np
import pytest
from agent_helpers import Recording, agent, assert_close, env_shaped
from gymnasium import spaces

from rlrepro.agents import ddpg, reinforce
from rlrepro.agents.parts.optimisers import Optimiser, gradient_of
from rlrepro.agents.parts.replay_buffer import Transitions
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.system.runtime import tf

TORQUES = spaces.Box(-2, 2, (2,))


def shipped(name, **changes):
    """The config's own settings, so that the recording holds them in place too."""
    return dict(load_experiment(name).settings) | changes


def transitions(golden):
    keys = "obs", "actions", "rewards", "next_obs"
    return Transitions(*(golden[f"batch/{key}"] for key in keys), golden["batch/dones"] > 0)


def keras_names(first):
    number = {"hidden0": first, "hidden1": first + 1}
    kinds = {"w": "kernel", "b": "bias"}
    return lambda layer, part: f"dense_{number.get(layer, first + 2)}/{kinds[part]}"


def scoped_names(scope):
    layers = {"hidden0": "fc1", "hidden1": "fc2"}
    return lambda layer, part: f"{scope}/{layers.get(layer, 'out')}/{part.replace('w', 'W')}"


def numbered_names(scope, *layers):
    def rename(layer, part):
        number = 2 * layers.index(layer) + (part == "b")
        return f"{scope}/Variable_{number}" if number else f"{scope}/Variable"

    return rename


def check_ddpg(golden, ours, batch, names):
    """Returns what the first update saw. `names` are the actor's, its target's, and so on."""
    parts = [[ours.actor.architecture]] * 2 + [ours.critic.parts] * 2
    layouts = [(rename, *part) for rename, part in zip(names, parts, strict=True)]
    thetas = [golden.theta("init", *layout) for layout in layouts]
    fresh = ours.train_state.learner
    learner = ddpg.Learners(
        fresh.actor._replace(theta=thetas[0], target=thetas[1]),
        fresh.critic._replace(theta=thetas[2], target=thetas[3]),
    )

    @ours.compiler
    def update(learner, batch):
        after, tally = ours.update(learner, (batch,))
        actor, critic = learner.actor.theta, learner.critic.theta
        targets, actions = ours.targets(learner, batch), ours.actor(actor, batch.inputs)
        loss, q = ours.critic_loss(critic, batch, targets)
        judge = tf.stop_gradient(after.critic.theta)
        seen = {
            "action": TORQUES.high * actions,
            "q": q,
            "td_target": targets,
            "dq_da": gradient_of(ours.critic(judge, batch.inputs, actions), actions),
            "critic": gradient_of(loss, critic),
            "actor": gradient_of(ours.actor_loss(actor, judge, batch.inputs), actor),
        }
        return after, tally, seen

    for step in (1, 2, 3):
        learner, tally, seen = update(learner, batch)
        assert_close(tally[2], golden["loss/critic"][step - 1])
        if step == 1:
            first = seen
        if step != 2:
            thetas = [theta for net in learner for theta in (net.theta, net.target)]
            for theta, layout in zip(thetas, layouts, strict=True):
                golden.check_weights(f"step{step}", theta, *layout)
    for key in ("action", "q", "td_target"):
        assert_close(first[key], golden[f"out/{key}"])
    return first


def test_ddpg_matches_yrlu():
    golden = Recording("yrlu_ddpg")
    names = [scoped_names(s) for s in ("actor", "actor_target", "critic", "critic_target")]
    settings = shipped("ddpg/pendulum-yrlu", layers=(16, 12))
    with agent("ddpg", env_shaped((3,), TORQUES), **settings) as ours:
        first = check_ddpg(golden, ours, transitions(golden), names)
        assert_close(first["dq_da"], golden["out/dq_da"])
        golden.check_gradient("grad1", first["actor"], names[0], ours.actor.architecture)
        golden.check_gradient("grad1", first["critic"], names[2], *ours.critic.parts)

        noise = np.zeros(2, np.float32)
        for step, normal in enumerate(golden["ou/normals"]):
            noise = ours.noise.advance(noise, step % 7, normal)  # episodes do not reset it
            assert_close(TORQUES.high * noise, golden["ou/noise"][step])


def test_ddpg_matches_deep_rl_keras():
    golden = Recording("drk_ddpg")
    batch = transitions(golden)._replace(actions=golden["batch/actions"] / 2)
    settings = shipped("ddpg/lunarlander-continuous-drk", frame_stack=2)
    with agent("ddpg", env_shaped((3,), TORQUES), **settings) as ours:
        check_ddpg(golden, ours, batch, [keras_names(first) for first in (1, 4, 7, 10)])


def check_dqn(golden, ours, online, target=None, results=""):
    learner = ours.train_state.learner._replace(
        theta=golden.theta("init", online, ours.q.architecture),
        target=target and golden.theta("init", target, ours.q.architecture),
    )

    @ours.compiler
    def update(learner, batch):
        after, (tallies, _) = ours.update(learner, (batch, None))
        seen = ours.q(learner.theta, batch.inputs), ours.targets(learner, batch)
        return after, tallies[0], seen

    for step in (1, 2, 3):
        learner, tally, (q, targets) = update(learner, transitions(golden))
        learner = ours.with_target_moved(learner, bool(target))
        assert_close(tally[2], golden[f"{results}loss/td"][step - 1])
        if step == 1:
            first = learner
            assert_close(q, golden[f"{results}out/q"])
            assert_close(targets, golden[f"{results}out/td_target"])
        if step != 2:
            golden.check_weights(f"{results}step{step}", learner.theta, online, ours.q.architecture)
        if step != 2 and target:
            golden.check_weights(
                f"{results}step{step}", learner.target, target, ours.q.architecture
            )
    return first


def test_dqn_matches_yrlu():
    golden, names = Recording("yrlu_dqn"), numbered_names("dqn", "hidden0", "hidden1", "q")
    with agent("dqn", env_shaped((4,), spaces.Discrete(2)), **shipped("dqn/cartpole-yrlu")) as ours:
        first = check_dqn(golden, ours, names)
        # After one step, Adam's velocity is a tenth of the gradient.
        golden.check_gradient("grad1", 10 * first.slots.velocity, names, ours.q.architecture)


@pytest.mark.parametrize("dueling", [False, True])
def test_double_dqn_matches_deep_rl_keras_with_a_dueling_mean_over_actions_alone(dueling):
    golden = Recording("drk_ddqn_dueling" if dueling else "drk_ddqn")
    settings = shipped("dqn/cartpole-drk", dueling=dueling, batch_size=32, nminibatches=1)
    with agent("dqn", env_shaped((4,), spaces.Discrete(3)), **settings) as ours:
        check_dqn(golden, ours, keras_names(1), keras_names(4), "intended/" * dueling)


def check_reinforce(name, config):
    golden = Recording(name)
    with agent("reinforce", env_shaped((4,), spaces.Discrete(2)), **shipped(config)) as ours:
        network, baseline = ours.network, ours.settings.baseline
        heads = ("vf", "pi") if baseline else ("pi",)
        rename = numbered_names("pg", "shared_fc0", "shared_fc1", *heads)
        layout = rename, network.actor, *[network.critic] * baseline
        theta = ours.train_state.learner.theta
        recorded = len(start := golden.theta("init", *layout))
        theta[:recorded] = start
        learner = ours.optimiser.learner(theta)

        @ours.compiler
        def update(learner, inputs, actions, rewards, step):
            ended = tf.constant([[False], [False], [True]])
            returns = reinforce.discounted_returns(rewards, ended, tf.zeros(1), ours.settings.gamma)
            whole = reinforce.Samples(inputs, ~ended, actions, returns, tf.ones((3, 1), bool))
            batch = reinforce.Samples(*(tf.gather(x, step)[None] for x in whole))
            logits = network.predict(network.variables(learner.theta), inputs, ~ended, {}).outputs
            loss, _ = ours.loss(learner.theta, batch, {})
            return *ours.update(learner, batch, {}), loss, returns, tf.nn.softmax(logits)

        episode = [golden[f"batch/{key}"][:, None] for key in ("obs", "actions", "rewards")]
        for step in range(3):
            learner, tally, loss, returns, probabilities = update(learner, *episode, step)
            assert_close(returns[:, 0], golden["out/returns"])
            assert_close([loss, tally[2]], [golden[f"loss/{k}"][step] for k in ("total", "policy")])
            if step == 0:
                assert_close(probabilities, golden["out/probs"])
                golden.check_gradient("grad1", 10 * learner.slots.velocity, *layout)
            if step != 1:
                golden.check_weights(f"step{step + 1}", learner.theta[:recorded], *layout)


def test_reinforce_matches_yrlu():
    check_reinforce("yrlu_reinforce", "reinforce/cartpole-yrlu")


def test_reinforce_with_baseline_differs_from_yrlu_by_constant_advantages_alone(monkeypatch):
    recording = "yrlu_reinforce_baseline", "reinforce/cartpole-baseline-yrlu"
    with pytest.raises(AssertionError, match="grad1"):
        check_reinforce(*recording)
    monkeypatch.setattr(reinforce, "advantages", lambda returns, values: returns - values)
    check_reinforce(*recording)


def test_the_papers_optimiser_matches_tensorflow_1s_own_op():
    gradients = np.random.default_rng(0).normal(0.5, 1, (30, 4)) * [1, 0.1, 1e-3, 1e-5]
    optimiser = Optimiser("rmsprop_centred", epsilon=1e-5, alpha=0.95)
    theta, slots, variable = np.zeros(4, "f4"), optimiser.initial(4), tf.Variable(tf.zeros(4))
    theirs = tf.compat.v1.train.RMSPropOptimizer(0.01, 0.95, epsilon=1e-5, centered=True)
    for gradient in tf.constant(gradients, tf.float32):
        theta, slots, *_ = optimiser.apply(theta, slots, 0.0, gradient, 0.01)
        theirs.apply_gradients([(gradient, variable)])
    np.testing.assert_allclose(theta, variable, rtol=1e-4)
