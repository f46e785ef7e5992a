"""evosax's OpenAI-ES on gymnax's CartPole, with several generations in one compiled loop."""

import json
import sys
from time import perf_counter

import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import Open_ES
from evosax.problems import GymnaxProblem
from evosax.problems.networks import MLP


def main(arrays: list, population: int, power: float, learning_rate: float, seconds: float) -> dict:
    layers = [
        {"kernel": jnp.array(kernel), "bias": jnp.array(bias)}
        for kernel, bias in zip(arrays[::2], arrays[1::2], strict=True)
    ]
    solution = {"params": {f"Dense_{number}": layer for number, layer in enumerate(layers)}}
    policy = MLP(
        layer_sizes=[len(layer["bias"]) for layer in layers],
        activation=jax.nn.relu,
        output_fn=lambda outputs, key: jnp.argmax(outputs),
    )
    problem = GymnaxProblem("CartPole-v1", policy, use_normalize_obs=False)
    es = Open_ES(
        population,
        solution,
        optimizer=optax.adam(learning_rate),
        std_schedule=optax.constant_schedule(power),
    )
    key = jax.random.key(0)
    parameters, problem_state = es.default_params, problem.init(key)

    def generation(state: object, key: jax.Array) -> tuple[object, jax.Array]:
        ask, play, tell = jax.random.split(key, 3)
        offspring, state = es.ask(ask, state, parameters)
        returns, _, _ = problem.eval(play, offspring, problem_state)
        state, _ = es.tell(tell, offspring, -returns, state, parameters)
        return state, returns.sum()  # CartPole pays 1 for each step

    generations = max(1, 4000 // population)

    @jax.jit
    def train(state: object, key: jax.Array) -> tuple[object, jax.Array]:
        return jax.lax.scan(generation, state, jax.random.split(key, generations))

    state = es.init(key, solution, parameters)
    keys = list(jax.random.split(key, 1000))
    jax.block_until_ready(train(state, keys.pop()))
    start, steps, episodes = perf_counter(), 0.0, 0
    while perf_counter() - start < seconds:
        state, played = train(state, keys.pop())
        steps += float(played.sum())
        episodes += generations * population
    return {"rate": steps / (perf_counter() - start), "length": steps / episodes}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
