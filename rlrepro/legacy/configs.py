"""Upstream's two dialects of experiment file, in the shape of our TOML.

Values pass through unchecked wherever they keep their meaning. Our schema checks them, and
`upstream_key` says where the user wrote one that it refuses.
"""

import logging
from collections.abc import Iterator
from copy import deepcopy
from difflib import get_close_matches
from math import ceil
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rlrepro.errors import InputError, suggest
from rlrepro.schema import Count, Fraction, Whole, assign

_log = logging.getLogger(__name__)

_ES_FAMILY = ("es", "ns-es", "nsr-es", "nsra-es")

# Upstream's dotted keys, each with the key of ours that it sets.
_OPTIMIZER = {
    "optimizer.type": "settings.optimizer.kind",
    "optimizer.args.stepsize": "settings.optimizer.learning_rate",
    **{
        f"optimizer.args.{name}": f"settings.optimizer.{name}"
        for name in ("momentum", "beta1", "beta2", "epsilon")
    },
}
_CPU_KEYS = {
    "env_id": "env.id",
    "exp_prefix": "",
    "algo_type": "algorithm",
    "config.noise_stdev": "settings.mutation_power",
    "config.l2coeff": "settings.weight_decay",
    "config.episodes_per_batch": "settings.population",
    "config.timesteps_per_batch": "settings.min_steps",
    "config.eval_prob": "settings.test_episodes",
    "config.calc_obstat_prob": "settings.observation_share",
    "config.return_proc_mode": "settings.return_mode",
    "config.episode_cutoff_mode": "settings.cutoff",
    "config.snapshot_freq": "snapshot_every",
    "policy.type": "settings.model",
    "policy.init_from": "settings.init_from",
    "policy.args.nonlin_type": "settings.activation",
    "policy.args.hidden_dims": "settings.hidden",
    "policy.args.ac_bins": "settings.action_bins",
    "policy.args.ac_noise_std": "settings.action_noise",
    "policy.args.ac_init_std": "settings.output_scale",
    "policy.args.connection_type": "",
    "population_size": "settings.parents",
    "num_elites": "settings.elites",
    "novelty_search.k": "settings.neighbours",
    "novelty_search.population_size": "settings.agents",
    "novelty_search.num_rollouts": "settings.behaviour_episodes",
    "novelty_search.selection_method": "settings.selection",
    **_OPTIMIZER,
}
_GPU_KEYS = {
    "game": "env.id",
    "model": "settings.model",
    "population_size": "settings.population",
    "timesteps": "steps",
    "episode_cutoff_mode": "settings.cutoff",
    "mutation_power": "settings.mutation_power",
    "mutation_power.type": "settings.mutation_schedule.kind",
    "mutation_power.value": "",
    "mutation_power.initial_p": "",
    "mutation_power.final_p": "settings.mutation_schedule.final",
    "mutation_power.schedule": "settings.mutation_schedule.duration",
    "mutation_power.field": "settings.mutation_schedule.unit",
    "num_test_episodes": "settings.test_episodes",
    "selection_threshold": "settings.parents",
    "validation_threshold": "settings.validation_candidates",
    "num_validation_episodes": "settings.validation_episodes",
    "load_population": "settings.load_population",
    "l2coeff": "settings.weight_decay",
    "return_proc_mode": "settings.return_mode",
    "load_from": "settings.init_from",
    **_OPTIMIZER,
}


def translate(document: dict[str, Any], algo: str | None, overrides: dict[str, Any]) -> dict:
    """Takes those of `overrides` that are in upstream's keys out of it, and applies them."""
    source = _Source(document)
    source.override(overrides)
    algo = algo and algo.lower()
    (_translate_cpu if source.keys is _CPU_KEYS else _translate_gpu)(source, algo)
    return source.translated


def upstream_key(document: dict[str, Any], our_key: str) -> str:
    our_key = "settings.cutoff" if our_key.startswith("settings.cutoff_growth") else our_key
    theirs = (key for key, ours in _dialect(document).items() if ours == our_key)
    return next(theirs, our_key)


def our_names(upstream_name: str) -> list[str]:
    """Our dotted keys for one of upstream's. Its dialects give some names several meanings."""
    pairs = [*_GPU_KEYS.items(), *_CPU_KEYS.items()]
    found = (ours for key, ours in pairs if ours and f".{key}".endswith(f".{upstream_name}"))
    return list(dict.fromkeys(found))


def action_bins(text: str) -> int | list[float]:
    """Upstream's `ac_bins`: `continuous:`, `uniform:K` or `custom:c,...`."""
    mode, _, values = text.partition(":")
    if mode == "continuous":
        return []
    if mode == "uniform":
        return int(values)
    if mode == "custom":
        return _numbers(values)
    raise ValueError(f"ac_bins is {text!r:.40}")


def _dialect(document: dict[str, Any]) -> dict[str, str]:
    return _CPU_KEYS if {"config", "env_id"} & set(document) else _GPU_KEYS


