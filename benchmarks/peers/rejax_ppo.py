"""rejax's PPO as one compiled loop, with no evaluation."""

import json
import sys
from time import perf_counter

import jax
from rejax import PPO


def main(env: str, settings: dict, steps: int) -> dict:
    algorithm = PPO.create(
        env=env,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        num_envs=settings["n_envs"],
        num_steps=settings["n_steps"],
        num_minibatches=settings["nminibatches"],
        num_epochs=settings["noptepochs"],
        learning_rate=settings["learning_rate"],
        max_grad_norm=settings["max_grad_norm"],
        gamma=settings["gamma"],
        gae_lambda=settings["lam"],
        clip_eps=settings["cliprange"],
        ent_coef=settings["ent_coef"],
        vf_coef=settings["vf_coef"],
    )
    rollouts = steps // algorithm.iteration_size

    def train(state: object) -> object:
        return jax.lax.fori_loop(0, rollouts, lambda _, s: algorithm.train_iteration(s), state)

    state = algorithm.init_state(jax.random.PRNGKey(0))
    start = perf_counter()
    compiled = jax.jit(train).lower(state).compile()
    compiled_at = perf_counter()
    jax.block_until_ready(compiled(state))
    rate = rollouts * algorithm.iteration_size / (perf_counter() - compiled_at)
    return {"rate": rate, "warm_up": compiled_at - start}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
