"""Stable-Baselines3 at the settings of one of our configs, to put its learning curve beside ours.

It writes a Monitor CSV for each environment, which `rlrepro verify OUT --as CONFIG` reads.
"""

import argparse

import ale_py
import gymnasium
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN
from stable_baselines3.common.vec_env import VecFrameStack
from torch import nn

BUDGET = 10_000_000


class SmallCNN(BaseFeaturesExtractor):
    """Mnih et al. 2016."""

    def __init__(self, space: gymnasium.Space) -> None:
        super().__init__(space, 256)
        convolutions = nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()
        self.layers = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(2592, 256), nn.ReLU())

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.layers(frames)


def stacked_frames(options: argparse.Namespace, copies: int) -> VecFrameStack:
    envs = make_atari_env(options.env, copies, options.seed, monitor_dir=options.out)
    return VecFrameStack(envs, 4)


def ppo(options: argparse.Namespace) -> PPO:
    def share_left(share_of_this_run: float) -> float:
        return 1 - (1 - share_of_this_run) * options.steps / BUDGET

    return PPO(
        "CnnPolicy",
        stacked_frames(options, 8),
        learning_rate=lambda left: 2.5e-4 * share_left(left),
        clip_range=lambda left: 0.1 * share_left(left),
        n_steps=128,
        batch_size=256,
        n_epochs=3,
        ent_coef=0.01,
        vf_coef=1.0,  # on a squared error that is not halved
        max_grad_norm=float("inf"),
        policy_kwargs={
            "features_extractor_class": SmallCNN if options.network == "nips" else NatureCNN
        },
        seed=options.seed,
        verbose=1,
    )


def a2c(options: argparse.Namespace) -> A2C:
    return A2C(
        "CnnPolicy",
        stacked_frames(options, 16),
        ent_coef=0.01,
        vf_coef=0.25,
        policy_kwargs={"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}},
        seed=options.seed,
        verbose=1,
    )


AGENTS = {"ppo/atari": ppo, "a2c/atari-zoo": a2c}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--config", choices=AGENTS, default="ppo/atari")
    parser.add_argument("--env", default="BreakoutNoFrameskip-v4")
    parser.add_argument("--steps", type=int, default=250_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--network", choices=("nips", "nature"), default="nips", help="PPO's")
    options = parser.parse_args()
    torch.set_num_threads(1)
    gymnasium.register_envs(ale_py)
    AGENTS[options.config](options).learn(options.steps)


if __name__ == "__main__":
    main()
