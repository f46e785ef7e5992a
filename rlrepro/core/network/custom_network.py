"""The user's own network: a function that builds a tf-keras model, as one layer among ours.

The model only lends its `call`. Its weights are slices of θ like any layer's, which stand in for
its variables while it is traced.
"""

import logging
import random
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from math import prod
from threading import RLock
from typing import Any

import numpy as np

from rlrepro.core.compiler import Compiler
from rlrepro.core.network.architecture import Architecture, CustomNetwork, Layer
from rlrepro.errors import InputError
from rlrepro.system import tf_internals, user_code
from rlrepro.system.failures import describe_exception
from rlrepro.system.runtime import Tensor, keras, tf

Shape = tuple[int, ...]

_functions: dict[str, Callable[..., Any]] = {}  # by name: those that the user has named or trusted
_in_use = RLock()


def check_name(name: str) -> str:
    """For the setting `network`. Imports nothing."""
    if not re.fullmatch(r"[\w.]+:\S+", name):
        raise ValueError("give module:function, where the function builds a tf-keras model")
    return name


def custom_layer(function: str, input_shape: Shape) -> Layer:
    """The model that `function`, a name from the user's config, builds for inputs of this shape."""
    _load(function)
    model = _model(function, _functions[function], input_shape)
    logging.getLogger(__name__).warning(
        "network %s runs through tf-keras, which may be much slower than the built-in layers",
        function,
    )
    return Layer(kind="custom", name="network", units=model.features, custom=model.description)


def admit(architecture: Architecture, source: object) -> None:
    """Loads the functions that the stored file `source` names, if the user trusts them."""
    for layer in architecture.layers:
        if layer.custom:
            _admit(layer.custom.function, source)


def initial_weights(layer: Layer, input_shape: Shape, seed: int) -> dict[str, np.ndarray]:
    """What the model's own initialisers give from this seed, by variable name."""
    model = _model_of(layer, input_shape)
    values = model.rebuilt(seed, lambda built: [np.atleast_1d(v.numpy()) for v in built.weights])
    return dict(zip(_names(layer), values, strict=True))


def keras_model(layer: Layer, input_shape: Shape, arrays: dict[str, np.ndarray]) -> Any:
    """A new model of the user's, with the layer's weights out of `arrays`."""
    model = _model_of(layer, input_shape).rebuilt(0)
    for variable, name in zip(model.weights, _names(layer), strict=True):
        variable.assign(arrays[name].reshape(variable.shape))
    return model


def forward(layer: Layer, variables: dict[str, Tensor], x: Tensor) -> Tensor:
    """The features [n, units], with gradients for `variables`."""
    return _model_of(layer, tuple(x.shape[1:]))([variables[name] for name in _names(layer)], x)


