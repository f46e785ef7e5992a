"""What uniformly random actions score: the zero from which every gain is measured."""

from contextlib import closing
from dataclasses import dataclass, fields
from functools import cache
from math import sqrt
from statistics import fmean, pstdev

from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.published import is_stock, shipped_table

# Random play goes on until it has both. Only 15% of its error reaches the pass mark.
EPISODES, STEPS = 10, 5_000
LONGEST_EPISODE = 27_000  # for environments that never end by themselves


@dataclass(frozen=True)
class RandomPlay:
    score: float  # the mean
    deviation: float  # between episodes
    length: float  # of an episode, in steps

    @property
    def standard_error(self) -> float:
        return self.deviation / sqrt(max(EPISODES, STEPS / self.length))


def random_play(env: EnvConfig) -> RandomPlay:
    """From configs/random-play.csv where it has the environment, so that nothing is played."""
    recorded = recorded_random_play().get(env.id) if is_stock(env) else None
    return recorded or play_at_random(env)


def play_at_random(env: EnvConfig) -> RandomPlay:
    returns: list[float] = []
    steps = 0
    with closing(make_gymnasium(env)) as game:
        game.action_space.seed(0)
        while len(returns) < EPISODES or steps < STEPS:
            game.reset(seed=len(returns))
            returns.append(0.0)
            for _ in range(LONGEST_EPISODE):
                _, reward, terminated, truncated, _ = game.step(game.action_space.sample())
                returns[-1] += float(reward)
                steps += 1
                if terminated or truncated:
                    break
    return RandomPlay(fmean(returns), pstdev(returns), steps / len(returns))


@cache
def recorded_random_play() -> dict[str, RandomPlay]:
    return {
        cells["environment"]: RandomPlay(*(float(cells[f.name]) for f in fields(RandomPlay)))
        for cells in shipped_table("random-play.csv")
    }
