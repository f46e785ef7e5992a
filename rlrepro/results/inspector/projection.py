"""Behaviours of any width as points on a plane, one plane for all generations."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Literal, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rlrepro.errors import InputError, install_extra

Reduction = Literal["pca", "tsne"]

PCA_FIT_VALUES = 2**23
FULL_SVD_SIDE = 500  # past this, finding every axis takes seconds
TSNE_INPUT_WIDTH = 50
TSNE_PERPLEXITY = 30


class Projection(NamedTuple):
    points: list[np.ndarray]  # float32 [n, 2] for each group given
    axes: tuple[str, str]


def require_reduction(reduction: Reduction) -> None:
    if reduction == "tsne" and find_spec("sklearn") is None:
        raise InputError(
            f"--reduce tsne needs scikit-learn; run {install_extra('tsne')}, or use --reduce pca"
        )


def project(groups: list[np.ndarray], reduction: Reduction = "pca") -> Projection:
    """`groups` are [n, width] arrays of any n. Up to two columns stay as they are."""
    width = groups[0].shape[1]
    if width <= 2:
        points = [np.pad(group.astype(np.float32), ((0, 0), (0, 2 - width))) for group in groups]
        return Projection(points, ("x", "y") if width == 2 else ("behaviour", ""))
    if reduction == "tsne":
        return Projection(_tsne(groups), ("t-SNE 1", "t-SNE 2"))
    transform, shares = _fit_pca(groups, 2)
    first, second = (f"PC {k} ({share:.0%} of variance)" for k, share in enumerate(shares, 1))
    return Projection([transform(group) for group in groups], (first, second))


def _scaled(behaviours: np.ndarray) -> np.ndarray:
    """Only RAM is divided by 255: positions keep their units."""
    return behaviours / 255.0 if behaviours.dtype == np.uint8 else behaviours.astype(np.float64)


def _fit_pca(
    groups: list[np.ndarray], components: int
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """A function onto `components` columns, and each column's share of the variance."""
    share = min(1.0, PCA_FIT_VALUES / sum(group.size for group in groups))
    rng = np.random.default_rng(0)
    sample = np.concatenate(
        [
            _scaled(group if share == 1 else group[rng.random(len(group)) < share])
            for group in groups
        ]
    )
    basis, shares = np.zeros((components, sample.shape[1])), np.zeros(components)
    mean = sample.mean(axis=0)
    # Identical behaviours have no principal axes, and a few have fewer than we ask for.
    if np.ptp(sample, axis=0).any():
        centred = sample - mean
        lengths, axes = _principal_axes(centred, components)
        basis[: len(axes)], shares[: len(axes)] = axes, lengths**2 / np.sum(centred**2)
    return lambda group: ((_scaled(group) - mean) @ basis.T).astype(np.float32), shares


def _principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` singular values, the largest first, and their axes as rows."""
    from scipy.sparse.linalg import svds

    side = min(centred.shape)
    if side <= FULL_SVD_SIDE:
        _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    else:
        _, lengths, axes = svds(centred, count, v0=np.random.default_rng(0).normal(size=side))
    order = np.argsort(-lengths, kind="stable")[:count]
    # An axis has no direction of its own. Fixing one gives every machine the same picture.
    signs = [np.sign(axis[np.abs(axis).argmax()]) for axis in axes[order]]
    return lengths[order], axes[order] * np.c_[signs]


def _tsne(groups: list[np.ndarray]) -> list[np.ndarray]:
    from sklearn.manifold import TSNE

    transform, _ = _fit_pca(groups, min(TSNE_INPUT_WIDTH, groups[0].shape[1]))
    pooled = np.concatenate([transform(group) for group in groups])
    # Offspring that end alike are common, and must land on the same point.
    distinct, position = np.unique(pooled, axis=0, return_inverse=True)
    points = distinct[:, :2]
    if len(distinct) > 3:
        perplexity = min(TSNE_PERPLEXITY, (len(distinct) - 1) / 3)
        # Beside a training run, its threads would wait for each other for minutes.
        with threadpool_limits(1):
            points = TSNE(perplexity=perplexity, random_state=0).fit_transform(distinct)
    ends = np.cumsum([len(group) for group in groups])
    return np.split(points[position].astype(np.float32), ends[:-1])
