"""The seeds of one experiment, in one form whatever they were read from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.curves import Curve, Measure
from rlrepro.results.verify.protocols import Protocol
from rlrepro.results.verify.random_play import RandomPlay, random_play
from rlrepro.results.verify.result import Measurement
from rlrepro.runs.config.experiment import Experiment

_UNEVEN = 0.15  # of the longest seed's steps


@dataclass(frozen=True, eq=False, kw_only=True)
class Seed:
    label: str  # "seed 0", or a log's path
    path: Path
    run: Measurement  # its budget and platform, without a score
    curves: Mapping[Measure, Curve] = field(default_factory=dict)
    # Its final score by a source's protocol. That may play episodes, so it is taken on demand.
    final: Callable[[Protocol], Measurement] | None = None
    breakdown: str | None = None  # why it could not go on
    objection: str | None = None  # why it is no evidence

    @property
    def steps(self) -> int:
        return self.run.steps

    @property
    def platform(self) -> dict[str, Any]:
        return self.run.platform

    def curve(self, measure: Measure) -> Curve:
        return self.curves.get(measure, Curve())


@dataclass(frozen=True, eq=False, kw_only=True)
class Group:
    """Runs that differ only in their seed."""

    name: str
    experiment: Experiment | None  # None for logs, unless the user names their config
    env_config: EnvConfig | None  # None for logs of an environment that we cannot make
    env: str
    seeds: Sequence[Seed]
    from_logs: bool = False
    notes: Sequence[str] = ()
    recorded_random_play: RandomPlay | None = None

    def has(self, measure: Measure) -> bool:
        return any(len(seed.curve(measure)) for seed in self.seeds)

    @property
    def own_measure(self) -> Measure:
        """Where no published curve asks for another."""
        return Measure.TRAINING if self.has(Measure.TRAINING) else Measure.SCORE

    def shortfall(self, seed: Seed) -> str | None:
        most = max(other.steps for other in self.seeds)
        finished = self.experiment and self.experiment.is_finished(seed.steps, seed.run.iterations)
        if finished or seed.steps >= (1 - _UNEVEN) * most:
            return None
        return f"stopped at {seed.steps:,} steps, short of another seed's {most:,}"

    def problem(self, seed: Seed) -> str | None:
        """All that a reader should know of one seed."""
        return seed.breakdown or seed.objection or self.shortfall(seed)

    def random_play(self) -> RandomPlay | None:
        if self.recorded_random_play or self.env_config is None:
            return self.recorded_random_play
        return random_play(self.env_config)


def group_of(experiment: Experiment, seeds: Sequence[Seed], **more: Any) -> Group:
    name, env = experiment.name, experiment.env
    group = Group(name=name, experiment=experiment, env=env.id, env_config=env, seeds=seeds)
    return replace(group, **more)
