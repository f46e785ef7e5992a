"""Stable-Baselines3 or SBX at our settings, with the environments in this process."""

import json
import sys
from importlib import import_module
from time import perf_counter, process_time

import torch
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize


def load(library: str, threads: int) -> object:
    torch.set_num_threads(threads)
    if library == "sbx" and threads == 1:
        import jax

        # On one core, handing each call to another thread costs SBX a third of its speed.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    return import_module(library)


def environments(env: str, settings: dict) -> object:
    size = settings.get("n_envs", 1)
    if "NoFrameskip" in env:
        import ale_py  # noqa: F401

        return VecFrameStack(make_atari_env(env, size), 4)
    vector = make_vec_env(env, size)
    return VecNormalize(vector) if settings.get("norm_obs") else vector


def model(sb3: object, algorithm: str, env: object, settings: dict) -> object:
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


def main(
    algorithm: str,
    env: str,
    settings: dict,
    steps: int,
    threads: int = 1,
    library: str = "stable_baselines3",
) -> None:
    torch.distributions.Distribution.set_default_validate_args(False)
    agent = model(load(library, threads), algorithm, environments(env, settings), settings)
    agent.learn(256)
    answer_with_rates(agent, steps)


def answer_with_rates(agent: object, steps: int) -> None:
    """For each line of input, of so many more steps."""
    for _ in sys.stdin:
        start, cpu_start, before = perf_counter(), process_time(), agent.num_timesteps
        agent.learn(steps, reset_num_timesteps=False)
        played = agent.num_timesteps - before
        rates = {
            "rate": played / (perf_counter() - start),
            "rate_by_cpu_time": played / (process_time() - cpu_start),
        }
        print(json.dumps(rates), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
