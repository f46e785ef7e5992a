"""Feeds a trace through Stable-Baselines3's own PPO, A2C or DDPG. It does not need rlrepro.

    rlrepro trace ppo/mujoco --out ref.npz
    .venv-bench/bin/python examples/trace/sb3.py ref.npz mine.npz
    rlrepro trace --compare ref.npz mine.npz

These are the differences of version 2.9. With the remedy for each, every array agrees. A `--set`
is for `rlrepro trace`, and `--like-ours` is for this script.

| Agent | Stable-Baselines3                           | Remedy                             |
|-------|---------------------------------------------|------------------------------------|
| all   | Bootstraps at a time limit                  | --set time_limit_is_terminal=false |
| PPO   | Divides the advantages' variance by n - 1   | --set unbiased_advantage_std=true  |
| PPO   | Does not halve the values' squared error    | --like-ours                        |
| PPO   | Takes a clipped value's error, not the max  | --set cliprange_vf=-1              |
| PPO   | Has PyTorch's Adam, whose ε counts for less | --like-ours                        |
| A2C   | Has PyTorch's RMSProp                       | --like-ours                        |
| DDPG  | Gives its critic the actions at the input   | --set actions_join_at=input        |
| DDPG  | Moves its actor by the critic's new weights | --set actor_follows_critic=true    |
| DDPG  | Has PyTorch's Adam                          | --like-ours                        |

PPO and A2C must have `MlpPolicy`'s two separate towers.
"""

import json
import sys
from itertools import count

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import A2C, DDPG, PPO
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import DummyVecEnv

trace, like_ours = dict(np.load(sys.argv[1])), "--like-ours" in sys.argv[3:]
about = json.loads(str(trace["about"]))
settings, mine = about["settings"], {}


class Replayed(gym.Env):
    """Plays back one environment's column of the batch, whatever the actions."""

    def __init__(self, column=()):
        self.column, self.t = column, 0
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, trace["observations"].shape[-1:])
        if trace["actions"].dtype.kind == "i":
            self.action_space = gym.spaces.Discrete(len(trace["weights/pi/b"]))
        else:
            self.action_space = gym.spaces.Box(-1, 1, trace["actions"].shape[-1:])

    def reset(self, seed=None, options=None):
        return trace["observations"][self.t, *self.column], {}

    def step(self, action):
        at, self.t = (self.t, *self.column), self.t + 1
        outcome = "next_observations", "rewards", "terminated", "truncated"
        return *(trace[name][at] for name in outcome), {}


def variables(stage, *modules, **others):
    """Our names for their parameters: the layers come in the same order."""
    names = [name.partition("/")[2] for name in trace if name.startswith(f"{stage}/")]
    parameters = [parameter for module in modules for parameter in module.parameters()]
    return dict(zip([n for n in names if n not in others], parameters, strict=True)) | others


def load(stage, parameters):
    for name, parameter in parameters.items():
        parameter.data.copy_(torch.tensor(trace[f"{stage}/{name}"].T))  # PyTorch's is [out, in]


def keep(name, tensor):
    """Only the first time, which is the first minibatch."""
    mine.setdefault(name, tensor.detach().numpy().T.copy())


def keep_layers(stage, parameters):
    for name, parameter in parameters.items():
        keep(f"{stage}/{name}", parameter)


def watch_gradients(stage, parameters):
    for name, parameter in parameters.items():
        parameter.register_hook(lambda gradient, name=name: keep(f"{stage}/{name}", gradient))


def set_epsilon(adam, epsilon):
    steps = count(1)

    def before_step(*_):
        correction = (1 - 0.999 ** next(steps)) ** 0.5 if like_ours else 1
        adam.param_groups[0]["eps"] = epsilon / correction

    adam.register_step_pre_hook(before_step)


def collected(kind, stage, policy_kwargs, **options):
    """A model whose buffer holds the batch, as the weights of `stage` played it."""
    steps, envs = trace["rewards"].shape
    env = DummyVecEnv([lambda e=e: Replayed((e,)) for e in range(envs)])
    shared = {key: settings[key] for key in ("gamma", "learning_rate", "ent_coef")}
    shared["max_grad_norm"] = settings["max_grad_norm"] or np.inf
    biases = {name: x for name, x in trace.items() if name.endswith("/b")}
    towers = {
        tower: [len(x) for name, x in biases.items() if name.startswith(f"weights/{tower}_fc")]
        for tower in ("pi", "vf")
    }
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[settings["act_fun"]]
    policy_kwargs = policy_kwargs | {"net_arch": towers, "activation_fn": activation}
    model = kind("MlpPolicy", env, n_steps=steps, policy_kwargs=policy_kwargs, **shared, **options)

    policy, buffer, hidden = model.policy, model.rollout_buffer, model.policy.mlp_extractor
    layers = hidden.policy_net, policy.action_net, hidden.value_net, policy.value_net
    deviation = {"head/logstd": policy.log_std} if hasattr(policy, "log_std") else {}
    parameters = variables(stage, *layers, **deviation)
    load(stage, parameters)
    actions = iter(torch.tensor(trace["actions"]))
    policy.action_dist.sample = lambda: next(actions)
    _, callback = model._setup_learn(steps * envs)
    model.collect_rollouts(model.env, callback, buffer, steps)
    for name in "values", "log_probs", "advantages", "returns":
        mine[name] = getattr(buffer, name).copy()
    load("weights", parameters)
    watch_gradients("gradients", parameters)
    return model, parameters


