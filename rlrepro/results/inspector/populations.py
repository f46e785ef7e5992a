"""What the inspector shows, read from one of our runs or from one of upstream's VINE folders."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.errors import InputError
from rlrepro.gym_tf import ids, registry
from rlrepro.gym_tf.atari.games import GAMES
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.legacy import vine, vine_tables
from rlrepro.neuroevolution.search.clouds import has_parent
from rlrepro.runs.folder.clouds import read_cloud
from rlrepro.runs.folder.layout import RunFolder

# Wide behaviours are held until all are projected together, so their number is bounded too.
MAX_BEHAVIOUR_BYTES = 2**28
MAX_GENERATIONS = 20_000


class Parent(NamedTuple):
    """The GA's elite, or the centre of an evolution strategy. A run may have measured neither."""

    fitness: float | None
    behaviour: np.ndarray | None
    replayable: bool


@dataclass(frozen=True, eq=False)
class Generation:
    """The arrays hold the offspring that are shown, worst first."""

    number: int
    count: int  # before any thinning
    summary: dict[str, float]  # of fitness: worst, low, mean, high, best
    offspring: np.ndarray  # their numbers within the generation
    fitness: np.ndarray
    behaviours: np.ndarray
    lengths: np.ndarray  # 0 where unknown
    parent: Parent
    replayable: bool
    episodes: int  # behind each row


@dataclass(frozen=True, eq=False)
class History:
    description: str
    env_id: str | None
    generations: list[Generation]
    scores: list[tuple[int, float]]  # the learning curve, by generation
    behaviour_name: str
    parent_name: str
    score_meaning: str  # of `scores`, as the end of a sentence
    user_code: Sequence[str] = ()  # such as the network's, as module:function
    upstream_writer: vine_tables.Writer | None = None


def read_history(path: Path, max_points: int) -> History:
    history = (_read_vine if vine.is_vine_folder(path) else _read_run)(path, max_points)
    first = history.generations[0]
    for generation in history.generations:
        if (width := generation.behaviours.shape[1]) != first.behaviours.shape[1]:
            raise InputError(
                f"{path}: behaviours have {first.behaviours.shape[1]} numbers in generation "
                f"{first.number} but {width} in generation {generation.number}; "
                "keep each run in a folder of its own"
            )
    return history


def _read_run(path: Path, max_points: int) -> History:
    run = RunFolder(path)
    experiment, clouds = run.experiment(), run.clouds()
    if not clouds:
        raise InputError(
            f"{path} ({experiment.algorithm}) has recorded no offspring; inspect a neuroevolution "
            "run that has finished a generation, or use `rlrepro report` for learning curves"
        )
    _refuse_too_many(path, len(clouds))
    generations = []
    for number, file in clouds.items():
        cloud = read_cloud(file)
        generations.append(
            _thinned(
                number,
                cloud.fitness,
                cloud.behaviours,
                cloud.lengths,
                most=max_points // len(clouds),
                most_bytes=MAX_BEHAVIOUR_BYTES // len(clouds),
                offspring=cloud.rows["offspring"],
                count=cloud.shared["count"],
                episodes=cloud.shared.get("episodes", 1),
                parent=Parent(
                    cloud.shared.get("parent_fitness"),
                    cloud.shared.get("parent_behaviour"),
                    has_parent(cloud),
                ),
            )
        )
    scored = [row for row in run.metrics() if row.get("score") is not None]
    scores = [(row["iteration"], row["score"]) for row in scored]
    description = f"{experiment.algorithm.upper()} on {experiment.env.id}, seed {experiment.seed}"
    stored = cloud.shared.get("parent_role")  # it joins a command, and the file may be anyone's
    role = stored if stored in ("elite", "centre") else "parent"
    return History(
        description,
        experiment.env.id,
        generations,
        scores,
        _behaviour_name(experiment.env),
        role,
        _score_meaning(experiment.settings, role),
        experiment.user_code(),
    )


