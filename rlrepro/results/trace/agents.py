"""The gradient agents' updates on a made-up batch.

No formula is repeated here: the agent's own methods run, and `_watch` records what passes between
them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import log, prod, sqrt
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rlrepro.agents.a2c import AdvantageLearner
from rlrepro.agents.collect.rollouts import Rollout, Steps
from rlrepro.agents.ddpg import Learners
from rlrepro.agents.dqn import QLearner
from rlrepro.agents.parts.optimisers import Learner
from rlrepro.agents.parts.replay_buffer import Transitions
from rlrepro.core.compiler import Compiler
from rlrepro.core.network.architecture import Architecture
from rlrepro.core.network.tf_forward import merge_time, split_weights
from rlrepro.errors import RunError
from rlrepro.results.trace.layout import MOST_NUMBERS, Arrays
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.resources import Resources
from rlrepro.runs.runner import make_algorithm
from rlrepro.system.arrays import Array, Tree, scan, tree_map
from rlrepro.system.runtime import tf

STEPS, ENVS = 16, 2
_TERMINATIONS, _TIME_LIMITS = ((4, 0), (11, 1)), ((10, 0), (6, 1))  # [step, environment]
_DRIFT = 0.4  # of a network from its older copy, in deviations of its weights
_MOST_DRAWS = 2000
_TERMS = "policy_loss", "value_loss", "entropy", "kl"

Results = dict[str, Array]
Parts = Sequence[Architecture]  # whose variables lie one after another in a flat θ


class AgentUpdate(ABC):
    fixed: ClassVar[Mapping[str, Any]]  # the settings that the small batch dictates
    drawn_with: ClassVar[Mapping[str, Any]] = {}  # so that these settings do not change the inputs

    def __init__(self, experiment: Experiment) -> None:
        self.agent: Any = make_algorithm(experiment, Resources(workers=1))
        self._compiler = Compiler(xla=False)  # each program runs too seldom to repay XLA
        self._program = self._compiler(lambda inputs: _in_order(self.update(inputs)))

    @abstractmethod
    def inputs(self, rng: np.random.Generator) -> Arrays: ...

    @abstractmethod
    def update(self, given: Results) -> Results:
        """TensorFlow code."""

    def results(self, inputs: Arrays) -> Arrays:
        return {name: np.array(x) for entry in self._program(inputs) for name, x in entry.items()}

    def close(self) -> None:
        self._compiler.close()
        self.agent.close()

    def played(self, rng: np.random.Generator) -> Arrays:
        """[STEPS, ENVS, ...]. Each environment has a termination, a time limit and an open end."""
        env, shape = self.agent.env, (STEPS, ENVS)
        size = (2, STEPS + 1, ENVS, *env.input_shape)
        is_image = len(env.input_shape) == 3
        seen, last_seen = rng.integers(16, size=size) / 15 if is_image else rng.normal(size=size)
        terminated, truncated = np.zeros((2, *shape), bool)
        terminated[*np.transpose(_TERMINATIONS)] = truncated[*np.transpose(_TIME_LIMITS)] = True
        ended, reached = terminated | truncated, seen[1:].copy()
        reached[ended] = last_seen[1:][ended]

        space = env.info.action
        actions: np.ndarray
        if space.kind == "box":
            actions = rng.standard_normal((*shape, prod(space.shape)), np.float32)
        else:
            actions = rng.integers(space.choices, size=(*shape, len(space.choices)), dtype="i4")
        return {
            "observations": seen[:-1].astype(np.float32),
            "episode_starts": np.concatenate([np.ones((1, ENVS), bool), ended[:-1]]),
            "actions": actions[..., 0] if space.kind == "discrete" else actions,
            "rewards": rng.standard_normal(shape, np.float32),
            "next_observations": reached.astype(np.float32),
            "terminated": terminated,
            "truncated": truncated,
        }

    def ends(self, given: Results) -> Any:
        flags = given["terminated"], given["truncated"], tf.zeros_like(given["truncated"])
        return self.agent.env.raw_step(given["rewards"], *flags)


class OnPolicyUpdate(AgentUpdate):
    @property
    def parts(self) -> Parts:
        return self.agent.network.actor, self.agent.network.critic

    def rollout(self, theta: Array, given: Results) -> tuple[Rollout, Array]:
        """As the collector would hand it over, had θ played it; and the values that it reached."""
        network, ends = self.agent.network, self.ends(given)
        variables, blank = network.variables(theta), network.blank_memory(ENVS)
        seen, first = given["observations"], given["episode_starts"]
        reached = given["next_observations"]
        self.agent.collector.stops = False  # this batch goes on past its episodes' ends

        def act(memory: Tree, row: tuple[Array, Array]) -> Tree:
            prediction = network.predict(variables, row[0][None], row[1][None], memory)
            return prediction.memory, prediction

        last_memory, (outputs, values, memories) = blank, (None, None, blank)
        if self.agent.settings.recurrent:
            last_memory, (outputs, values, memories) = scan(act, blank, (seen, first))
        played, cut = tf.ones_like(first), ends.ended & ~ends.terminal
        chosen = seen, first, given["actions"], given["rewards"], ends.ended, played
        steps = Steps(*chosen, outputs, values, cut, reached, memories)
        next_values = network.values(variables, *tree_map(merge_time, (reached, memories)))
        return Rollout(steps, blank, reached[-1], last_memory), _by_step(next_values)


class PPOUpdate(OnPolicyUpdate):
    """Two steps from the middle of an epoch, where the weights have left those that played."""

    fixed: ClassVar = {"n_steps": STEPS, "n_envs": ENVS, "nminibatches": 2, "noptepochs": 1}
    drawn_with: ClassVar = {
        "gamma": 0.99,
        "lam": 0.95,
        "time_limit_is_terminal": True,
        "standardise_advantages": "minibatch",
        "unbiased_advantage_std": False,
    }

    def inputs(self, rng: np.random.Generator) -> Arrays:
        """Drawn until ratios lie above, below and within the clip, at advantages of each sign."""
        old, settings = _made_up(self.parts, rng), self.agent.settings
        clip = np.clip(settings.cliprange, 0.3, 0.9)
        low, high = log(1 - clip), log(1 + clip)
        batch, drift = self.played(rng), _DRIFT
        for _ in range(_MOST_DRAWS):
            by_layer = {name: _DRIFT if name.startswith("vf") else drift for name in old}
            order = rng.permutation(settings.shuffled_rows).astype(np.int32).reshape(2, -1)
            weights = _named("weights", _drifted(old, self.parts, by_layer, rng))
            inputs = weights | _named("old_weights", old) | batch | {"minibatches": order}
            results = self.results(inputs)
            moved = np.log(np.clip(results["ratios"], 1e-9, 1e9))
            advantages = results["standardised_advantages"]
            sides = moved > high, moved < low, abs(moved) < 0.09
            signs = advantages > 0.2, advantages < -0.2
            if all((side & sign).any() for side in sides for sign in signs):
                # One huge ratio would drown the rest of its minibatch.
                second = self.results(inputs | {"minibatches": order[::-1].copy()})["ratios"]
                if max(results["ratios"].max(), second.max()) < (1 + clip) ** 5:
                    return inputs
            drift *= float(np.clip(-1.2 * low / (moved.std() + 1e-9), 0.5, 2))
        raise RunError("no batch had ratios on both sides of the clip; try another --seed")

    def update(self, given: Results) -> Results:
        agent, parts = self.agent, self.parts
        old, learner = _theta(given, "old_weights", parts), _learner(agent.optimiser, given, parts)
        rollout, next_values = self.rollout(old, given)
        surrogates, steps = _watch(agent, "surrogate"), _watch(agent.optimiser, "apply")
        losses = _watch(agent, "loss")

        batch, now = agent.targets(old, rollout), agent.scheduled(0)
        for rows in tf.unstack(given["minibatches"]):
            learner, _ = agent.update(learner, *agent.minibatch(batch, rollout.memory, rows), now)

        (ratios, advantages, _), (_, terms) = surrogates[0].arguments, losses[0].result
        return {
            "values": _by_step(batch.old_values),
            "next_values": next_values,
            "log_probs": _by_step(-batch.old_neglogp),
            "advantages": _by_step(batch.returns - batch.old_values),
            "returns": _by_step(batch.returns),
            "ratios": ratios,
            "standardised_advantages": advantages,
            **_terms(terms),
            **_descent(steps[0], parts),
            **_by_layer("new_weights", steps[0].result.theta, parts),
            **_by_layer("final_weights", learner.theta, parts),
        }


class A2CUpdate(OnPolicyUpdate):
    """A3C's too, since a worker's gradient and the shared step are the methods that it inherits."""

    fixed: ClassVar = {"n_steps": STEPS, "n_envs": ENVS, "n_workers": 1}

    def inputs(self, rng: np.random.Generator) -> Arrays:
        return _named("weights", _made_up(self.parts, rng)) | self.played(rng)

    def update(self, given: Results) -> Results:
        agent, parts = self.agent, self.parts
        theta, slots, _ = _learner(agent.optimiser, given, parts)
        rollout, next_values = self.rollout(theta, given)
        losses, steps = _watch(agent, "loss"), _watch(agent.optimiser, "apply")
        returns, passes = _watch(agent, "returns"), _watch(agent.network, "predict")
        policies = _watch(agent.network, "neglogp_and_entropy")

        before = AdvantageLearner(theta, (slots,) * len(agent.parts))
        learner, _ = agent.learn(before, rollout, tf.constant(0, tf.int64))

        over_the_batch = (call for call in passes if call.arguments[1] is rollout.steps.inputs)
        values = _by_step(next(over_the_batch).result.values)
        results = {
            "values": values,
            "next_values": next_values,
            "log_probs": _by_step(-policies[0].result[0]),
            "returns": returns[0].result,
            "advantages": returns[0].result - values,
            **_terms(losses[0].result[1]),
        }
        for part, step in zip(agent.parts, steps, strict=True):
            results |= _descent(step, parts, "" if part == "both" else f"{part}_")
        return results | _by_layer("new_weights", learner.theta, parts)


class OffPolicyUpdate(AgentUpdate):
    fixed: ClassVar = {"batch_size": STEPS * ENVS, "nminibatches": 1, "policy_delay": 1}

    def replayed(self, rng: np.random.Generator) -> Arrays:
        batch = {name: np.concatenate(rows) for name, rows in self.played(rng).items()}
        del batch["episode_starts"]
        return batch

    def transitions(self, given: Results) -> Transitions:
        columns = "observations", "actions", "rewards", "next_observations"
        return Transitions._make([*(given[name] for name in columns), self.ends(given).terminal])


class DDPGUpdate(OffPolicyUpdate):
    @property
    def networks(self) -> dict[str, Parts]:
        return {"actor": [self.agent.actor.architecture], "critic": self.agent.critic.parts}

    def inputs(self, rng: np.random.Generator) -> Arrays:
        inputs: Arrays = {}
        for name, parts in self.networks.items():
            inputs |= _with_target(f"{name}_weights", parts, rng)
        batch = self.replayed(rng)
        return inputs | batch | {"actions": np.tanh(batch["actions"])}

    def update(self, given: Results) -> Results:
        agent, (actor, critic) = self.agent, self.networks.values()
        before = Learners(
            _learner(agent.actor_optimiser, given, actor, "actor_weights"),
            _learner(agent.critic_optimiser, given, critic, "critic_weights"),
        )
        losses = _watch(agent, "critic_loss")
        actor_steps = _watch(agent.actor_optimiser, "apply")
        critic_steps = _watch(agent.critic_optimiser, "apply")

        after, _ = agent.update(before, (self.transitions(given),))

        return {
            "targets": losses[0].arguments[2],
            "q_values": losses[0].result[1],
            **_descent(critic_steps[0], critic, "critic_"),
            **_by_layer("new_critic_weights", after.critic.theta, critic),
            **_descent(actor_steps[0], actor, "actor_"),
            **_by_layer("new_actor_weights", after.actor.theta, actor),
            **_by_layer("new_target_critic_weights", after.critic.target, critic),
            **_by_layer("new_target_actor_weights", after.actor.target, actor),
        }


class DQNUpdate(OffPolicyUpdate):
    def inputs(self, rng: np.random.Generator) -> Arrays:
        settings, parts = self.agent.settings, self.agent.q.parts
        inputs = _with_target("weights", parts, rng) | self.replayed(rng)
        if settings.prioritized_replay and settings.prioritized_replay_beta0 is not None:
            inputs["importance"] = rng.uniform(0.5, 3, settings.batch_size)
        return inputs

    def update(self, given: Results) -> Results:
        agent, parts = self.agent, self.agent.q.parts
        theta, slots, target = _learner(agent.optimiser, given, parts)
        target = target if agent.settings.target_network_update_freq else None
        targets, losses = _watch(agent, "targets"), _watch(agent, "loss")
        steps = _watch(agent.optimiser, "apply")

        row = self.transitions(given), given.get("importance")
        after, (_, priorities) = agent.update(QLearner(theta, slots, target, np.array(1.0)), row)

        return {
            "q_values": losses[0].arguments[0],
            "targets": targets[0].result,
            **_descent(steps[0], parts),
            **_by_layer("new_weights", after.theta, parts),
            **({} if priorities is None else {"priorities": priorities}),
        }


class _Call(NamedTuple):
    arguments: tuple[Any, ...]
    result: Any


def _watch(owner: Any, method: str) -> list[_Call]:
    """A list that gains each later call of the method."""
    calls, real = [], getattr(owner, method)

    def recorded(*arguments: Any) -> Any:
        calls.append(_Call(arguments, real(*arguments)))
        return calls[-1].result

    vars(owner)[method] = recorded  # an optimiser is frozen against plain assignment
    return calls


def _descent(step: _Call, parts: Parts, prefix: str = "") -> Results:
    """What a call of `Optimiser.apply` was given."""
    _, _, loss, gradient, _ = step.arguments
    return {
        f"{prefix}loss": loss,
        **_by_layer(f"{prefix}gradients", gradient, parts),
        f"{prefix}gradient_norm": step.result.norm,
    }


def _terms(terms: Any) -> Results:
    found = {name: getattr(terms, name, None) for name in _TERMS}
    return {name: term for name, term in found.items() if term is not None}


def _learner(optimiser: Any, given: Results, parts: Parts, stage: str = "weights") -> Learner:
    theta, lagging = _theta(given, stage, parts), f"target_{stage}"
    has_target = any(name.startswith(lagging) for name in given)
    slots = tree_map(tf.constant, optimiser.initial(theta.shape[0]))
    return Learner(theta, slots, _theta(given, lagging, parts) if has_target else None)


def _theta(given: Results, stage: str, parts: Parts) -> Array:
    names = [f"{stage}/{variable.name}" for part in parts for variable in part.variables()]
    return tf.concat([tf.reshape(given[name], (-1,)) for name in names], 0)


def _by_layer(stage: str, theta: Array, parts: Parts) -> Results:
    return _named(stage, split_weights(theta, *parts))


def _named(stage: str, variables: Results) -> Results:
    return {f"{stage}/{name}": array for name, array in variables.items()}


def _by_step(array: Array) -> Array:
    return tf.reshape(array, (STEPS, ENVS))


def _in_order(results: Results) -> list[Results]:
    """A compiled function would sort one dictionary's keys."""
    return [{name: array} for name, array in results.items()]


