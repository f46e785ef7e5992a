"""What an environment id means, without TensorFlow."""

from contextlib import closing
from functools import cache

import numpy as np

from rlrepro.errors import InputError
from rlrepro.gym_tf import ids, registrations, rescaling
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.envs import classic
from rlrepro.gym_tf.envs.maze_dynamics import MazeDynamics
from rlrepro.gym_tf.host.single import make_guarded
from rlrepro.gym_tf.ids import find, resolve
from rlrepro.gym_tf.spaces import from_gymnasium
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo, Space

IN_GRAPH: dict[str, type] = {
    "CartPole-v1": classic.CartPole,
    "CartPole-v0": classic.CartPole,
    "Pendulum-v1": classic.Pendulum,
    "Acrobot-v1": classic.Acrobot,
    "MountainCar-v0": classic.MountainCar,
    "MountainCarContinuous-v0": classic.MountainCarContinuous,
    ids.MAZE: MazeDynamics,
}

# With the Atari games, the tasks that our sources published results on. Any version counts.
_PAPERS_TASKS = {
    *("CartPole", "Pendulum", "Acrobot", "MountainCar", "MountainCarContinuous", ids.MAZE),
    *("LunarLander", "LunarLanderContinuous", "BipedalWalker", "BipedalWalkerHardcore"),
    *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedPendulum"),
    *("InvertedDoublePendulum", "Pusher", "Reacher", "Swimmer", "Walker2d"),
}

# Loading every game to count its actions would take many seconds.
_COMMON_GAMES = ("frostbite", "breakout", "pong", "ms_pacman")
# (observation width, action width), so that a guess loads only the engines that could match.
_COMMON_WIDTHS = {
    (8, 4): ["LunarLander-v3"],
    (8, 2): ["LunarLanderContinuous-v3", "Swimmer-v4"],
    (24, 4): ["BipedalWalker-v3", "BipedalWalkerHardcore-v3"],
    (376, 17): [ids.HUMANOID],
    (348, 17): ["Humanoid-v5"],
    (11, 3): ["Hopper-v4"],
    (17, 6): ["HalfCheetah-v4", "Walker2d-v4"],
    (27, 8): ["Ant-v4"],
    (105, 8): ["Ant-v5"],
    (11, 2): ["Reacher-v4"],
    (4, 1): ["InvertedPendulum-v4"],
    (11, 1): ["InvertedDoublePendulum-v4"],
}


def canonical(config: EnvConfig) -> EnvConfig:
    name = resolve(config.id)
    if name in games.GAMES and not config.is_plain:
        raise InputError(
            f"environment {name}: our Atari games take no env.kwargs or env.wrappers; remove them, "
            "or wrap Gymnasium's own game, named as in ale_py:ALE/Pong-v5"
        )
    if name in games.GAMES and (config.rescale or config.observation_bounds):
        raise InputError(
            f"environment {name}: our Atari games are already seen in [0, 1]; "
            "remove env.rescale and env.observation_bounds"
        )
    return ids.spelt_out(config, name)


def in_graph(config: EnvConfig) -> bool:
    """Whether our TensorFlow ops play it. They know nothing of arguments, wrappers or rescaling."""
    return (
        config.is_plain
        and is_papers_task(config)
        and not is_rescaled(config)
        and resolve(config.id) in IN_GRAPH
    )


def is_papers_task(config: EnvConfig) -> bool:
    """Whether the sources' choices hold on it. A wrapper may make anything of a task."""
    if config.wrappers or config.id == ids.UNNAMED:
        return False
    name = resolve(config.id)
    return name in games.GAMES or name.partition("-v")[0] in _PAPERS_TASKS


def is_rescaled(config: EnvConfig) -> bool:
    """Whether networks see it as `rescaling` says."""
    if config.rescale is not None:
        return config.rescale
    return config.observation_bounds is not None or not is_papers_task(config)


def code_of(config: EnvConfig) -> list[str]:
    """The names, as `module:callable`, of the user's code that making it runs."""
    spellings = (config.id.removeprefix(ids.REGISTERED), find(config.id) or "")
    registered = next(filter(registrations.is_users, spellings), None)
    name = registrations.entry_point(registered) if registered else config.id
    return [name] * (":" in name) + [wrapper.entry_point for wrapper in config.wrappers]


def customisation(config: EnvConfig) -> str | None:
    """Why a published score cannot be for this environment, or None. It makes no environment."""
    if config.wrappers:
        return f"it is wrapped in {', '.join(wrapper.entry_point for wrapper in config.wrappers)}"
    if config.kwargs:
        return f"it is made with arguments ({', '.join(config.kwargs)})"
    return next((f"it is your own code, {name}" for name in code_of(config)), None)


def describe(config: EnvConfig) -> EnvInfo:
    config = canonical(config)
    if config.id in games.GAMES:
        return games.info(config)
    # A user's module or registration can change within a process; ours cannot.
    is_ours = config.is_plain and config.id in (*IN_GRAPH, *ids.HUMANOIDS)
    return _inspect_once(config) if is_ours else _inspect(config)


def _inspect(config: EnvConfig) -> EnvInfo:
    with closing(make_guarded(config)) as env:
        observation, action = map(from_gymnasium, (env.observation_space, env.action_space))
        own_actions = env.env.action_space  # before the guard flattened them and counted from 0
        if np.any(start := getattr(own_actions, "start", 0)):
            action = action.model_copy(update={"start": tuple(np.ravel(start).tolist())})
        if is_rescaled(config):
            try:
                observation = rescaling.observations(observation, config.observation_bounds)
            except ValueError as error:
                raise InputError(f"env.observation_bounds for {config.id}: {error}") from error
            if action.kind == "box":
                action = rescaling.actions(action.model_copy(update={"shape": own_actions.shape}))
        return EnvInfo(
            kind="in_graph" if in_graph(config) else "gymnasium",
            observation=observation,
            action=action,
            max_episode_steps=env.time_limit or env.cap,
            steps_per_second=float(env.metadata.get("render_fps") or 30),
        )


_inspect_once = cache(_inspect)


def likely_environments(observation: Space, action: Space) -> list[str]:
    """Well-known environments of these sizes; of several, those with the action's bounds too."""
    if len(observation.shape) == 3:
        candidates = list(_COMMON_GAMES)
    else:
        widths = (*observation.shape, *action.shape, *action.choices)
        candidates = [name for name in IN_GRAPH if name != "CartPole-v0"]
        candidates += next((names for key, names in _COMMON_WIDTHS.items() if key == widths), [])
    actions = {}
    for name in candidates:
        try:
            info = describe(EnvConfig(id=name))
        except InputError:  # its extra is not installed, so only the widths are known
            actions[name] = action
            continue
        if (_size(info.observation), _size(info.action)) == (_size(observation), _size(action)):
            actions[name] = info.action
    return [name for name in actions if actions[name] == action] or list(actions)


def _size(space: Space) -> tuple:
    return space.kind, space.shape, space.choices
