"""Exploration by noise on actions that lie in [-1, 1]."""

from collections.abc import Callable
from math import prod, sqrt
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rlrepro.agents.collect.environments import TrainingEnv
from rlrepro.agents.collect.replay import ReplayState
from rlrepro.agents.settings import OffPolicySettings
from rlrepro.core.seeds import normals
from rlrepro.schema import Count, NonNegative, Positive
from rlrepro.system.arrays import Array, Tree


class NoiseSettings(OffPolicySettings):
    noise_type: Literal["ornstein-uhlenbeck", "normal"] = "ornstein-uhlenbeck"
    """The first is x ← x − θ·dt·x + σ·√dt·z, and the second σ·z, for a standard normal z."""
    noise_std: NonNegative = 0.1
    """σ, in units of half the range of an action."""
    noise_theta: NonNegative = 0.15
    """θ of the Ornstein-Uhlenbeck process."""
    noise_dt: Positive = 0.01
    """dt of the Ornstein-Uhlenbeck process."""
    noise_resets: bool = True
    """x is 0 at each episode's start."""
    noise_fade_steps: Count | None = None
    """z falls linearly to 0 over so many steps of each episode."""
    noise_fade_episodes: Count | None = None
    """All noise falls linearly to 0 over so many episodes."""
    noiseless_every: Count | None = None
    """With n, the episodes 0, n, 2n and so on have no noise."""
    random_warm_up: bool = False
    """Actions are uniform until `learning_starts`."""

    @model_validator(mode="after")
    def _check_noise(self) -> Self:
        if self.noise_theta * self.noise_dt > 1:
            raise ValueError(
                f"noise_theta × noise_dt is {self.noise_theta * self.noise_dt:g}, which pulls the "
                "noise past 0; keep it at 1 or less"
            )
        return self


class ActionNoise:
    def __init__(self, settings: NoiseSettings, env: TrainingEnv) -> None:
        self.settings, self.env = settings, env
        self.initial = np.zeros((1, prod(env.info.action.shape)), np.float32)

    def draw(self, rng: np.random.Generator, rollouts: int) -> Tree:
        """The draws of so many calls of `ReplayCollector.collect`."""
        steps = (rollouts, self.env.length)
        shape = (*steps, *self.initial.shape)
        normal = normals(rng, shape)
        uniform = 2 * rng.random(shape, np.float32) - 1 if self.settings.random_warm_up else None
        return (normal, uniform), self.env.draw(rng, steps)

    def explore(
        self, act: Callable[[Array], Array], inputs: Array, now: ReplayState, draw: Tree
    ) -> tuple[Array, Array]:
        """The action of `act` with noise, and the noise's next state."""
        xp, settings, (normal, uniform) = self.env.xp, self.settings, draw
        added = noise = self.advance(now.noise, now.rollout.stats.length[0], normal)
        if settings.noise_fade_episodes:
            added = added * self._fading(now.episodes, settings.noise_fade_episodes)
        if settings.noiseless_every:
            added = added * xp.cast(now.episodes % settings.noiseless_every > 0, np.float32)
        action = xp.clip(act(inputs) + added, -1.0, 1.0)
        if settings.random_warm_up:
            action = xp.where(now.buffer.added < settings.learning_starts, uniform, action)
        return action, noise

    def advance(self, noise: Array, step: Array, normal: Array) -> Array:
        """`step` counts within the episode."""
        settings = self.settings
        if settings.noise_fade_steps:
            normal = normal * self._fading(step, settings.noise_fade_steps)
        if settings.noise_type == "normal":
            return settings.noise_std * normal
        if settings.noise_resets:
            noise = noise * self.env.xp.cast(step > 0, np.float32)
        pull, dt = settings.noise_theta * settings.noise_dt, settings.noise_dt
        return noise - pull * noise + settings.noise_std * sqrt(dt) * normal

    def _fading(self, count: Array, span: int) -> Array:
        xp = self.env.xp
        return xp.maximum(1 - xp.cast(count, np.float32) / span, 0.0)
