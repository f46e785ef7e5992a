"""Stable-Baselines3 at our settings: `threads` for PyTorch, environments in this process."""

import json
import sys
from time import perf_counter

import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize


def environments(env: str, settings: dict) -> object:
    size = settings.get("n_envs", 1)
    if "NoFrameskip" in env:
        import ale_py  # noqa: F401

        return VecFrameStack(make_atari_env(env, size), 4)
    vector = make_vec_env(env, size)
    return VecNormalize(vector) if settings.get("norm_obs") else vector


def model(algorithm: str, env: object, settings: dict) -> object:
    names = "n_steps", "learning_rate", "gamma", "ent_coef", "vf_coef", "max_grad_norm"
    shared = {name: settings[name] for name in names}
    if algorithm == "a2c":
        return sb3.A2C(settings["policy"], env, **shared)
    value_clip = settings["cliprange_vf"] or settings["cliprange"]
    return sb3.PPO(
        settings["policy"],
        env,
        batch_size=settings["n_envs"] * settings["n_steps"] // settings["nminibatches"],
        n_epochs=settings["noptepochs"],
        gae_lambda=settings["lam"],
        clip_range=settings["cliprange"],
        clip_range_vf=value_clip if value_clip > 0 else None,
        **shared,
    )


def main(algorithm: str, env: str, settings: dict, steps: int, threads: int = 1) -> dict:
    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(False)
    agent = model(algorithm, environments(env, settings), settings)
    start = perf_counter()
    agent.learn(256)
    warm, played = perf_counter(), agent.num_timesteps
    agent.learn(steps, reset_num_timesteps=False)
    rate = (agent.num_timesteps - played) / (perf_counter() - warm)
    return {"rate": rate, "warm_up": warm - start}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