class _Source:
    """An upstream file by dotted keys, and its translation so far."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.keys = _dialect(document)
        self.values = dict(self._flattened(deepcopy(document)))
        self.translated: dict[str, Any] = {"settings": {}}

    def _flattened(self, table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in table.items():
            key = prefix + name
            is_table = any(known.startswith(f"{key}.") for known in self.keys)
            if is_table and isinstance(value, dict):
                yield from self._flattened(value, f"{key}.")
            elif key in self.keys:
                yield key, value
            elif is_table:
                raise InputError(f"{key} = {value!r:.80}: give a table of keys")
            else:
                inside = (k.removeprefix(prefix) for k in self.keys if k.startswith(prefix))
                remedy = suggest(name, {known.partition(".")[0] for known in inside})
                raise InputError(f"{key} = {value!r:.80}: unknown key; {remedy}")

    def override(self, overrides: dict[str, Any]) -> None:
        for name in list(overrides):
            if key := self._full_key(name):
                # A number replaces a whole schedule, and a table replaces a whole table.
                kept = {k: v for k, v in self.values.items() if not f"{k}.".startswith(f"{key}.")}
                self.values = kept | dict(self._flattened({key: overrides.pop(name)}))

    def _full_key(self, name: str) -> str | None:
        """None for a key that is not upstream's, and so may be ours."""
        known = [*self.keys, "optimizer", "optimizer.args"]
        matches = [key for key in known if f".{key}".endswith(f".{name}")]
        matches = [key for key in matches if key in self.values] or matches
        if name in matches or len(matches) == 1:
            return name if name in matches else matches[0]
        if matches:
            raise InputError(f"--set {name}: ambiguous; say {' or '.join(matches)}")
        last = name.rpartition(".")[2]
        if not any(ours.endswith(f".{last}") or ours == last for ours in self.keys.values()):
            names = [key if "." in name else key.rpartition(".")[2] for key in self.keys]
            if nearest := get_close_matches(name, names, n=1, cutoff=0.85):
                raise InputError(f"--set {name}: no such key; did you mean '{nearest[0]}'?")
        return None

    def get(self, key: str) -> Any:
        if key not in self.values:
            raise InputError(f"{key} is missing; add it")
        return self.values[key]

    def number(self, key: str, kind: Any, remedy: str) -> Any:
        try:
            return TypeAdapter(kind).validate_python(self.get(key))
        except ValidationError:
            raise self.refusal(key, remedy) from None

    def choice(self, key: str, meanings: dict[str, str]) -> str:
        if (value := str(self.get(key))) not in meanings:
            raise self.refusal(key, suggest(value, meanings))
        return meanings[value]

    def refusal(self, key: str, reason: str) -> InputError:
        return InputError(f"{key} = {self.values[key]!r:.80}: {reason}")

    def put(self, key: str, value: Any) -> None:
        """Sets our counterpart of upstream's `key`."""
        assign(self.translated, self.keys[key], value)

    def copy(self, *keys: str, optional: bool = False) -> None:
        for key in keys:
            if key in self.values or not optional:
                self.put(key, self.get(key))

    def set(self, **settings: Any) -> None:
        self.translated["settings"].update(settings)


def _choose_algorithm(source: _Source, asked: str | None, own: str, possible: list[str]) -> str:
    if asked and asked not in possible:
        raise InputError(f"--algo {asked}: this file's keys are for {' or '.join(possible)}")
    source.translated["algorithm"] = asked or own
    return asked or own


