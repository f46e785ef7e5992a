"""Offspring of one parent on Atari, played by us, by PyTorch and by the emulator alone."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.harness import BARE_EMULATOR, ROOT, Comparison, bare_emulator, cores, run_peer
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.atari_sharing import STRETCH_CACHE
from rlrepro.core.players.contract import Episode, Outcome, Recording
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari_settings import FRAMES_PER_STEP
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, EvaluatorSpec, Job
from rlrepro.neuroevolution.evaluators.local import ThreadEvaluator
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome
from rlrepro.neuroevolution.genomes.models import build_model, decode
from rlrepro.neuroevolution.genomes.noise import fresh_indices, noise_table
from rlrepro.neuroevolution.search.reference import reference_batch

TORCH_LOOP = "PyTorch loop"
_TURN = 8  # episodes
# A tenth of a generation: the paper has 1,000 offspring, 30 validation episodes for each of 10, and
# 200 test episodes.
OFFSPRING, VALIDATION_EPISODES, TEST_EPISODES = 100, 30, 20
PEER_PLAYS_ONE_IN = 15  # its rate is the same for any episode
PUBLISHED_GENOME = ROOT.parent / "shared/golden/neuroevolution/gpu_trained_frostbite.json"


class Work(NamedTuple):
    steps: float
    seconds: float

    @property
    def rate(self) -> float:
        return self.steps / self.seconds


def total(parts: Sequence[Work]) -> Work:
    return Work(*map(sum, zip(*parts, strict=True)))


class Family:
    """The parent is the published genome where that fits and is at hand, or else a random one."""

    def __init__(self, game: str, model: str, power: float = 0.002, cutoff: int = 5000) -> None:
        self.game, self.power, self.cutoff = game, power, cutoff
        env = EnvConfig(id=game)
        info = games.info(env)
        built = build_model(model, info.observation, info.action)
        self._architecture = built.architecture
        reference = reference_batch(env) if built.architecture.needs_reference_batch else None
        self._spec = PolicySpec(
            built.architecture, env, info.observation, info.action, reference_batch=reference
        )
        self.task = EvaluatorSpec(built, self._spec, Recording(trace=True), parents=1)
        self._rng = np.random.default_rng(0)
        if (game, model) == ("frostbite", "LargeModel") and PUBLISHED_GENOME.exists():
            self.parent = Genome.from_seeds(json.loads(PUBLISHED_GENOME.read_text())["seeds"])
            self.note = "offspring of the published genome"
        else:
            self.parent = Genome(*self._indices(1))
            self.note = "offspring of a random genome"

    def trials(self, candidate: Candidate, count: int) -> list[Job]:
        seeds = self._rng.integers(2**31, size=count).tolist()
        return [Job(candidate, Episode(seed, self.cutoff)) for seed in seeds]

    def offspring(self, count: int) -> list[Job]:
        return [
            Job(Candidate(self.parent, (index, self.power)), Episode(seed, self.cutoff))
            for seed, index in enumerate(self._indices(count))
        ]

    @contextmanager
    def running(self, workers: int = 1) -> Iterator[None]:
        """As in a run under way: the parent is decoded, and every worker has loaded the ROM."""
        with cores(workers), closing(ThreadEvaluator(self.task, workers)) as self._evaluator:
            self.play([job._replace(episode=Episode(0, 20)) for job in self.offspring(2 * workers)])
            yield

    def play(self, jobs: Sequence[Job]) -> tuple[Work, list[Outcome]]:
        """Each offspring's decoding and reset are timed with its steps."""
        started = perf_counter()
        outcomes = self._evaluator.evaluate(jobs, Broadcast(self._spec))
        return Work(sum(outcome.length for outcome in outcomes), perf_counter() - started), outcomes

    def rate(self, jobs: Sequence[Job], workers: int = 1) -> float:
        with self.running(workers):
            return self.play(jobs)[0].rate

    def torch_loop(self, jobs: Sequence[Job]) -> float:
        """The same parent, with mutations of the same size from the same table."""
        arrays = self._architecture.unflatten(decode(self.task.genome_spec, self.parent))
        if self._spec.reference_batch is not None:
            arrays["reference_batch"] = self._spec.reference_batch
        with tempfile.TemporaryDirectory() as folder, cores(1):
            np.savez(path := Path(folder, "parent.npz"), **arrays)
            result = run_peer(
                "torch_atari",
                game=self.game,
                layers=[layer.model_dump() for layer in self._architecture.layers],
                arrays=str(path),
                noise=str(noise_table().base.filename),
                mutations=[job.candidate.mutation for job in jobs],
                cutoff=self.cutoff,
            )
        return Work(**result).rate

    def beside_bare_emulator(self, jobs: Sequence[Job]) -> tuple[Work, Work, float]:
        """Our work, ale-py's on the same actions, and the seconds that its resets took besides.

        They take turns, so that a machine whose speed drifts slows both. ale-py is called once a
        step, and is never asked for the screen.
        """
        emulator = bare_emulator(self.game)
        joystick, act = emulator.getMinimalActionSet(), emulator.act
        ours, bare, resets = [], [], 0.0
        with self.running():
            for start in range(0, len(jobs), _TURN):
                work, outcomes = self.play(jobs[start : start + _TURN])
                ours.append(work)
                for outcome in outcomes:
                    moves = [joystick[action] for action in outcome.trace.actions]
                    resetting = perf_counter()
                    emulator.reset_game()
                    started, first_frame = perf_counter(), emulator.getEpisodeFrameNumber()
                    for move in moves:
                        act(move)
                    # Not len(moves): after game over, `act` returns at once.
                    frames = emulator.getEpisodeFrameNumber() - first_frame
                    bare.append(Work(frames / FRAMES_PER_STEP, perf_counter() - started))
                    resets += started - resetting
        return total(ours), total(bare), resets

    def _indices(self, count: int) -> list[int]:
        return fresh_indices(self._rng, count, self._architecture.num_params)


