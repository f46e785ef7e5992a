"""A trace holds what training itself computes."""

import json
from contextlib import closing

import numpy as np
import pytest
from scipy.stats import rankdata

from rlrepro.agents.parts.replay_buffer import Transitions
from rlrepro.core.seeds import generator
from rlrepro.results.trace import agents, evolution, reference
from rlrepro.results.trace.comparison import compare_traces
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm
from rlrepro.system.arrays import tree_map

SHORT_EPISODES = {"env.max_episode_steps": 10, "time_limit_is_terminal": False}


def by_layer(stage, theta, parts):
    thetas = np.split(np.asarray(theta), np.cumsum([part.num_params for part in parts])[:-1])
    layers = (part.unflatten(each) for part, each in zip(parts, thetas, strict=True))
    return {f"{stage}/{name}": array for each in layers for name, array in each.items()}


def assert_same_step(traced, trained, before):
    assert trained
    for (name, after), start in zip(trained.items(), before.values(), strict=True):
        step = np.abs(after - start).max()
        assert step > 0, name
        np.testing.assert_allclose(traced[name], after, rtol=3e-7, atol=1e-3 * step, err_msg=name)


@pytest.mark.parametrize(
    ("config", "kind", "last", "overrides"),
    [
        ("ppo/pendulum", agents.PPOUpdate, "final_weights", {"nminibatches": 2, "noptepochs": 1}),
        (
            "a2c/cartpole",
            agents.A2CUpdate,
            "new_weights",
            {"policy": "MlpLstmPolicy", "net_arch": [8, "lstm"], "n_lstm": 4},
        ),
    ],
)
@pytest.mark.slow
def test_on_a_real_rollout_it_ends_at_the_weights_of_a_training_iteration(
    config, kind, last, overrides
):
    shape = {"n_steps": agents.STEPS, "n_envs": agents.ENVS, "steps_per_iteration": 1}
    experiment = load_experiment(config, overrides=SHORT_EPISODES | shape | overrides)
    with closing(make_algorithm(experiment, Resources(workers=1))) as agent:
        parts, (learner, playing) = (agent.network.actor, agent.network.critic), agent.train_state
        draws = tree_map(lambda x: x[0], agent.draw(generator(0, "draws", 0), 1))
        noise, order = draws if kind is agents.PPOUpdate else (draws, np.zeros(0))
        steps = agent.compiler(agent.collector.collect)(learner.theta, playing, noise)[1].steps
        agent.step()
        trained = by_layer(last, agent.train_state.learner.theta, parts)

    assert steps.truncated.any()
    before = by_layer("weights", learner.theta, parts)
    inputs = before | by_layer("old_weights", learner.theta, parts)
    inputs |= {
        "observations": steps.inputs,
        "episode_starts": steps.first,
        "actions": steps.actions,
        "rewards": steps.rewards,
        "next_observations": steps.reached,
        "terminated": steps.ended & ~steps.truncated,
        "truncated": steps.truncated,
        "minibatches": order,
    }
    with closing(kind(experiment)) as update:
        assert_same_step(update.results(inputs), trained, before)


def drawn_and_traced(config, kind):
    experiment = load_experiment(config, overrides={"batch_size": 32})
    with closing(kind(experiment)) as update:
        inputs = update.inputs(np.random.default_rng(0))
        results = update.results(inputs)
    terminal = inputs["terminated"] | (
        inputs["truncated"] & experiment.settings.time_limit_is_terminal
    )
    columns = "observations", "actions", "rewards", "next_observations"
    batch = Transitions(*(inputs[name] for name in columns), terminal)
    return make_algorithm(experiment, Resources(workers=1)), inputs, batch, results


def layers_of(arrays, stage):
    return {name: array for name, array in arrays.items() if name.startswith(f"{stage}/")}


def started_from(learner, inputs, stage):
    theta, target = (
        np.concatenate(list(layers_of(inputs, each).values()), axis=None)
        for each in (stage, f"target_{stage}")
    )
    return learner._replace(theta=theta, target=target)


def test_ddpg_ends_at_the_weights_of_its_compiled_update():
    agent, inputs, batch, results = drawn_and_traced("ddpg/pendulum", agents.DDPGUpdate)
    with closing(agent):
        learners = agent.train_state.learner
        before = learners._replace(
            actor=started_from(learners.actor, inputs, "actor_weights"),
            critic=started_from(learners.critic, inputs, "critic_weights"),
        )
        (actor, critic), _ = agent.compiler(agent.update)(before, (batch,))
    for stage, theta, parts in [
        ("actor_weights", actor.theta, [agent.actor.architecture]),
        ("target_actor_weights", actor.target, [agent.actor.architecture]),
        ("critic_weights", critic.theta, agent.critic.parts),
        ("target_critic_weights", critic.target, agent.critic.parts),
    ]:
        assert_same_step(results, by_layer(f"new_{stage}", theta, parts), layers_of(inputs, stage))


