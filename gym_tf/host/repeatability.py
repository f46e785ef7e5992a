"""Whether an episode of a user's environment depends on its seed and its actions alone."""

from rlrepro.gym_tf.host.trial import try_out
from rlrepro.gym_tf.spec import EnvConfig


def repeats(config: EnvConfig, workers: int = 1) -> bool:
    return try_out(config, workers).repeats