def ppo():
    half = 0.5 if like_ours else 1
    value_clip = settings["cliprange_vf"] or settings["cliprange"]
    model, parameters = collected(
        PPO,
        "old_weights",
        {},
        n_epochs=1,
        batch_size=trace["minibatches"].shape[1],
        gae_lambda=settings["lam"],
        clip_range=settings["cliprange"],
        clip_range_vf=value_clip if value_clip > 0 else None,
        vf_coef=half * settings["vf_coef"],
    )
    set_epsilon(model.policy.optimizer, settings["epsilon"])
    buffer, logged = model.rollout_buffer, model.logger.name_to_value
    next(buffer.get())  # which flattens it, one environment after another
    for rows in trace["minibatches"]:
        step, env = np.divmod(rows, buffer.n_envs)
        minibatch = buffer._get_samples(env * buffer.buffer_size + step)
        buffer.get = lambda size, minibatch=minibatch: [minibatch]
        model.train()
        mine.setdefault("policy_loss", logged["train/policy_gradient_loss"])
        mine.setdefault("value_loss", half * logged["train/value_loss"])
        mine.setdefault("entropy", -logged["train/entropy_loss"])
        mine.setdefault("loss", logged["train/loss"])
        keep_layers("new_weights", parameters)
    keep_layers("final_weights", parameters)


def a2c():
    epsilon = settings["epsilon"]
    ours = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": epsilon}}
    model, parameters = collected(
        A2C, "weights", ours if like_ours else {}, vf_coef=settings["vf_coef"], rms_prop_eps=epsilon
    )
    model.train()
    logged = model.logger.name_to_value
    mine.update({name: logged[f"train/{name}"] for name in ("policy_loss", "value_loss")})
    mine["entropy"] = -logged["train/entropy_loss"]
    keep_layers("new_weights", parameters)


def ddpg():
    if settings["actions_join_at"] != "input":
        sys.exit("Stable-Baselines3 has no such critic; trace with --set actions_join_at=input")
    size, options = len(trace["rewards"]), {key: settings[key] for key in ("gamma", "tau")}
    layers = {"net_arch": settings["layers"]}
    model = DDPG("MlpPolicy", Replayed(), buffer_size=size, policy_kwargs=layers, **options)
    model._setup_learn(size)
    for t in range(size):
        row = (trace[name][t] for name in ("observations", "next_observations", "actions"))
        cut, ended = trace["truncated"][t], trace["terminated"][t] | trace["truncated"][t]
        model.replay_buffer.add(*row, trace["rewards"][t], ended, [{"TimeLimit.truncated": cut}])
    model.replay_buffer.sample = lambda size, env: model.replay_buffer._get_samples(np.arange(size))

    networks = {}
    model._update_learning_rate = lambda optimizers: None  # which would give both the same rate
    for part, epsilon in ("actor", 1e-8), ("critic", settings["critic_epsilon"]):
        online, target = getattr(model, part), getattr(model, f"{part}_target")
        for stage, module in (f"{part}_weights", online), (f"target_{part}_weights", target):
            networks[stage] = variables(stage, module)
            load(stage, networks[stage])
        watch_gradients(f"{part}_gradients", networks[f"{part}_weights"])
        online.optimizer.param_groups[0]["lr"] = settings[f"{part}_lr"]
        set_epsilon(online.optimizer, epsilon)
    model.critic.register_forward_hook(lambda module, inputs, q: keep("q_values", q[0]))
    model.train(gradient_steps=1, batch_size=size)

    for name in "critic_loss", "actor_loss":
        mine[name] = model.logger.name_to_value[f"train/{name}"]
    for stage, parameters in networks.items():
        keep_layers(f"new_{stage}", parameters)


{"ppo": ppo, "a2c": a2c, "ddpg": ddpg}[about["algorithm"]]()
np.savez(sys.argv[2], **mine)
