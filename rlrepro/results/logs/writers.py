"""What each program calls its returns and its steps, and which of a log's columns to read."""

import re
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from rlrepro.errors import InputError, suggest

Unit = Literal["steps", "frames"]


@dataclass(frozen=True)
class Writer:
    """Names are of columns or tags, and the best comes first."""

    name: str
    episodes: tuple[str, ...] = ()  # one episode's return
    means: tuple[str, ...] = ()  # of several episodes, so not to be averaged again
    other_means: tuple[str, ...] = ()  # read only when --tag names them
    steps: tuple[str, ...] = ()  # of all environments, so far
    lengths: tuple[str, ...] = ()  # of one episode
    events_count_steps: bool = True  # else an event's own step counts writes or iterations


WRITERS = (
    Writer("Monitor", episodes=("r",), lengths=("l",)),
    Writer(
        "baselines",
        means=("eprewmean",),
        other_means=("rollout/return", "rollout/return_history", "eval/return"),
        steps=("misc/total_timesteps", "total_timesteps", "TimestepsSoFar", "total/steps"),
        events_count_steps=False,
    ),
    # Its tag `episode_reward` is left out: that is the learner's reward, clipped or scaled.
    Writer(
        "Stable-Baselines 2",
        means=("ep_reward_mean", "ep_rewmean"),
        steps=("total_timesteps", "total timesteps"),
        events_count_steps=False,
    ),
    Writer("Stable-Baselines3", means=("rollout/ep_rew_mean",), steps=("time/total_timesteps",)),
    Writer(
        "CleanRL",
        episodes=("charts/episodic_return",),
        means=("charts/avg_episodic_return",),
        steps=("global_step",),
    ),
    # Its training episodes, like those of Stable-Baselines 2, pass through the learner's wrappers.
    Writer(
        "Tianshou",
        means=("test/reward", "test/returns_stat/mean"),
        other_means=("train/reward",),
        steps=("test/env_step", "env_step"),
    ),
    Writer(
        "RLlib",
        means=(
            *("env_runners/episode_return_mean", "env_runners/episode_reward_mean"),
            "episode_reward_mean",
        ),
        steps=("num_env_steps_sampled_lifetime", "timesteps_total"),
        events_count_steps=False,
    ),
)
TENSORBOARD_EXPORT = Writer("TensorBoard's export", means=("Value",), steps=("Step",))
# In a table of the user's own, spaces and punctuation do not count, and no name is the best.
PLAIN = Writer(
    "plain table",
    episodes=(
        *("r", "return", "returns", "episode return", "episodic return", "episode reward"),
        *("reward", "rewards", "score"),
    ),
    means=("mean return", "mean reward"),
    steps=(
        *("steps", "step", "global step", "timesteps", "timestep", "total timesteps"),
        *("total steps", "env steps", "env step", "frames", "frame"),
    ),
    lengths=("l", "length", "lengths", "episode length", "episodic length"),
)
# W&B's own step counts the calls of `log`, unless the program says otherwise.
WANDB_STEP = "_step"

_A_MEAN = re.compile("mean|avg|average|smooth", re.IGNORECASE)
_A_RETURN = re.compile("return|rew|score", re.IGNORECASE)
_NO_RETURN = re.compile(
    r"loss|entropy|variance|epsilon|learning.?rate|clip.?frac|len(gth|mean)|success"
    r"|(?<![a-z])(kl|approxkl|len|lr|fps|sps|time|timesteps|steps?)(?![a-z])",
    re.IGNORECASE,
)
_ROWS_THAT_SHOW_A_COUNTER = 10


class NoReturns(InputError):
    """The file lacks the columns, so another of the same run may serve."""


@dataclass(frozen=True)
class LogOptions:
    env: str | None = None
    tag: str | None = None  # or the column, of the returns
    step_column: str | None = None
    unit: Unit | None = None

    def __post_init__(self) -> None:
        if self.unit not in (None, "steps", "frames"):
            raise InputError(f"--log-unit is {self.unit!r}; give 'steps' or 'frames'")
        if self.tag and is_no_return(self.tag):
            raise InputError(
                f"--tag is {self.tag!r}, which is no return, and only returns are judged; "
                "name the tag or column of the episodes' returns"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Series:
    """One seed's returns in one file, at the steps as the file counts them."""

    path: Path
    writer: str
    step_column: str
    return_column: str
    is_mean: bool
    steps: np.ndarray
    returns: np.ndarray
    seed: str | None = None  # where the file holds several
    from_lengths: bool = False  # the steps are sums of its episodes' lengths
    env: str | None = None
    experiment: str | None = None
    clock: tuple[float, float] | None = None  # when it began and ended
    notes: tuple[str, ...] = ()


def writer_of(names: Collection[str]) -> tuple[Writer, str] | None:
    """The library whose own name for the returns is there, and that name."""
    for writer in WRITERS:
        returns = spelt_as(names, writer.episodes + writer.means)
        if returns and (not writer.lengths or spelt_as(names, writer.lengths)):
            return writer, returns[0]
    return None


def spelt_as(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """In the order of `wanted`, and in any letter case."""
    by_key = {name.casefold(): name for name in names}
    return [by_key[key] for key in map(str.casefold, wanted) if key in by_key]


def worded_as(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """With any spaces and punctuation too."""
    keys = set(map(_letters, wanted))
    return [name for name in names if name != WANDB_STEP and _letters(name) in keys]


def named(names: Collection[str], name: str) -> list[str]:
    """What a flag means: that very name if it is there, and else those worded like it."""
    return [name] if name in names else worded_as(names, [name])


def lacking(path: Path, flag: str, name: str, names: Collection[str]) -> NoReturns:
    return NoReturns(f"{path}: {flag} is {name!r}, which it does not hold; {suggest(name, names)}")


def two_ways(path: Path, what: str, names: Collection[str], flag: str) -> InputError:
    choices = " or ".join(f"{flag} {shlex.quote(name)}" for name in list(dict.fromkeys(names))[:4])
    return InputError(f"{path}: {len(names)} columns could be the {what}; add {choices}")


def is_mean(name: str) -> bool:
    known = (mean for writer in WRITERS for mean in writer.means + writer.other_means)
    return bool(_A_MEAN.search(name) or spelt_as([name], known))


def is_no_return(name: str) -> bool:
    return bool(_NO_RETURN.search(name)) and not _A_RETURN.search(name)


def first_fault(returns: np.ndarray, are_means: bool) -> int | None:
    """Of the returns that are not finite, the first that does not just say "no episode yet".

    A mean is also nan between episodes. If it stays so for longer than ever, the run broke down.
    """
    finite, faulty = np.flatnonzero(np.isfinite(returns)), np.isinf(returns)
    if len(finite) and not are_means:
        faulty[finite[0] :] |= np.isnan(returns[finite[0] :])
    elif len(finite) and len(returns) - finite[-1] > np.diff(finite).max(initial=1):
        faulty[finite[-1] + 1] = True
    return int(faulty.argmax()) if faulty.any() else None


def refuse_a_counter(series: Series, options: LogOptions) -> None:
    """Episodes, updates and writes are numbered 1, 2, 3, and steps are not."""
    if options.step_column or series.from_lengths or len(series.steps) < _ROWS_THAT_SHOW_A_COUNTER:
        return
    if (np.diff(series.steps) == 1).all():
        raise InputError(
            f"{series.path}: {series.step_column} rises by 1 each time, so it seems to count "
            "episodes or writes; name the environment's steps with --step-column"
        )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
