"""Writes a config's trace: the inputs, the results, and a sample of each variant's results."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import cache
from typing import Any

import numpy as np
from pydantic import ValidationError

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.core.seeds import generator
from rlrepro.destination import Destination
from rlrepro.errors import InputError
from rlrepro.results.trace import agents, evolution
from rlrepro.results.trace.layout import About, Arrays, thinned
from rlrepro.results.trace.mistakes import MISTAKES, OTHER_VALUES, Mistake
from rlrepro.runs.config.experiment import Experiment
from rlrepro.runs.config.resolve import Config, load_experiment
from rlrepro.system.user_code import Trust, trusting

logger = logging.getLogger(__name__)

UPDATES: dict[str, Any] = {
    "ppo": agents.PPOUpdate,
    "a2c": agents.A2CUpdate,
    "a3c": agents.A2CUpdate,
    "ddpg": agents.DDPGUpdate,
    "dqn": agents.DQNUpdate,
    "es": evolution.ESUpdate,
    "ga": evolution.GAUpdate,
}
_SAMPLE = 32  # of each result under each variant, which is all of an array over the batch


def trace(
    config: Config,
    out: str | os.PathLike[str] | None = None,
    *,
    algo: str | None = None,
    env: str | Callable[..., Any] | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    trust: Trust = (),
) -> Arrays:
    """As `rlrepro trace`; `overrides` is --set. Returns the arrays that `out` holds."""
    with trusting(trust):
        experiment = load_experiment(config, algo=algo, env=env, seed=seed, overrides=overrides)
        if experiment.algorithm not in UPDATES:
            raise InputError(
                f"{experiment.name}: the algorithm {experiment.algorithm} has no trace; "
                f"name a config of {', '.join(UPDATES)}"
            )
        destination = None if out is None else Destination(out, [".npz"])
        fixed = UPDATES[experiment.algorithm].fixed
        for key in fixed.keys() & (overrides or {}).keys():
            logger.warning("a trace's batch is small and fixed, so %s is %s", key, fixed[key])
        arrays = _arrays(experiment)
    if destination:
        with destination.partial() as partial:
            np.savez_compressed(partial, allow_pickle=False, **arrays)
    return arrays


def _arrays(experiment: Experiment) -> Arrays:
    kind = UPDATES[experiment.algorithm]
    ours = _changed(experiment.settings, kind.fixed)
    with ExitStack() as stack:

        @cache  # since building an agent's graph takes a second
        def update(settings: AlgorithmSettings) -> Any:
            built = kind(experiment.model_copy(update={"settings": settings}))
            return stack.enter_context(closing(built))

        rng = generator(experiment.seed, "trace")
        inputs = update(_changed(ours, kind.drawn_with)).inputs(rng)
        whole = update(ours).results(inputs)
        results = _thinned(whole)
        samples = {
            when: _sampled(_thinned(update(settings).results(inputs | replaced)), results)
            for when, settings, replaced in _variants(experiment.algorithm, ours, inputs)
        }

    about = About(
        config=experiment.name,
        algorithm=experiment.algorithm,
        env=experiment.env.id,
        settings=ours.model_dump(mode="json"),
        inputs=list(inputs),
        results={name: array.shape for name, array in whole.items()},
        variants=list(samples),
    )
    places, values = map(np.array, zip(*samples.values(), strict=True))
    described = {"about": np.array(about.model_dump_json())}
    return described | inputs | results | {"variant_places": places, "variant_values": values}


def _variants(
    algorithm: str, ours: AlgorithmSettings, inputs: Arrays
) -> Iterator[tuple[str, AlgorithmSettings, Arrays]]:
    """Those that change something: what they change, their settings, and any new inputs."""
    mistakes = (mistake for mistake in MISTAKES if algorithm in mistake.algorithms)
    other_values = (
        Mistake(f"{key} is {str(value).lower()}", (algorithm,), {key: value})
        for key, values in OTHER_VALUES.items()
        for value in values
    )
    for when, _, changes, factors, replace in (*mistakes, *other_values):
        scaled = {key: factors[key] * value for key, value in ours if key in factors}
        try:
            settings = _changed(ours, {**changes, **scaled})
        except ValidationError:  # it does not go with this config's other settings
            continue
        if (replaced := replace(inputs)) or settings != ours:
            yield when, settings, replaced


def _changed(settings: AlgorithmSettings, changes: Mapping[str, Any]) -> AlgorithmSettings:
    """Passes over the keys that these settings lack."""
    return settings.model_validate({key: changes.get(key, value) for key, value in settings})


def _thinned(results: Arrays) -> Arrays:
    return {name: thinned(array) for name, array in results.items()}


def _sampled(theirs: Arrays, ours: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Places in each result, from the most changed to the least, and the variant's values there."""
    places = np.zeros((len(ours), _SAMPLE), np.int32)
    values = np.full(places.shape, np.nan, np.float32)  # which nothing equals
    for row, (name, array) in enumerate(ours.items()):
        if name in theirs and theirs[name].shape == array.shape:
            order = np.argsort(-abs(theirs[name] - array), axis=None, kind="stable")
            ranks = np.linspace(0, array.size - 1, _SAMPLE).round().astype(int)
            places[row] = np.sort(order[ranks])
            values[row] = theirs[name].flat[places[row]]
    return places, values
