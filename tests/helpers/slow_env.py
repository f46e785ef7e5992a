"""An environment whose episodes take a fifth of a second, and no processor time."""

import time

import gymnasium
import numpy as np


class SlowEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        time.sleep(0.02)
        self.steps += 1
        reward = float(self.seen[action])
        return self.observe(), reward, self.steps == 10, False, {}

    def observe(self):
        self.seen = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.seen
