"""A small PPO update in PyTorch, fed with a trace. It agrees, so copy it as a harness for yours.

    rlrepro trace ppo/mujoco --set ent_coef=0.01 --set time_limit_is_terminal=false --out ref.npz
    python small_ppo.py ref.npz mine.npz
    rlrepro trace --compare ref.npz mine.npz

It takes Box actions, two towers of two tanh layers, and values that are not clipped.
"""

import json
import sys

import numpy as np
import torch

trace = np.load(sys.argv[1])
settings = json.loads(str(trace["about"]))["settings"]
mine = {}


def given(name):
    return torch.tensor(trace[name])


def network(stage):
    names = [name for name in trace if name.startswith(f"{stage}/")]
    return {name.removeprefix(f"{stage}/"): given(name).requires_grad_() for name in names}


def keep(**results):
    """Only the first time, which is the first minibatch."""
    for name, result in results.items():
        mine.setdefault(name, result.detach().numpy().copy())


def keep_layers(stage, layers):
    keep(**{f"{stage}/{name}": array for name, array in layers.items()})


def tower(weights, name, x):
    for layer in f"{name}_fc0", f"{name}_fc1":
        x = torch.tanh(x @ weights[f"{layer}/w"] + weights[f"{layer}/b"])
    return x @ weights[f"{name}/w"] + weights[f"{name}/b"]


def value(weights, observations):
    return tower(weights, "vf", observations).squeeze(-1)


def log_prob_and_entropy(weights, observations, actions):
    deviation = weights["head/logstd"].exp()
    policy = torch.distributions.Normal(tower(weights, "pi", observations), deviation)
    return policy.log_prob(actions).sum(-1), policy.entropy().sum(-1)


@torch.no_grad()
def rollout(weights):
    observations, actions, rewards = given("observations"), given("actions"), given("rewards")
    ended = given("terminated") | given("truncated")
    terminal = ended if settings["time_limit_is_terminal"] else given("terminated")
    values, next_values = value(weights, observations), value(weights, given("next_observations"))
    log_probs, _ = log_prob_and_entropy(weights, observations, actions)

    gamma, lam = settings["gamma"], settings["lam"]
    advantages, following = torch.zeros_like(rewards), 0
    for t in reversed(range(len(rewards))):
        error = rewards[t] + gamma * next_values[t] * ~terminal[t] - values[t]
        following = advantages[t] = error + gamma * lam * following * ~ended[t]
    returns = advantages + values
    keep(values=values, next_values=next_values, log_probs=log_probs)
    keep(advantages=advantages, returns=returns)
    return [x.flatten(0, 1) for x in (observations, actions, log_probs, advantages, returns)]


def loss_of(weights, observations, actions, old_log_probs, advantages, returns):
    log_probs, entropies = log_prob_and_entropy(weights, observations, actions)
    ratios = (log_probs - old_log_probs).exp()
    advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
    clipped = ratios.clamp(1 - settings["cliprange"], 1 + settings["cliprange"])
    policy_loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
    value_loss = 0.5 * (value(weights, observations) - returns).square().mean()
    entropy = entropies.mean()
    loss = policy_loss + settings["vf_coef"] * value_loss - settings["ent_coef"] * entropy
    keep(ratios=ratios, standardised_advantages=advantages)
    keep(policy_loss=policy_loss, value_loss=value_loss, entropy=entropy, loss=loss)
    return loss


batch, weights = rollout(network("old_weights")), network("weights")
adam = torch.optim.Adam(weights.values(), settings["learning_rate"])
for step, rows in enumerate(given("minibatches"), start=1):
    adam.zero_grad()
    loss_of(weights, *(x[rows] for x in batch)).backward()
    keep_layers("gradients", {name: x.grad for name, x in weights.items()})
    keep(gradient_norm=torch.nn.utils.clip_grad_norm_(weights.values(), settings["max_grad_norm"]))
    # TensorFlow 1's Adam adds ε before it corrects its bias, and PyTorch's after.
    adam.param_groups[0]["eps"] = settings["epsilon"] / (1 - 0.999**step) ** 0.5
    adam.step()
    keep_layers("new_weights", weights)
keep_layers("final_weights", weights)
np.savez(sys.argv[2], **mine)
