"""Upstream's networks by name, and how a genome becomes their weights."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod, sqrt
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from rlrepro.core.network import custom_network
from rlrepro.core.network.architecture import Activation, Architecture, Head, Layer, Variable
from rlrepro.core.network.inputs import input_shape
from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf.spec import Space
from rlrepro.neuroevolution.genomes.genome import Genome, Mutation
from rlrepro.neuroevolution.genomes.noise import TABLE_LENGTH, fresh_indices, noise_table
from rlrepro.schema import NonNegative, Settings, Widths

# How noise becomes a kernel. Biases start at 0.
# - fan_in: times 1 / sqrt(fan in).
# - column_norm: each output unit's weights get length 1.
# - inverse_glorot: times the factor that Glorot divides by; for old genomes only.
# - glorot_uniform: not made from the table, so it has no genome.
Init = Literal["fan_in", "column_norm", "inverse_glorot", "glorot_uniform"]

_BLOCK = 1 << 15  # weights that stay in cache while a whole chain is added to them


class Preset(NamedTuple):
    convolutions: tuple[tuple[int, int, int], ...]  # units, size, stride
    hidden: tuple[int, ...]
    init: Init
    output_scale: float
    norm: Literal["none", "virtual", "virtual_affine"] = "none"
    activation: Activation = "relu"
    dense_name: str = "fc"


_SMALL = ((16, 8, 4), (32, 4, 2))
_LARGE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))

PRESETS = {
    "Model": Preset(_SMALL, (256,), "fan_in", 0.1),
    "LargeModel": Preset(_LARGE, (512,), "fan_in", 0.1),
    "ModelVirtualBN": Preset(_SMALL, (256,), "fan_in", 1.0, norm="virtual"),
    "SimpleClassifier": Preset((), (16, 16), "fan_in", 0.1),
    "LinearClassifier": Preset((), (), "fan_in", 1.0),
    "SmallDQN": Preset(_SMALL, (256,), "inverse_glorot", 0.1),
    "LargeDQN": Preset(_LARGE, (512,), "inverse_glorot", 0.1),
    "ESAtariPolicy": Preset(_SMALL, (256,), "glorot_uniform", 1.0, norm="virtual_affine"),
    "GAAtariPolicy": Preset(_SMALL, (256,), "column_norm", 0.1),
    # Its genomes decode `out` at length 1, although ES starts it at 0.01.
    "MujocoPolicy": Preset((), (256, 256), "column_norm", 1.0, activation="tanh", dense_name="l"),
}


def preset_name(name: str) -> str:
    """The one spelling of a model's name."""
    for known in PRESETS:
        if known.lower() == name.lower():
            return known
    if name == "ModelBN":
        raise InputError("ModelBN ignores its observation and is left out; use ModelVirtualBN")
    raise InputError(f"unknown model '{name}'; {suggest(name, PRESETS)}")


class ModelSettings(Settings):
    """A preset, and what to change in it."""

    model: Annotated[str, AfterValidator(preset_name)]
    """A network by Uber's name for it: `Model`, `LargeModel`, `ModelVirtualBN`, `GAAtariPolicy` or
    `ESAtariPolicy` for images; `LinearClassifier`, `SimpleClassifier` or `MujocoPolicy`."""
    network: Annotated[str, AfterValidator(custom_network.check_name)] | None = None
    """`module:function` that builds a tf-keras model. It takes the place of the hidden layers of
    `model`, which may then be left out, and starts from its own initialisers."""
    hidden: Widths | None = None
    """Widths of the dense layers, such as `[64, 64]`, in place of the model's own."""
    activation: Activation | None = None
    """Of every layer but the last, in place of the model's own."""
    init: Literal["fan_in", "column_norm"] | None = None
    """Start values are normal over √fan-in, or columns of length 1, in place of the model's own."""
    output_scale: NonNegative | None = None
    """Multiplies the last layer's start values, in place of the model's own factor."""
    action_bins: Annotated[tuple[float, ...], Field(max_length=10_000)] = ()
    """Makes continuous actions discrete: a count of even bins, or their places from −1 to 1, which
    stand for each action's bounds."""
    action_noise: NonNegative = 0.0
    """The deviation of the noise that is added to continuous actions in training episodes."""

    @model_validator(mode="before")
    @classmethod
    def _network_needs_no_preset(cls, values: Any) -> Any:
        has_network = isinstance(values, dict) and values.get("network")
        return {"model": "LinearClassifier"} | values if has_network else values

    @field_validator("action_bins", mode="before")
    @classmethod
    def _spread_evenly(cls, bins: Any) -> Any:
        if not isinstance(bins, int):
            return bins
        if not 2 <= bins <= 10_000:
            raise ValueError("give 2 to 10,000 bins, or their places from -1 to 1")
        return np.linspace(-1, 1, bins).tolist()

    @field_validator("action_bins")
    @classmethod
    def _span_the_range(cls, bins: tuple[float, ...]) -> tuple[float, ...]:
        if bins and (bins[0] != -1 or bins[-1] != 1 or any(a > b for a, b in pairwise(bins))):
            raise ValueError("the bins must rise from -1 to 1")
        return bins