def _large_model() -> list[Comparison]:
    family, work = Family("frostbite", "LargeModel"), "Frostbite offspring, LargeModel"
    jobs = family.offspring(24)
    ours = family.rate(jobs)
    rows = [Comparison(work, ours, TORCH_LOOP, family.torch_loop(jobs[:8]), 2, note=family.note)]
    if len(os.sched_getaffinity(0)) > 1:
        two = family.rate(jobs, workers=2)
        rows.append(Comparison(f"{work}, two workers", two, "one worker", ours, 1.6))
    return rows


def _small_model() -> list[Comparison]:
    family, work = Family("frostbite", "Model"), "Frostbite offspring, Model"
    jobs = family.offspring(48)
    ours, bare, resets = family.beside_bare_emulator(jobs)
    with_resets = bare.steps / (bare.seconds + resets)
    return [
        Comparison(
            work, ours.rate, TORCH_LOOP, family.torch_loop(jobs[:16]), 1.6, note=family.note
        ),
        Comparison(
            work, ours.rate, BARE_EMULATOR, with_resets, 0.8, note="both reset each episode"
        ),
        Comparison(work, ours.rate, f"{BARE_EMULATOR}, resets not timed", bare.rate, 0.8),
    ]


def _virtual_batch_norm() -> Comparison:
    family = Family("frostbite", "ModelVirtualBN", power=0.02)
    jobs = family.offspring(20)
    return Comparison(
        "ES episodes on Frostbite, virtual batch norm",
        family.rate(jobs),
        TORCH_LOOP,
        family.torch_loop(jobs[:10]),
        1.6,
        note="both pass 128 reference observations before each episode",
    )


def _generation() -> list[Comparison]:
    family = Family("frostbite", "LargeModel")
    offspring = family.offspring(OFFSPRING)
    STRETCH_CACHE.clear()
    with family.running():
        training, outcomes = family.play(offspring)
        best = max(range(OFFSPRING), key=lambda number: outcomes[number].score)
        validation = family.trials(offspring[best].candidate, VALIDATION_EPISODES)
        test = family.trials(offspring[best].candidate, TEST_EPISODES)
        trials = total([family.play(validation)[0], family.play(test)[0]])
    whole = total([training, trials])
    theirs = family.torch_loop([*offspring, *validation, *test][::PEER_PLAYS_ONE_IN])
    note = (
        f"{family.note}; validation and test are {trials.steps / whole.steps:.0%} of the steps "
        f"and {trials.seconds / whole.seconds:.0%} of our time"
    )
    return [Comparison("Frostbite, a generation", whole.rate, TORCH_LOOP, theirs, 3, note=note)]


def _other_game(game: str) -> list[Comparison]:
    large, small = (Family(game, model, cutoff=1000) for model in ("LargeModel", "Model"))
    work, jobs = f"{game.title()} offspring", large.offspring(8)
    ours, bare, resets = small.beside_bare_emulator(small.offspring(12))
    with_resets = bare.steps / (bare.seconds + resets)
    trials = small.trials(small.offspring(1)[0].candidate, 30)
    STRETCH_CACHE.clear()
    with small.running():
        shared = small.play(trials)[0]
        apart = total([small.play([job])[0] for job in trials[:8]])
    return [
        Comparison(f"{work}, LargeModel", large.rate(jobs), TORCH_LOOP, large.torch_loop(jobs[:4])),
        Comparison(f"{work}, Model", ours.rate, BARE_EMULATOR, with_resets),
        Comparison(f"{game.title()}, 30 validation episodes", shared.rate, "unshared", apart.rate),
    ]


def measure() -> list[Comparison]:
    # Zaxxon scrolls, so little of its screen stands still.
    others = [row for game in ("seaquest", "zaxxon") for row in _other_game(game)]
    return [*_large_model(), *_small_model(), _virtual_batch_norm(), *_generation(), *others]
