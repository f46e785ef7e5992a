"""Whether a policy can play an environment."""

from dataclasses import replace
from typing import Any

from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.errors import InputError
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.ids import UNNAMED, EnvName, implied, resolve
from rlrepro.gym_tf.spec import EnvConfig, Space


def check_fit(
    observation: Space, action: Space, env: EnvConfig, source: str, trained_on: str | None = None
) -> None:
    """Refuse a policy for these spaces, read from `source`, unless `env` has the same shapes."""
    info = registry.describe(env.model_copy(update={"rescale": False}))
    wanted, found = _summary(observation, action), _summary(info.observation, info.action)
    if wanted == found:
        return
    if trained_on and trained_on != UNNAMED:
        remedy = f"it was trained on {trained_on}"
    elif likely := registry.likely_environments(observation, action):
        more = ", or the like" if likely[3:] else ""
        remedy = f"it is likely for {' or '.join(likely[:3])}{more}"
    else:
        remedy = "name the environment that it was trained on with --env"
    raise InputError(f"{source}: the policy has {wanted}, but {env.id} has {found}; {remedy}")


def check_still_fits(spec: PolicySpec, source: str) -> None:
    """A user's own environment may have been edited since the policy was trained on it."""
    spaces = spec.observation_space, spec.action_space
    earlier = f"an earlier version of {spec.env.id}, so restore that or train again"
    check_fit(*spaces, spec.env, source, earlier)


def moved_to(spec: PolicySpec, env: EnvName, source: str) -> PolicySpec:
    """The same network, preprocessing and wrappers on another environment of the same shapes."""
    name = resolve(env)
    changes: dict[str, Any] = {"id": name}
    if name != spec.env.id and not (name in GAMES and spec.env.id in GAMES):
        # Arguments and a time limit belong to one environment, but all games are played alike.
        changes |= {"kwargs": {}, "max_episode_steps": None}
        changes |= dict.fromkeys(("repeat_action_probability", "frames_per_step", "roms"))
    moved = spec.env.model_copy(update=changes | implied(env))
    if moved == spec.env:
        return spec
    check_fit(spec.observation_space, spec.action_space, moved, source, spec.env.id)
    return replace(spec, env=moved)


def _summary(observation: Space, action: Space) -> str:
    def sized(space: Space, noun: str) -> str:
        if space.kind == "box":
            shape = (space.own or space).shape if noun == "observations" else space.shape
            return f"{noun} of shape {shape}"
        return f"{' x '.join(map(str, space.choices))} discrete {noun}"

    return f"{sized(observation, 'observations')} and {sized(action, 'actions')}"
