"""One generation's offspring, for the inspector and for replaying any of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrepro.core.network.policy_spec import PolicySpec


@dataclass(frozen=True, eq=False)
class Cloud:
    """Every array has a row for each offspring, so that the runner can thin them alike.

    `neuroevolution.search.clouds.rebuild_offspring` gives back a row's policy and episodes.
    A row holds the means of `shared["episodes"]` episodes.
    """

    spec: PolicySpec  # as the offspring played it
    fitness: np.ndarray
    behaviours: np.ndarray  # [n, width], the final one; uint8 for RAM
    lengths: np.ndarray
    rows: dict[str, np.ndarray]  # how each offspring was made and played
    shared: dict[str, Any]  # the rest of the recipe: arrays and JSON values