class GenomeSpec(Settings):
    """All that is needed, beside a genome, to make its weights."""

    architecture: Architecture
    init: Init
    output_scale: float


def build_model(settings: ModelSettings | str, observation: Space, action: Space) -> GenomeSpec:
    """Fit a preset to an environment, or raise InputError with the reason why it cannot."""
    if isinstance(settings, str):
        settings = ModelSettings(model=preset_name(settings))
    preset = PRESETS[settings.model]
    shape, layers = input_shape(observation), []
    if settings.network:
        layers.append(custom_network.custom_layer(settings.network, shape))
        preset = preset._replace(convolutions=(), hidden=(), norm="none")
    if preset.convolutions and len(shape) != 3:
        raise InputError(
            f"model: {settings.model} needs images, but observations have the shape {shape}; "
            "use SimpleClassifier, LinearClassifier or MujocoPolicy"
        )
    if settings.init and preset.norm == "virtual_affine":
        raise InputError(f"init: {settings.model} has start values of its own; remove the setting")
    head, outputs = _head(settings, action)
    layers += [*_trunk(preset, settings), Layer(kind="dense", name="out", units=outputs)]
    architecture = Architecture(input_shape=shape, layers=tuple(layers), head=head)
    if architecture.num_params > TABLE_LENGTH // 2:
        raise InputError(
            f"model: {architecture.num_params:,} weights are too many for the noise table; "
            f"use at most {TABLE_LENGTH // 2:,}"
        )
    scale = preset.output_scale if settings.output_scale is None else settings.output_scale
    return GenomeSpec(
        architecture=architecture, init=settings.init or preset.init, output_scale=scale
    )


def _trunk(preset: Preset, settings: ModelSettings) -> list[Layer]:
    alike: dict[str, Any] = {
        "activation": settings.activation or preset.activation,
        "norm": preset.norm,
    }
    hidden = preset.hidden if settings.hidden is None else settings.hidden
    if preset.dense_name == "l":
        names = [f"l{number}" for number in range(len(hidden))]
    else:
        names = ["fc"] if len(hidden) == 1 else [f"fc{n + 1}" for n in range(len(hidden))]
    return [
        Layer(kind="conv", name=f"conv{number}", units=units, size=size, stride=stride, **alike)
        for number, (units, size, stride) in enumerate(preset.convolutions, 1)
    ] + [
        Layer(kind="dense", name=name, units=units, **alike)
        for name, units in zip(names, hidden, strict=True)
    ]


def _head(settings: ModelSettings, action: Space) -> tuple[Head, int]:
    if action.kind != "box":
        if settings.action_bins or settings.action_noise:
            key = "action_bins" if settings.action_bins else "action_noise"
            raise InputError(
                f"{key}: {settings.model} is set up for continuous actions, but this "
                "environment's are discrete; remove the setting, or use another environment"
            )
        head = Head(kind="argmax" if action.kind == "discrete" else "categorical")
        return head, sum(action.choices)
    if not settings.action_bins:
        return Head(kind="identity", noise_std=settings.action_noise), prod(action.shape)
    if not action.low or None in action.low + action.high:
        raise InputError("action_bins: this environment's actions are unbounded; remove the bins")
    bins = tuple((place + 1) / 2 for place in settings.action_bins)
    head = Head(kind="bins", bins=bins, noise_std=settings.action_noise)
    return head, prod(action.shape) * len(bins)