def test_dqn_ends_at_the_weights_and_priorities_of_its_compiled_update():
    agent, inputs, batch, results = drawn_and_traced("dqn/cartpole", agents.DQNUpdate)
    with closing(agent):
        before = started_from(agent.train_state.learner, inputs, "weights")
        after, (_, priorities) = agent.compiler(agent.update)(before, (batch, inputs["importance"]))
    trained = by_layer("new_weights", after.theta, agent.q.parts)
    assert_same_step(results, trained, layers_of(inputs, "weights"))
    np.testing.assert_allclose(results["priorities"], priorities, rtol=1e-4)

    errors = results["targets"] - results["q_values"][np.arange(32), inputs["actions"]]
    assert np.abs(errors).min() < 1 < np.abs(errors).max()  # both parts of Huber's loss


def test_ppos_batch_has_every_kind_of_end_and_every_case_of_the_clip():
    experiment = load_experiment("ppo/cartpole", overrides=agents.PPOUpdate.fixed)
    with closing(agents.PPOUpdate(experiment)) as update:
        for seed in range(10):
            inputs = update.inputs(np.random.default_rng(seed))
            results = update.results(inputs)
            sides = np.digitize(results["ratios"], [0.8, 1.2])
            assert len(set(zip(sides, results["standardised_advantages"] > 0, strict=True))) == 6
    ended = inputs["terminated"] | inputs["truncated"]
    assert inputs["terminated"].any()
    assert inputs["truncated"].any()
    follows_on = (inputs["next_observations"][:-1] == inputs["observations"][1:]).all(axis=-1)
    assert (follows_on == ~ended[:-1]).all()


def test_a3c_ends_at_the_weights_of_a_workers_gradient_and_the_shared_step():
    experiment = load_experiment("a3c/cartpole", overrides={"n_steps": 16, "n_workers": 1})
    with closing(agents.A2CUpdate(experiment)) as update:
        agent, inputs = update.agent, update.inputs(np.random.default_rng(0))
        before = layers_of(inputs, "weights")
        theta = np.concatenate(list(before.values()), axis=None)

        def take_a_turn(shared, given, steps):
            rollout, _ = update.rollout(shared.theta, given)
            message = agent.local_gradient(shared.theta, rollout), rollout.steps.played
            return agent.receive(shared, None, message, steps)[0].theta

        shared = agent.train_state.learner.shared._replace(theta=theta)
        trained = agent.compiler(take_a_turn)(shared, inputs, np.int64(0))
        trained = by_layer("new_weights", trained, update.parts)
        assert_same_step(update.results(inputs), trained, before)


def test_a3c_with_two_optimisers_has_the_gradients_of_each(monkeypatch):
    monkeypatch.setattr(reference, "OTHER_VALUES", {})
    monkeypatch.setattr(
        reference, "MISTAKES", [m for m in reference.MISTAKES if "ignored" in m.when]
    )
    trace = reference.trace("a3c/cartpole-drk")
    assert trace["actor_gradients/pi/w"].any()
    assert not trace["critic_gradients/pi/w"].any()

    # By hand, as someone would who forgot that episodes end.
    gamma = json.loads(str(trace["about"]))["settings"]["gamma"]
    returns, following = np.zeros((16, 2)), trace["next_values"][-1]
    for t in reversed(range(16)):
        returns[t] = following = trace["rewards"][t] + gamma * following
    [difference] = compare_traces(trace, {"returns": returns}).differences
    assert difference.explanations == ["yours is what results when episodes' ends are ignored"]


def test_es_agrees_with_its_paper_worked_in_float64():
    trace = reference.trace("es/cartpole-quick")
    theta, mean, square, mine = trace["weights"].astype(float), 0, 0, {}
    for t, (scores, name) in enumerate([("scores", "new"), ("second_scores", "final")], start=1):
        ranks = (rankdata(trace[scores]).reshape(8, 2) - 1) / 15 - 0.5
        gradient = (ranks[:, 0] - ranks[:, 1]) @ trace["noise"] / 16
        descent = 0.005 * theta - gradient
        mean, square = 0.9 * mean + 0.1 * descent, 0.999 * square + 0.001 * descent**2
        theta = theta - 0.01 * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t) * mean / (square**0.5 + 1e-8)
        mine = {"ranks": ranks, "gradient": gradient, f"{name}_weights": theta} | mine
    comparison = compare_traces(trace, mine)
    assert comparison.agreeing == ["ranks", "gradient", "new_weights", "final_weights"], comparison


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {"ranking": [2, 0, 3, 1], "contenders": [4, 2], "elite": 4, "parents": [2, 4]}),
        (
            {"validation_candidates": 0, "elites": 1},
            {"ranking": [2, 0, 4, 3, 1], "elite": 2, "parents": [0, 2]},
        ),
    ],
)
def test_the_gas_selection_by_hand(overrides, expected):
    sizes = {"population": 4, "parents": 2, "validation_candidates": 2, "elites": 0}
    update = evolution.GAUpdate(load_experiment("ga/cartpole-quick", overrides=sizes | overrides))
    inputs = {
        "fitness": np.array([30.0, 10, 40, 20, 25, 24]),
        "old_elite": np.array(4),
        "validation_scores": np.array([0.0, 0, 7, 0, 8, 0]),
    }
    assert {name: x.tolist() for name, x in update.results(inputs).items()} == expected