def numpy_forward(layer: Layer, weights: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    programs: dict[Shape, Any] = {}  # by the shape of one input, which the first call shows

    def run(x: np.ndarray) -> np.ndarray:
        if (shape := x.shape[1:]) not in programs:
            programs[shape] = _model_of(layer, shape).compiled
        return programs[shape](weights, np.asarray(x, np.float32))

    return run


class _Model:
    def __init__(self, name: str, function: Callable[..., Any], input_shape: Shape) -> None:
        self._name, self._function, self._input_shape = name, function, input_shape
        self._model = self.rebuilt(0)
        self._variables = variables = self._model.weights
        if fixed := self._model.non_trainable_weights:
            raise self._refusal(
                f"{fixed[0].name} is not trainable, so nothing would update or save it; make it "
                "trainable or a constant, and use LayerNormalization for BatchNormalization"
            )
        if odd := [v.name for v in variables if v.dtype != tf.float32]:
            raise self._refusal(f"{odd[0]} is not float32; give it that type")
        own = {variable.ref() for variable in variables}  # Keras also keeps counters
        self._holders = [
            (vars(part), key, value)
            for part in (self._model, *self._model.submodules)
            for key, value in vars(part).items()
            if _holds_only(own, value)
        ]
        self.features = self._traced_features()
        self.compiled = Compiler(xla=False)(self)
        shapes = [(_short_name(k, v), tuple(v.shape) or (1,)) for k, v in enumerate(variables)]
        self.description = CustomNetwork(function=name, variables=shapes)

    def __call__(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        pairs = zip(self._variables, weights, strict=True)
        tensors = {variable.ref(): tf.reshape(weight, variable.shape) for variable, weight in pairs}
        with _in_use:
            try:
                for holder, key, value in self._holders:
                    holder[key] = tf.nest.map_structure(lambda v: tensors[v.ref()], value)
                features = self._model(tf.convert_to_tensor(x), training=False)
            finally:
                for holder, key, value in self._holders:
                    holder[key] = value
        return tf.reshape(features, [-1, prod(features.shape[1:])])

    def rebuilt(self, seed: int, then: Callable[[Any], Any] = lambda model: model) -> Any:
        """A new model, or what `then` makes of it in eager mode."""
        with self._blamed("building it"):
            return _seeded(seed, lambda: then(self._build()))

    def _build(self) -> Any:
        model = self._function(self._input_shape)
        if not isinstance(model, keras.Model):
            raise self._refusal(
                f"it returned {type(model).__module__}.{type(model).__name__}; return a "
                "tf_keras.Model (say `import tf_keras as keras`: today's tf.keras is Keras 3)"
            )
        outputs = model(tf.zeros([3, *self._input_shape]), training=False)
        if not tf.is_tensor(outputs) or outputs.shape[:1] != [3] or outputs.dtype != tf.float32:
            raise self._refusal("its model must give one float32 tensor, with a row for each input")
        return model

    def _traced_features(self) -> int:
        specs = [tf.TensorSpec(variable.shape) for variable in self._variables]
        with self._blamed("tracing it as a graph"):
            traced = tf.function(self.__call__, autograph=False).get_concrete_function(
                specs, tf.TensorSpec([3, *self._input_shape])
            )
        if traced.variables:
            raise self._refusal(
                f"it reads {traced.variables[0].name} other than as an attribute of one of its "
                "layers; make the weight with add_weight, and keep it as an attribute"
            )
        return traced.output_shapes[1]

    @contextmanager
    def _blamed(self, doing: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            problem = f"{doing} for inputs of shape {self._input_shape} raised"
            raise self._refusal(f"{problem} {describe_exception(error)}") from error

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"network {self._name}: {problem}")


_model = lru_cache(maxsize=8)(_Model)


def _load(name: str) -> None:
    _ = keras.Model  # TensorFlow loads quietly and with our settings, before the module imports it
    _functions[name] = user_code.load(name, "network")


def _admit(name: str, source: object) -> None:
    user_code.require_trusted(name, source)
    _load(name)


def _model_of(layer: Layer, input_shape: Shape) -> _Model:
    assert layer.custom
    name = layer.custom.function
    if name not in _functions:
        _admit(name, "the policy")
    model = _model(name, _functions[name], input_shape)
    found, stored = _summary(model.description, model.features), _summary(layer.custom, layer.units)
    if found != stored:
        raise InputError(
            f"network {name}: it now builds {found}, but the policy has {stored}; "
            "restore the function that it was trained with"
        )
    return model


def _summary(network: CustomNetwork, features: int) -> str:
    return f"weights of shapes {[shape for _, shape in network.variables]} and {features} features"


def _names(layer: Layer) -> list[str]:
    return [f"{layer.name}/{name}" for name in layer.variable_shapes(())]


def _short_name(position: int, variable: Any) -> str:
    """Such as `0/kernel`. Keras numbers its layers' names anew in each process."""
    return f"{position}/{variable.name.rpartition('/')[2].partition(':')[0]}"


def _holds_only(variables: set[Any], value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        parts = list(value.values() if isinstance(value, dict) else value)
        return bool(parts) and all(_holds_only(variables, part) for part in parts)
    return isinstance(value, tf.Variable) and value.ref() in variables


def _seeded(seed: int, build: Callable[[], Any]) -> Any:
    """Initialisers draw from the global streams, which are left as they were.

    A thread of its own has its own stream in Keras, and is outside any graph that is being built.
    """
    seed_everything = keras.utils.set_random_seed

    def run() -> Any:
        with tf_internals.eager_mode():
            before = random.getstate(), np.random.get_state(), tf_internals.global_seed()
            try:
                seed_everything(int(seed) % 2**32)
                return build()
            finally:
                random.setstate(before[0])
                np.random.set_state(before[1])
                tf.random.set_seed(before[2])

    with _in_use, ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()
