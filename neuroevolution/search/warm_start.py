"""Starting ES from a stored policy or genome."""

import numpy as np

from rlrepro.core.algorithm import Start
from rlrepro.errors import InputError
from rlrepro.neuroevolution.genomes.models import GenomeSpec, decode
from rlrepro.neuroevolution.search.observations import ObservationStatistics

_LOADED_COUNT = 100_000  # observations that the stored statistics count for
_UNSEEN_STD = 0.001


def loaded_weights(key: str, start: Start, spec: GenomeSpec, theta: np.ndarray) -> np.ndarray:
    """θ with the file's weights laid over it. A smaller variable fills the leading corner."""
    if start.policy is None:
        return decode(spec, start.population[0])
    stored = start.policy.spec.architecture.unflatten(start.policy.theta)
    theta = theta.copy()
    own = spec.architecture.unflatten(theta)
    source, remedy = f"{key}: {start.path}", "name a policy of the same model"
    if list(stored) != list(own):
        raise InputError(f"{source} has {', '.join(stored)}, not {', '.join(own)}; {remedy}")
    for name, values in stored.items():
        shape = own[name].shape
        if values.ndim != len(shape) or any(np.greater(values.shape, shape)):
            raise InputError(f"{source} has {name} {values.shape}, larger than {shape}; {remedy}")
        own[name][tuple(map(slice, values.shape))] = values
    return theta


def loaded_statistics(
    key: str, start: Start, fresh: ObservationStatistics | None
) -> ObservationStatistics | None:
    normaliser = start.policy.spec.normaliser if start.policy else None
    if normaliser is None:
        return fresh
    if fresh is None:
        raise InputError(
            f"{key}: {start.path} normalises its observations; set observation_share above 0"
        )
    mean, std = np.zeros(fresh.sums.shape[1:]), np.full(fresh.sums.shape[1:], _UNSEEN_STD)
    corner = tuple(map(slice, normaliser.mean.shape))
    mean[corner], std[corner] = normaliser.mean, normaliser.std
    return ObservationStatistics.from_moments(mean, std, _LOADED_COUNT)
