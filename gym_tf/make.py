"""One environment from a config: in NumPy, or as pure dynamics. `batched` makes many."""

import gymnasium
import numpy as np

from rlrepro.errors import InputError, RunError
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.envs.in_graph import Dynamics
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.host.single import make_guarded
from rlrepro.gym_tf.registry import IN_GRAPH, canonical, describe, in_graph
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.failures import describe_exception


def make_gymnasium(config: EnvConfig, render_mode: str | None = None) -> Guarded:
    """Any environment in NumPy, with its time limit. A fault in it raises RunError."""
    config = canonical(config)
    if config.id not in games.GAMES:
        return make_guarded(config, render_mode)
    from rlrepro.gym_tf.atari.plain import PlainAtari

    return Guarded(PlainAtari(config, render_mode), config.id, config.max_episode_steps)


def behaviour_of(env: gymnasium.Env, last_observation: np.ndarray) -> np.ndarray:
    """Flat: its own `behaviour()`, a MuJoCo body's (x, y), or else the last observation."""
    own = getattr(env.unwrapped, "behaviour", None)
    centres_of_mass = getattr(getattr(env.unwrapped, "data", None), "subtree_com", None)
    usual = last_observation if centres_of_mass is None else centres_of_mass[0, :2]
    name = env.name if isinstance(env, Guarded) else type(env.unwrapped).__name__
    try:
        behaviour = np.ravel(own() if callable(own) else usual)
        behaviour = behaviour.astype(np.uint8 if behaviour.dtype == np.uint8 else np.float32)
    except Exception as error:
        problem = f"taking its behaviour raised {describe_exception(error)}"
        raise RunError(f"environment {name}: {problem}") from error
    if not np.isfinite(behaviour).all():
        raise RunError(f"environment {name}: the behaviour is not finite")
    return behaviour


def make_dynamics(config: EnvConfig) -> Dynamics:
    config = canonical(config)
    if not in_graph(config):
        raise InputError(
            f"environment {config.id} is not written in TensorFlow ops; "
            f"without arguments or wrappers, these are: {', '.join(IN_GRAPH)}"
        )
    return IN_GRAPH[config.id](describe(config))
