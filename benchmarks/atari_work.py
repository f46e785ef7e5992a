"""Offspring of one parent on one game, played by us, by PyTorch and by the emulator alone."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.harness import ROOT, cores, run_peer
from rlrepro.core.players.contract import Episode, Outcome, Recording
from rlrepro.core.policy_spec import PolicySpec
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.spec import FRAMES_PER_STEP, EnvConfig
from rlrepro.neuroevolution.evaluators.jobs import Broadcast, Candidate, EvaluatorSpec, Job
from rlrepro.neuroevolution.evaluators.local import ThreadEvaluator
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.neuroevolution.genomes.models import build_model, decode
from rlrepro.neuroevolution.genomes.noise import fresh_indices, noise_table
from rlrepro.neuroevolution.search.reference import reference_batch

TORCH_LOOP = "PyTorch loop"
BARE_EMULATOR = "bare emulator"
_TURN = 8  # episodes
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
        emulator = games.load_emulator(self.game)
        emulator.setInt("frame_skip", FRAMES_PER_STEP)
        emulator.loadROM(games.rom_path(self.game))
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
