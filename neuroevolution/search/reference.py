"""The reference batch of virtual batch normalisation (Salimans et al. 2017, section 2.2)."""

import numpy as np

from rlrepro.core.seeds import episode_seeds
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.gym_tf.spec import EnvConfig

REFERENCE_SIZE = 128


def reference_batch(config: EnvConfig, seed: int = 0) -> np.ndarray:
    """Consecutive float32 observations of uniformly random play."""
    action_seed, *reset_seeds = episode_seeds(REFERENCE_SIZE + 1, seed, "reference batch")
    observations, ended = [], True
    with make_gymnasium(config) as env:
        env.action_space.seed(action_seed)
        for reset_seed in reset_seeds:
            if ended:
                env.reset(seed=reset_seed)
            observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
            observations.append(np.array(observation, np.float32))
            ended = terminated or truncated
    return np.stack(observations)
