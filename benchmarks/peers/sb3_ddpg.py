"""Stable-Baselines3's DDPG at our settings, on `threads` of PyTorch's."""

import json
import sys
from time import perf_counter

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise


def main(env: str, settings: dict, steps: int, threads: int = 1) -> dict:
    torch.set_num_threads(threads)
    task = gymnasium.make(env)
    mean = np.zeros(task.action_space.shape)
    noise = OrnsteinUhlenbeckActionNoise(
        mean, mean + settings["noise_std"], settings["noise_theta"], settings["noise_dt"]
    )
    agent = DDPG(
        "MlpPolicy",
        task,
        learning_rate=settings["critic_lr"],  # it has one rate for both networks
        action_noise=noise,
        policy_kwargs={"net_arch": settings["layers"]},
        learning_starts=settings["batch_size"],
        train_freq=settings["nb_rollout_steps"],
        gradient_steps=settings["nb_train_steps"],
        seed=0,
        **{key: settings[key] for key in ("batch_size", "buffer_size", "gamma", "tau")},
    )
    agent.learn(
        max(200, settings["batch_size"] + 20)
    )  # past the warm-up, in which nothing is learnt
    start, played = perf_counter(), agent.num_timesteps
    agent.learn(steps, reset_num_timesteps=False)
    return {"rate": (agent.num_timesteps - played) / (perf_counter() - start)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
