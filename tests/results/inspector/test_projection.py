import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from rlrepro.results.inspector import projection
from rlrepro.results.inspector.projection import project


def plane_in(width, sizes):
    """Groups of points on a tilted plane, and the same points in the plane's own coordinates."""
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(width, 2)))[0].T
    flat = [rng.normal(size=(size, 2)) * [30, 10] for size in sizes]
    return [(points @ basis + 5).astype(np.float32) for points in flat], flat


def test_only_ram_is_divided_by_255():
    ends = np.array([[0, 0, 0], [255, 0, 0]])
    [ram], _ = project([ends.astype(np.uint8)])
    [positions], _ = project([ends.astype(np.float32)])
    assert (pdist(ram).item(), pdist(positions).item()) == pytest.approx((1, 255))


def test_generations_of_different_sizes_keep_their_own_points():
    groups, flat = plane_in(10, [3, 40, 1, 17])
    points, _ = project(groups)
    assert [len(group) for group in points] == [3, 40, 1, 17]
    assert pdist(np.concatenate(points)) == pytest.approx(pdist(np.concatenate(flat)), abs=1e-3)


def test_a_fit_on_a_sample_finds_the_same_plane(monkeypatch):
    monkeypatch.setattr(projection, "PCA_FIT_VALUES", 500)
    groups, flat = plane_in(10, [200, 300])
    points, _ = project(groups)
    assert pdist(np.concatenate(points)) == pytest.approx(pdist(np.concatenate(flat)), abs=1e-3)


@pytest.mark.parametrize("full_svd_side", [500, 5])
def test_pca_agrees_with_scikit_learns(monkeypatch, full_svd_side):
    reference = pytest.importorskip("sklearn.decomposition").PCA(2)
    monkeypatch.setattr(projection, "FULL_SVD_SIDE", full_svd_side)
    behaviours = np.random.default_rng(0).normal(size=(60, 12)) * np.arange(12)
    [points], _ = project([behaviours])
    assert points == pytest.approx(reference.fit_transform(behaviours), abs=1e-4)


def test_the_axes_state_their_share_of_the_variance():
    cross = np.array([[3, 0, 0], [-3, 0, 0], [0, 1, 0], [0, -1, 0]], np.float32)
    assert project([cross]).axes == ("PC 1 (90% of variance)", "PC 2 (10% of variance)")


def test_narrow_behaviours_stay_as_they_are():
    assert project([np.array([[1.0, 2.0]])], "tsne").points[0].tolist() == [[1, 2]]
    assert project([np.array([[3.0]])]).points[0].tolist() == [[3, 0]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reduction", ["pca", "tsne"])
@pytest.mark.parametrize("distinct", [1, 2, 3, 4])
def test_very_few_distinct_behaviours_get_as_many_points(reduction, distinct):
    ram = np.random.default_rng(0).integers(256, size=(distinct, 128), dtype=np.uint8)
    (first, second), _ = project([ram, ram], reduction)
    assert np.isfinite(first).all()
    assert first.tolist() == second.tolist()
    assert len(np.unique(first, axis=0)) == distinct


def test_tsne_keeps_clusters_apart():
    rng = np.random.default_rng(0)
    groups = [rng.integers(low, low + 20, (n, 128), np.uint8) for low, n in ((0, 25), (200, 40))]
    (first, second), _ = project(groups, "tsne")
    assert (len(first), len(second)) == (25, 40)
    assert cdist(first, second).min() > max(pdist(first).max(), pdist(second).max())
