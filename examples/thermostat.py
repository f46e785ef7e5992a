"""An environment of your own: hold a draughty room at 21 °C with a heater.

From this folder, `rlrepro train thermostat.toml --out ../runs/thermostat` trains on it.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

WANTED = 21.0  # °C


class Thermostat(gymnasium.Env):
    def __init__(self) -> None:
        # How far the room and the street are from the wanted temperature, in tens of degrees.
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Box(0, 3, (1,))  # kW: bounds need not be symmetric

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        # With all its randomness drawn from self.np_random, a run repeats and resumes exactly.
        super().reset(seed=seed)
        self.room, self.street = self.np_random.uniform((15, -5), (25, 15))
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple:
        draught = self.np_random.normal(0, 0.05)
        self.room += float(action[0]) - 0.1 * (self.room - self.street) + draught
        # It never ends by itself: the config gives it a time limit.
        return self._observation(), -abs(self.room - WANTED), False, False, {}

    def _observation(self) -> np.ndarray:
        return (np.array([self.room, self.street], np.float32) - WANTED) / 10
