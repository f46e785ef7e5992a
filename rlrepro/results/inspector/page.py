"""One self-contained page for exploring a population, after VINE (Wang et al. 2018)."""

import shlex
from base64 import b64encode
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.destination import Destination
from rlrepro.gym_tf import ids
from rlrepro.results.inspector.populations import Generation, History, read_history
from rlrepro.results.inspector.projection import Reduction, project, require_reduction
from rlrepro.results.templates import render_page
from rlrepro.system.user_code import module_of

# A point takes 27 bytes of the page. t-SNE's limit is its time.
MAX_POINTS = {"pca": 1_000_000, "tsne": 5_000}
BACKDROP_POINTS = 25_000  # of earlier generations, so that the page need not decode them all
COLOURS = 64


def write_inspector(
    run: Path, out: Path, *, reduction: Reduction = "pca", env: str | None = None
) -> dict[str, int]:
    """Returns how many generations, offspring and points it holds. `env` joins its commands."""
    destination = Destination(out, (".html", ".htm"))
    require_reduction(reduction)
    if env:
        ids.resolve(env)  # refuses an unknown one
    flags = [shlex.join(["--env", env])] if env else []
    history = read_history(run, MAX_POINTS[reduction])
    totals = {
        "generations": len(history.generations),
        "offspring": sum(generation.count for generation in history.generations),
        "points": sum(len(generation.fitness) for generation in history.generations),
    }
    data = _plots(history, reduction) | {
        "path": shlex.quote(str(run.resolve())),
        "flags": flags,
        "replayNote": _replay_note(history),
        "flagsNote": _flags_note(history, env),
        "noReplayNote": _no_replay_note(history),
    }
    page = render_page(
        "inspector/assets/inspector.html",
        title=run.resolve().name,
        subtitle=history.description,
        heading=_heading(history, reduction),
        axes_note=_axes_note(history, reduction),
        curve_note=_curve_note(history),
        notes=_notes(history, totals),
        data=data,
    )
    destination.write(page)
    return totals


def _heading(history: History, reduction: Reduction) -> str:
    """What a point's place means."""
    words = [history.behaviour_name]
    if (episodes := history.generations[-1].episodes) > 1:
        words.append(f"mean of {episodes} episodes")
    if history.generations[0].behaviours.shape[1] > 2:
        words.append(f"reduced by {'PCA' if reduction == 'pca' else 't-SNE'}")
    return ", ".join(words)


def _axes_note(history: History, reduction: Reduction) -> str:
    width = history.generations[0].behaviours.shape[1]
    if width <= 2:
        return "A point is an offspring, and the axes are the coordinates of how its episode ended."
    start = f"A point is an offspring, placed by {width:,} numbers that say how its episode ended."
    if reduction == "tsne":
        return f"{start} Near points ended alike, but the axes mean nothing."
    return f"{start} The axes are the two directions in which these vary most."


def _curve_note(history: History) -> str:
    episodes = history.generations[-1].episodes
    played = "its training episode" if episodes == 1 else f"{episodes} training episodes, averaged"
    note = f"Fitness is an offspring's return in {played}."
    return note + (f" The logged score is {history.score_meaning}." if history.scores else "")


def _plots(history: History, reduction: Reduction) -> dict[str, Any]:
    generations = history.generations
    points, axes = project([_with_parent(generation) for generation in generations], reduction)
    maze = _maze() if history.env_id == "maze" else None
    walls = [np.reshape(maze["walls"], (-1, 2))] if maze else []
    extremes = [(g.number, g.summary[end]) for g in generations for end in ("worst", "best")]
    return {
        "generations": [
            _packed(generation, own, max(BACKDROP_POINTS // len(generations), 1))
            for generation, own in zip(generations, points, strict=True)
        ],
        "axes": axes,
        "bounds": _bounds(np.concatenate(points + walls)),
        "maze": maze,
        "colours": _colours(),
        "fitnessRange": _bounds(np.array(extremes))[1],
        "scores": history.scores,
        "parentName": history.parent_name.capitalize(),
        "curveBounds": _bounds(np.array(extremes + history.scores)),
    }


def _with_parent(generation: Generation) -> np.ndarray:
    if generation.parent.behaviour is None:
        return generation.behaviours
    return np.vstack([generation.behaviours, generation.parent.behaviour])


def _packed(generation: Generation, points: np.ndarray, backdrop_points: int) -> dict[str, Any]:
    """Columns as bytes, which the page decodes when it first draws the generation."""
    shown = len(generation.fitness)
    measures = np.array([*points[:shown].T, generation.fitness], "<f4")
    counts = np.array([generation.offspring, generation.lengths], "<u4")
    backdrop = points[shown - 1 :: -ceil(shown / backdrop_points)].astype("<f4")
    return generation.summary | {
        "number": generation.number,
        "count": generation.count,
        "shown": shown,
        "parent": points[shown].tolist() if len(points) > shown else None,
        "parentFitness": generation.parent.fitness,
        "parentReplayable": generation.parent.replayable,
        "episodes": generation.episodes,
        "replayable": generation.replayable,
        "backdrop": b64encode(backdrop.tobytes()).decode(),
        "packed": b64encode(measures.tobytes() + counts.tobytes()).decode(),
    }


def _bounds(points: np.ndarray) -> list[list[float]]:
    return np.stack([points.min(axis=0), points.max(axis=0)], axis=1).tolist()


def _maze() -> dict[str, Any]:
    from rlrepro.gym_tf.envs.maze import GOAL, START, WALLS

    return {"walls": np.reshape(WALLS, (-1, 4)).tolist(), "start": START, "goal": GOAL}


def _colours() -> list[str]:
    """Viridis, less the darkest part, which would vanish on the page."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    return [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0.18, 1, COLOURS))]


def _notes(history: History, totals: dict[str, int]) -> list[str]:
    notes = []
    if totals["points"] < totals["offspring"]:
        notes.append(
            f"Thinned to {totals['points']:,} of {totals['offspring']:,} offspring, "
            "evenly by fitness rank within each generation."
        )
    first, last = history.generations[0].number, history.generations[-1].number
    if totals["generations"] <= last - first:
        notes.append(f"{totals['generations']:,} of generations {first} to {last} were recorded.")
    return notes


def _replay_note(history: History) -> str:
    if history.upstream_writer is None:
        return "Both replay this offspring's own episode."
    return "Both play this offspring's weights, but not the episode that was recorded."


def _flags_note(history: History, env: str | None) -> str:
    """--trust stays out of the commands: it is the user who names a module, never a run's file."""
    if history.upstream_writer not in (None, "mujoco_es") and not env:
        return "Add --env GAME unless the path names it."
    modules = dict.fromkeys(map(module_of, history.user_code))
    flags = shlex.join(word for module in modules for word in ("--trust", module))
    return flags and f"They run code. On a run that you did not train here, add {flags}."


def _no_replay_note(history: History) -> str:
    note = "It cannot be replayed: its generation's folder has no parent .h5 file."
    saved = [generation.number for generation in history.generations if generation.replayable]
    return f"{note} The last that has one is generation {saved[-1]}." if saved else note