def _made_up(parts: Parts, rng: np.random.Generator) -> Arrays:
    """Unlike a real start, whose zero biases and uniform policy would hide faults."""
    weights = {}
    for name, shape, _ in (variable for part in parts for variable in part.variables()):
        noise = rng.normal(size=shape)
        if len(shape) > 1:  # few distinct values, so that the file compresses
            weights[name] = np.round(2 * noise) / (2 * sqrt(prod(shape[:-1])))
        else:
            is_gain = name.rpartition("/")[2].startswith("g")
            weights[name] = is_gain + 0.25 * noise
    return {name: array.astype(np.float32) for name, array in weights.items()}


def _drifted(
    weights: Arrays, parts: Parts, drift: Mapping[str, float], rng: np.random.Generator
) -> Arrays:
    """Large kernels stay as they are, and so still compress."""
    other = _made_up(parts, rng)
    return {
        name: array + drift[name] * other[name] if array.size <= MOST_NUMBERS else array
        for name, array in weights.items()
    }


def _with_target(stage: str, parts: Parts, rng: np.random.Generator) -> Arrays:
    weights = _made_up(parts, rng)
    target = _drifted(weights, parts, dict.fromkeys(weights, _DRIFT), rng)
    return _named(stage, weights) | _named(f"target_{stage}", target)