def _score_meaning(settings: AlgorithmSettings, role: str) -> str:
    if getattr(settings, "validation_candidates", 0):
        return "the elite's mean over separate validation episodes, so it can lie above the best"
    if getattr(settings, "test_episodes", 0):
        whose = "updated centre" if role == "centre" else role
        return f"the {whose}'s mean over separate test episodes, so it can lie above the best"
    meanings = {
        "elite": "the elite's fitness, which may be from an earlier generation",
        "centre": "the offspring's mean",
    }
    return meanings.get(role, "what the algorithm logged as its score")


def _behaviour_name(env: EnvConfig) -> str:
    if env.id in GAMES:
        return "Final RAM"
    if env.id == ids.MAZE or ids.on_mujoco(env.id):
        return "Final position"
    # Any other environment may define a behaviour of its own.
    return "Last observation" if registry.in_graph(env) else "Final behaviour"


def _read_vine(path: Path, max_points: int) -> History:
    folders = vine_tables.generation_folders(path)
    _refuse_too_many(path, len(folders))
    saved = set(vine.saved_generations(path))
    generations, scores = [], []
    for number, folder in folders.items():
        table = vine_tables.read_generation(folder)
        scores.append((number, table.parent_fitness))
        generations.append(
            _thinned(
                number,
                table.fitness,
                table.behaviours,
                table.lengths,
                most=max_points // len(folders),
                most_bytes=MAX_BEHAVIOUR_BYTES // len(folders),
                parent=Parent(table.parent_fitness, table.parent_behaviour, number in saved),
                replayable=number in saved,
            )
        )
    kind = {"mujoco_es": "MuJoCo ES", "atari_es": "Atari ES", "atari_ga": "Atari GA"}[table.writer]
    role = "elite" if table.writer == "atari_ga" else "centre"
    return History(
        f"VINE records of Uber's {kind}",
        None,
        generations,
        scores,
        "Final RAM" if table.behaviours.dtype == np.uint8 else "Recorded behaviour",
        role,
        f"what the {role} scored in separate episodes, so it can lie above the best",
        upstream_writer=table.writer,
    )


def _refuse_too_many(path: Path, generations: int) -> None:
    if generations > MAX_GENERATIONS:
        raise InputError(
            f"{path} holds {generations:,} generations, and the limit is {MAX_GENERATIONS:,}; "
            "inspect a folder that holds some of them"
        )


def _thinned(
    number: int,
    fitness: np.ndarray,
    behaviours: np.ndarray,
    lengths: np.ndarray | None,
    *,
    most: int,
    most_bytes: int,
    parent: Parent,
    offspring: np.ndarray | None = None,
    count: int | None = None,
    replayable: bool = True,
    episodes: int = 1,
) -> Generation:
    """Keeps evenly spaced ranks, and so the worst, the best and the shape of the distribution."""
    most = max(min(most, most_bytes // behaviours[0].nbytes), 2)
    # Of equals the first made comes last, as it is the one that selection prefers.
    order = np.argsort(-fitness.astype(np.float64), kind="stable")[::-1]
    rows = order[np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)]
    worst, low, high, best = np.percentile(fitness, [0, 10, 90, 100]).tolist()
    mean = float(fitness.mean(dtype=np.float64))
    if parent.behaviour is not None:
        parent = parent._replace(behaviour=np.ravel(parent.behaviour).astype(behaviours.dtype))
    return Generation(
        number=number,
        count=count or len(fitness),
        summary={"worst": worst, "low": low, "mean": mean, "high": high, "best": best},
        offspring=rows if offspring is None else offspring[rows],
        fitness=fitness[rows],
        behaviours=behaviours[rows],
        lengths=np.zeros_like(rows) if lengths is None else lengths[rows],
        parent=parent,
        replayable=replayable,
        episodes=episodes,
    )
