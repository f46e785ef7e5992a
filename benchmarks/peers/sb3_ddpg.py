"""The DDPG of Stable-Baselines3 or SBX at our settings."""

import json
import sys

import gymnasium
import numpy as np
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

from benchmarks.peers.sb3_agents import answer_with_rates, load


def main(
    env: str, settings: dict, steps: int, threads: int = 1, library: str = "stable_baselines3"
) -> None:
    task = gymnasium.make(env)
    mean = np.zeros(task.action_space.shape)
    noise = OrnsteinUhlenbeckActionNoise(
        mean, mean + settings["noise_std"], settings["noise_theta"], settings["noise_dt"]
    )
    agent = load(library, threads).DDPG(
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
    # Past the warm-up, in which nothing is learnt.
    agent.learn(max(200, settings["batch_size"] + 20))
    answer_with_rates(agent, steps)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