def _translate_gpu(source: _Source, asked: str | None) -> None:
    source.copy("game", "model", "timesteps", "num_test_episodes")
    _cutoff(source, "episode_cutoff_mode", inclusive=False)
    population = source.number("population_size", Count, "give a whole number, 1 or more")
    if "selection_threshold" in source.values or "validation_threshold" in source.values:
        parents = source.number("selection_threshold", Whole, "give a whole number, 0 or more")
        own, possible = ("ga", ["ga", "rs", "ga-ns"]) if parents else ("rs", ["rs", "ga"])
        algorithm = _choose_algorithm(source, asked, own, possible)
        source.set(population=population, parents=0 if algorithm == "rs" else parents)
        source.copy("validation_threshold", "num_validation_episodes")
        source.copy("load_population", optional=True)
        if algorithm != "rs":
            _mutation_power(source)
        return
    _choose_algorithm(source, asked, "es", ["es"])
    _mutation_power(source)
    if population < 2:
        raise source.refusal("population_size", "ES needs a mirrored pair; give 2 or more")
    if population % 2:
        _log.warning("population_size %d is odd: playing %d pairs.", population, population // 2)
    source.set(population=population // 2 * 2)
    source.copy("l2coeff", "return_proc_mode")
    source.copy("load_from", optional=True)
    _optimizer(source, sgd="sgd")


def _translate_cpu(source: _Source, asked: str | None) -> None:
    for key in source.keys:
        if key.startswith("config."):
            source.get(key)
    algorithm = _cpu_algorithm(source, asked)
    source.copy("env_id", "policy.type", "config.snapshot_freq")
    source.copy("config.timesteps_per_batch", "config.calc_obstat_prob")
    source.translated["env"]["preprocessing"] = "antialiased"
    _cutoff(source, "config.episode_cutoff_mode", inclusive=True)
    _policy_arguments(source)
    episodes = source.number("config.episodes_per_batch", Count, "give a whole number, 1 or more")
    # Upstream's workers choose by chance between a test episode and an offspring or a pair.
    chance = source.number("config.eval_prob", Fraction, "give a number from 0 to 1")
    jobs = ceil(episodes / 2) if algorithm in _ES_FAMILY else episodes
    source.set(test_episodes=ceil(round(chance * jobs, 6)), count_test_steps=True)
    if algorithm not in _ES_FAMILY:
        source.set(population=episodes, validation_candidates=0, parents=0, elites=1)
        if algorithm != "rs":
            source.copy("config.noise_stdev", "population_size", "num_elites")
        return
    source.set(population=2 * jobs, cut_test_episodes=True)
    source.copy("config.noise_stdev", "config.l2coeff")
    source.copy("policy.init_from", optional=True)
    _optimizer(source, sgd="damped_sgd")
    if algorithm == "es":
        source.copy("config.return_proc_mode")
    else:
        _novelty_search(source)


def _cpu_algorithm(source: _Source, asked: str | None) -> str:
    possible = ["ga", "ga-ns"] if "population_size" in source.values else []
    if "optimizer.type" in source.values:
        possible.insert(0, "es")
    if "algo_type" in source.values:
        own = source.choice("algo_type", {"ns": "ns-es", "nsr": "nsr-es"})
        if asked in ("ns-es", "nsr-es") and asked != own:
            _log.warning("Running %s: algo_type decides, as it does upstream.", own)
            asked = own
        possible = [own, "nsra-es", *possible]
    if not possible and asked != "rs":
        raise InputError("optimizer (for ES) or population_size (for the GA) is missing; add one")
    return _choose_algorithm(source, asked, [*possible, "rs"][0], [*possible, "rs"])


def _novelty_search(source: _Source) -> None:
    mode = "config.return_proc_mode"
    if source.get(mode) == "centered_rank":
        reason = "this ranks the returns and ignores novelty; use 'centered_sign_rank'"
        raise source.refusal(mode, reason)
    selections = {"novelty_prob": "by_novelty", "round_robin": "in_turn"}
    source.set(
        novelty_mode=source.choice(mode, {"centered_sign_rank": "centered_rank", "sign": "raw"}),
        selection=source.choice("novelty_search.selection_method", selections),
        behaviour="trajectory" if source.get("policy.type") == "ESAtariPolicy" else "final",
    )
    source.copy(*(f"novelty_search.{key}" for key in ("k", "population_size", "num_rollouts")))


def _policy_arguments(source: _Source) -> None:
    plain = ("nonlin_type", "hidden_dims", "ac_noise_std", "ac_init_std")
    source.copy(*(f"policy.args.{name}" for name in plain), optional=True)
    if "policy.args.connection_type" in source.values:
        source.choice("policy.args.connection_type", {"ff": "ff"})
    key = "policy.args.ac_bins"
    try:
        source.put(key, action_bins(str(source.values.get(key, "continuous:"))))
    except ValueError:
        raise source.refusal(key, "give 'continuous:', 'uniform:K' or 'custom:-1,…,1'") from None


def _optimizer(source: _Source, sgd: str) -> None:
    source.put("optimizer.type", source.choice("optimizer.type", {"adam": "adam", "sgd": sgd}))
    source.copy("optimizer.args.stepsize")
    source.copy(*(key for key in _OPTIMIZER if key != "optimizer.type"), optional=True)


def _cutoff(source: _Source, key: str, inclusive: bool) -> None:
    mode = source.get(key)
    if not str(mode).startswith("adaptive:"):
        source.put(key, None if mode == "env_default" else mode)
        return
    try:
        start, share, ratio, *limit = _numbers(mode.removeprefix("adaptive:"))
        (largest,) = limit or (None,)
    except ValueError:
        raise source.refusal(key, "give 'adaptive:start,fraction,ratio,max'") from None
    growth = {"share": share, "ratio": ratio, "limit": largest, "inclusive": inclusive}
    source.set(cutoff=start, cutoff_growth=growth)


def _mutation_power(source: _Source) -> None:
    if not any(key.startswith("mutation_power.") for key in source.values):
        source.copy("mutation_power")
        return
    kinds = {"ConstantSchedule": "", "LinearSchedule": "linear"}
    kind = source.choice("mutation_power.type", kinds | {"ExponentialSchedule": "exponential"})
    source.set(mutation_power=source.get(f"mutation_power.{'initial_p' if kind else 'value'}"))
    if kind:
        units = {"iteration": "generations", "timesteps_so_far": "steps"}
        source.put("mutation_power.type", kind)
        source.put("mutation_power.field", source.choice("mutation_power.field", units))
        source.copy("mutation_power.final_p", "mutation_power.schedule")


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]