def decode(spec: GenomeSpec, genome: Genome) -> np.ndarray:
    """θ: the scaled start values plus every mutation, unscaled and in order."""
    size, _ = _layout(spec)
    noise, theta = _noise(genome.base, size), np.zeros(size, np.float32)
    for kernel, factor in start_factors(spec, genome.base):
        values = noise[kernel.span].reshape(-1, kernel.shape[-1])
        np.multiply(values, factor, out=theta[kernel.span].reshape(values.shape))
    _start_custom_layer(spec, genome.base, theta)
    return mutate(theta, genome.mutations, out=theta)


def start_factors(spec: GenomeSpec, base: int) -> list[tuple[Variable, np.ndarray]]:
    """Each kernel, and what multiplies its part of ε(base): float32, a scalar or [units]."""
    if spec.init == "glorot_uniform":
        raise InputError("model: ESAtariPolicy has no genome; use GAAtariPolicy or Model")
    size, kernels = _layout(spec)
    noise, factors = _noise(base, size), []
    for kernel, gain in kernels:
        values = noise[kernel.span].reshape(-1, kernel.shape[-1])
        if spec.init == "column_norm":
            factor = gain / np.sqrt(np.square(values).sum(axis=0))
        elif spec.init == "fan_in":
            factor = gain / sqrt(len(values))
        else:
            factor = gain * sqrt(_mean_fan(kernel))
        factors.append((kernel, np.asarray(factor, np.float32)))
    return factors


def mutate(theta: np.ndarray, mutations: Sequence[Mutation], out: np.ndarray) -> np.ndarray:
    """out = θ + Σ scale · ε(index), rounded to float32 after each product and each sum."""
    if not mutations:
        out[:] = theta
        return out
    terms = [(_noise(index, len(theta)), np.float32(scale)) for index, scale in mutations]
    for start in range(0, len(theta), _BLOCK):
        span = slice(start, start + _BLOCK)
        total, target = theta[span], out[span]
        for noise, scale in terms:
            total = np.add(total, noise[span] * scale, out=target)
    return out


def initial_weights(spec: GenomeSpec, rng: np.random.Generator) -> np.ndarray:
    size, kernels = _layout(spec)
    if spec.init != "glorot_uniform":
        return decode(spec, Genome(fresh_indices(rng, 1, size)[0]))
    theta = np.zeros(size, np.float32)
    for kernel, gain in kernels:
        bound = gain * sqrt(3 / _mean_fan(kernel))
        theta[kernel.span] = rng.uniform(-bound, bound, prod(kernel.shape))
    for variable in spec.architecture.variables():
        if variable.name.endswith("/gamma"):
            theta[variable.span] = 1
    _start_custom_layer(spec, int(rng.integers(2**31)), theta)
    return theta


def _start_custom_layer(spec: GenomeSpec, seed: int, theta: np.ndarray) -> None:
    """The user's network starts as its own initialisers say, so a genome's base is their seed."""
    architecture = spec.architecture
    if (layer := architecture.layers[0]).kind == "custom":
        views = architecture.unflatten(theta)
        values = custom_network.initial_weights(layer, architecture.input_shape, seed)
        for name, value in values.items():
            views[name][...] = value


@lru_cache(maxsize=8)
def _layout(spec: GenomeSpec) -> tuple[int, list[tuple[Variable, float]]]:
    """The length of θ, and each kernel with its gain."""
    kernels = [v for v in spec.architecture.variables() if v.name.partition("/")[2] == "w"]
    gains = [1.0] * (len(kernels) - 1) + [spec.output_scale]
    return spec.architecture.num_params, list(zip(kernels, gains, strict=True))


def _mean_fan(kernel: Variable) -> float:
    *area, inputs, units = kernel.shape
    return prod(area) * (inputs + units) / 2


def _noise(index: int, size: int) -> np.ndarray:
    if not 0 <= index <= TABLE_LENGTH - size:
        raise InputError(
            f"seeds: the index {index} leaves no room for {size:,} weights in the noise table; "
            "name the model that the genome was made for"
        )
    return noise_table()[index : index + size]
