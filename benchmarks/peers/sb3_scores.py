"""Stable-Baselines3 trained for a whole budget, as near to a config's settings as it can go."""

import json
import sys

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecNormalize

TEST_EPISODES, TEST_ENVS = 200, 50


class TimeLimitIsTerminal(gymnasium.Wrapper):
    """Stable-Baselines3 bootstraps at a time limit, which its predecessor did not."""

    def step(self, action: object) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or truncated, False, info


def scheduled(value: float, schedule: str) -> object:
    return (lambda left: value * max(left, 0)) if schedule == "linear" else value


def ppo(settings: dict) -> dict:
    clip = scheduled(settings["cliprange"], settings["cliprange_schedule"])
    return _on_policy(settings) | {
        "batch_size": settings["n_envs"] * settings["n_steps"] // settings["nminibatches"],
        "n_epochs": settings["noptepochs"],
        "gae_lambda": settings["lam"],
        "clip_range": clip,
        # Its value clipping is another formula, with no gradient outside the range.
        "clip_range_vf": None,
        "vf_coef": settings["vf_coef"] / 2,  # its value loss lacks the factor of a half
    }


def a2c(settings: dict) -> dict:
    rmsprop = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5, "alpha": 0.99}}
    return _on_policy(settings) | {"vf_coef": settings["vf_coef"], "policy_kwargs": rmsprop}


def _on_policy(settings: dict) -> dict:
    same = {key: settings[key] for key in ("n_steps", "gamma", "ent_coef", "max_grad_norm")}
    return same | {"learning_rate": scheduled(settings["learning_rate"], settings["lr_schedule"])}


def main(
    algorithm: str, env: str, settings: dict, steps: int, seed: int, sample: bool, in_training: bool
) -> dict:
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    wrapper = TimeLimitIsTerminal if settings["time_limit_is_terminal"] else None
    training = make_vec_env(env, settings.get("n_envs", 1), seed, wrapper_class=wrapper)
    testing = make_vec_env(env, TEST_ENVS, 10_000 + seed)
    if settings.get("norm_obs"):
        training = VecNormalize(training, norm_reward=settings["norm_reward"])
        testing = VecNormalize(testing, training=False, norm_reward=False)
        testing.obs_rms = training.obs_rms
    options = {"ppo": ppo, "a2c": a2c}[algorithm](settings)
    agent = getattr(sb3, algorithm.upper())("MlpPolicy", training, seed=seed, **options)
    agent.learn(steps)
    if in_training:
        score = np.mean([episode["r"] for episode in agent.ep_info_buffer])  # the last 100
    else:
        score, _ = evaluate_policy(agent, testing, TEST_EPISODES, deterministic=not sample)
    return {"seed": seed, "score": float(score), "version": sb3.__version__}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
