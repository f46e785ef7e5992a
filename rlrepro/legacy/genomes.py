"""The files of Uber's GPU program: genome JSON and `snapshot.pkl`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.core.fit import check_fit
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf import ids, registry
from rlrepro.gym_tf.atari_settings import AtariPreprocessing
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.legacy.fields import numbers
from rlrepro.legacy.limits import MAX_MUTATIONS
from rlrepro.legacy.unpickle import Record
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.neuroevolution.genomes.models import build_model, decode, preset_name
from rlrepro.neuroevolution.search.reference import REFERENCE_SIZE, reference_batch


@dataclass(frozen=True)
class Evolved:
    """What such a file holds."""

    weights: Genome | np.ndarray
    population: tuple[Genome, ...] = ()
    model: str | None = None
    game: str | None = None


def from_json(document: Any) -> Evolved:
    document = {"seeds": document} if isinstance(document, list) else document
    if not isinstance(document, dict) or "seeds" not in document:
        raise InputError("this JSON has no 'seeds'; name a genome file, or train a config first")
    genome = _genome(document["seeds"])
    return Evolved(genome, (genome,), _text(document, "model"), _text(document, "game"))


def from_training_state(state: Record) -> Evolved:
    """ES gives its θ, and GA its elite."""
    fields = state.fields
    if "theta" in fields:
        experiment = fields.get("exp") or {}
        theta = numbers(fields["theta"], "theta")
        return Evolved(theta, (), _text(experiment, "model"), _text(experiment, "game"))
    population = _genomes([offspring.fields["seeds"] for offspring in fields["population"]])
    if elite := fields.get("elite"):
        return Evolved(_genome(elite.fields["seeds"]), population)
    if not population:
        raise InputError("it holds no genome; use a snapshot saved after the first generation")
    return Evolved(population[0], population)


def _genomes(chains: list[Any]) -> tuple[Genome, ...]:
    # Pickles share what repeats, so a small one can name a long chain many times.
    if sum(map(len, chains)) > 100 * MAX_MUTATIONS:
        raise ValueError(f"its genomes are over the limit of {100 * MAX_MUTATIONS:,} mutations")
    return tuple(map(_genome, chains))


def _genome(seeds: Any) -> Genome:
    genome = Genome.from_seeds(seeds)
    if len(genome.mutations) > MAX_MUTATIONS:
        raise ValueError(f"a genome is over the limit of {MAX_MUTATIONS:,} mutations")
    return genome


def _text(table: dict[str, Any], key: str) -> str | None:
    value = table.get(key)
    if value is not None and not (isinstance(value, str) and len(value) < 200):
        raise InputError(f"{key}: {value!r:.40} is no name; give one in quotes, or remove the key")
    return value


def to_policy(evolved: Evolved, path: Path, env: str | None, model: str | None) -> Policy:
    """A genome decodes for any model and any game, so neither is ever guessed."""
    model, game = model or evolved.model, env or evolved.game
    if model is None or game is None:
        flags = [flag for flag, value in (("--env", game), ("--model", model)) if value is None]
        example = {"--env": "--env frostbite", "--model": "--model LargeModel"}
        raise InputError(
            f"the file does not say all that it was trained with; give {' and '.join(flags)}, "
            f"such as {' '.join(example[flag] for flag in flags)}"
        )
    model = preset_name(model)
    if evolved.model and model != preset_name(evolved.model):
        raise InputError(f"model: it is a {evolved.model}, not a {model}; leave out --model")
    cpu_program = model in ("GAAtariPolicy", "ESAtariPolicy")
    preprocessing: AtariPreprocessing = "antialiased" if cpu_program else "bilinear"
    config = registry.canonical(EnvConfig(id=game, preprocessing=preprocessing, rescale=False))
    if env and (trained_on := ids.find(evolved.game or "")):
        original = registry.describe(EnvConfig(id=trained_on))
        check_fit(original.observation, original.action, config, str(path), trained_on)
    info = registry.describe(config)
    built = build_model(model, info.observation, info.action)
    architecture = built.architecture
    if isinstance(evolved.weights, Genome):
        theta = numbers(decode(built, evolved.weights), "the decoded genome")
    else:
        theta = numbers(evolved.weights, f"theta of {model} on {game}", (architecture.num_params,))
    spec = PolicySpec(architecture, config, info.observation, info.action)
    return Policy(with_random_batch(spec) if architecture.needs_reference_batch else spec, theta)


def with_random_batch(spec: PolicySpec) -> PolicySpec:
    """For a file that was never saved with its reference batch."""
    stand_in = (
        f"The file lacks the reference batch of its batch norm: {REFERENCE_SIZE} steps of random "
        "play stand in, so scores can differ from the original run's."
    )
    return replace(spec, reference_batch=reference_batch(spec.env), stand_ins=(stand_in,))
