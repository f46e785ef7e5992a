"""Learning curves across seeds, drawn beside the published scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rlrepro.gym_tf.spec import FRAMES_PER_STEP
from rlrepro.results.verify.published import Row, score_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f")
INK = "#444b57"

Curve = list[tuple[int, float]]  # (steps, score)


@dataclass(frozen=True)
class Line:
    """One experiment's seeds."""

    curves: Sequence[Curve]
    colour: str
    id: str | None = None  # of its parts in an SVG


def learning_curve(metrics: Sequence[dict[str, Any]], points: int = 200) -> Curve:
    """At most `points` points, each the mean of neighbouring iterations."""
    scored = [(row["steps"], row["score"]) for row in metrics if row.get("score") is not None]
    scored = [point for point in scored if np.isfinite(point[1])]
    if not scored:
        return []
    parts = np.array_split(np.array(scored), min(points, len(scored)))
    return [(round(part[:, 0].mean()), round(float(part[:, 1].mean()), 2)) for part in parts]


def across_seeds(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Steps [n] and scores [seeds, n], over the stretch that every seed covers."""
    arrays = [np.array(curve, float) for curve in curves if curve]
    if not arrays:
        return np.empty(0), np.empty((1, 0))
    steps = np.unique(np.concatenate([array[:, 0] for array in arrays]))
    first, last = max(a[0, 0] for a in arrays), min(a[-1, 0] for a in arrays)
    steps = steps[(first <= steps) & (steps <= last)]
    return steps, np.array([np.interp(steps, *array.T) for array in arrays])


def draw(axes: "Axes", lines: Sequence[Line], published: Sequence[Row]) -> None:
    """Thin lines are seeds, the thick one is their mean, and dashed ones are published."""
    from matplotlib.ticker import EngFormatter

    in_frames = any(row.budget_unit == "frames" for row in published)
    scale = FRAMES_PER_STEP if in_frames else 1
    for line in lines:
        for number, curve in enumerate(line.curves):
            steps, scores = np.array(curve).reshape(-1, 2).T
            part = line.id and f"{line.id}-{number}"
            thin: dict[str, Any] = {
                "lw": 0.8,
                "alpha": 0.35,
                "marker": "." if len(steps) == 1 else None,
            }
            axes.plot(scale * steps, scores, color=line.colour, gid=part, **thin)
        steps, scores = across_seeds(line.curves)
        marker = "o" if len(steps) < 30 else None
        style: dict[str, Any] = {"lw": 2, "marker": marker, "markersize": 3}
        part = line.id and f"{line.id}-mean"
        axes.plot(scale * steps, scores.mean(axis=0), color=line.colour, gid=part, **style)
    for row in published:
        axes.axhline(row.score, color=INK, lw=0.9, linestyle=(0, (5, 4)))
    axes.set_xlim(left=0)
    axes.set_xlabel("frames" if in_frames else "steps", color=INK)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(colors=INK, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def label(axes: "Axes", published: Sequence[Row]) -> None:
    """Names the dashed lines in the right margin, pushed apart where two lines are close."""
    low, high = axes.get_ylim()
    height = -np.inf
    for row in sorted(published, key=lambda row: row.score):
        height = max((row.score - low) / (high - low), height + 0.05)
        text = f"{row.algorithm}, {row.budget_text}: {score_text(row.score)}"
        axes.text(1.01, height, text, transform=axes.transAxes, va="center", size=9, color=INK)
