"""Other people's pickles, read without importing or calling anything that they name.

The allow-list is NumPy's numeric arrays and scalars, bytes and ordered dictionaries, each rebuilt
here from checked parts. Every other global becomes an inert `Record`.
"""

import pickle
import re
import struct
from dataclasses import dataclass
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from rlrepro.errors import InputError
from rlrepro.legacy.limits import MAX_PICKLE_OPCODES, Measurer, read_bytes

_NUMERIC_TYPE = re.compile(r"b1|[iu][1248]|f[248]")
_NUMPY_INTERNALS = re.compile(r"numpy\._?core\.(multiarray|numeric)")
# Opcodes that look things up outside the file, or that only the text protocols write.
_REFUSED_OPCODES = b"".join(
    (pickle.EXT1, pickle.EXT2, pickle.EXT4, pickle.PERSID, pickle.BINPERSID, pickle.NEXT_BUFFER)
) + (pickle.READONLY_BUFFER + pickle.INST + pickle.OBJ + pickle.DICT + pickle.PUT + pickle.STRING)


@dataclass(eq=False, repr=False)
class Record:
    """A global, or what calling it would have made."""

    name: str  # module.attribute
    arguments: Any = ()
    state: Any = None

    @property
    def kind(self) -> str:
        """The name without its module."""
        return self.name.rpartition(".")[2]

    @property
    def fields(self) -> dict[str, Any]:
        return self.state if isinstance(self.state, dict) else {}

    def append(self, item: Any) -> None:
        """What a subclass of list or a deque held is dropped."""

    def __repr__(self) -> str:
        return f"<{self.name[:80]}>"


def load_pickle(path: Path) -> Any:
    return parse_pickle(read_bytes(path), str(path))


def parse_pickle(content: bytes, source: str) -> Any:
    """Dictionaries, lists (for sets too), tuples, numbers, text, bytes, arrays and Records."""
    try:
        return _Reader(content).load_checked()
    except (EOFError, struct.error) as error:
        raise InputError(f"{source}: the pickle is cut short; use another copy") from error
    except (pickle.PickleError, ValueError, TypeError, LookupError, AttributeError) as error:
        reason = " ".join(str(error)[:120].split())
        raise InputError(f"{source}: unreadable pickle ({reason}); use another copy") from error
    except OverflowError as error:
        raise InputError(f"{source}: the pickle claims a huge size; use another copy") from error


class _Reader(pickle._Unpickler):
    """The unpickler written in Python: the one in C allocates whatever an index claims.

    Nothing callable ever reaches its stack, and no tuple is ever hashed, which can take for ever.
    """

    stack: list[Any]
    read: Any
    pop_mark: Any

    def __init__(self, content: bytes) -> None:
        super().__init__(BytesIO(content), encoding="latin1")
        self._size = len(content)
        self._bytes_left = 2 * len(content)  # so that one string cannot fill endless arrays
        self._records: list[Record] = []
        self.dispatch = _CountedDispatch()  # type: ignore[misc, assignment]

    def load_checked(self) -> Any:
        result, measurer = self.load(), Measurer()
        for root in (result, *(part for r in self._records for part in (r.arguments, r.state))):
            if measurer.size(root) > 2 * self._size + 2**20:
                raise ValueError("it repeats its parts until they far exceed the file")
        return result

    def find_class(self, module: str, name: str) -> Record:
        if len(module) + len(name) > 1000:
            raise ValueError("it names a global of over 1,000 characters")
        return self._record(f"{'numpy' if _NUMPY_INTERNALS.fullmatch(module) else module}.{name}")

    def _record(self, name: str, arguments: Any = ()) -> Record:
        self._records.append(Record(name, arguments))
        return self._records[-1]

    def load_reduce(self) -> None:
        arguments = self.stack.pop()
        name = self.stack.pop().name
        self.stack.append(self._call(name, arguments))

    load_newobj = load_reduce

    def load_newobj_ex(self) -> None:
        self.stack.pop()
        self.load_reduce()

    def _call(self, name: str, arguments: Any) -> Any:
        match name:
            case "numpy._reconstruct":
                return np.empty(0)
            case "numpy.scalar":
                dtype, data = arguments
                return self._filled(np.empty(0), (), dtype, False, data)[()]
            case "numpy._frombuffer":
                data, dtype, shape, order = arguments
                return self._filled(np.empty(0), shape, dtype, order == "F", data)
            case "_codecs.encode":
                return self._bytes(arguments[0])
            case "collections.OrderedDict":
                return {}
        return self._record(name, arguments)

    def load_build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, np.ndarray):
            self._filled(target, *state[1:])
        elif isinstance(target, Record):
            target.state = state

    def _filled(
        self, array: np.ndarray, shape: Any, described: Any, fortran: Any, data: Any
    ) -> np.ndarray:
        code = described.arguments[0] if described.name == "numpy.dtype" else None
        if not (isinstance(code, str) and _NUMERIC_TYPE.fullmatch(code)):
            raise ValueError("it holds an array of objects, or of something else than numbers")
        dtype = np.dtype((">" if described.state[1] == ">" else "<") + code)
        if len(shape) > 32 or not all(type(side) is int and 0 <= side < 2**32 for side in shape):
            raise ValueError("an array has no proper shape")
        content = self._bytes(data)
        if prod(shape) * dtype.itemsize != len(content):
            raise ValueError(f"an array claims the shape {shape} but holds {len(content)} bytes")
        state: Any = (1, tuple(shape), dtype, bool(fortran), content)
        array.__setstate__(state)
        return array

    def _bytes(self, data: Any) -> bytes:
        if not isinstance(data, bytes | str):
            raise ValueError("an array's data are not bytes")
        # Single bytes are shared even in honest pickles.
        self._bytes_left -= len(data) if len(data) > 1 else 0
        if self._bytes_left < 0:
            raise ValueError("its arrays far exceed the file")
        return data.encode("latin1") if isinstance(data, str) else data

    def load_setitem(self) -> None:
        value, key = self.stack.pop(), self.stack.pop()
        self._set_items([key, value])

    def load_setitems(self) -> None:
        self._set_items(self.pop_mark())

    def _set_items(self, items: list[Any]) -> None:
        """Only text keys matter in old files."""
        if isinstance(target := self.stack[-1], dict):
            pairs = zip(items[::2], items[1::2], strict=True)
            target.update((key, value) for key, value in pairs if isinstance(key, str))

    def load_empty_set(self) -> None:
        self.stack.append([])

    def load_additems(self) -> None:
        items = self.pop_mark()
        self.stack[-1].extend(items)

    def load_frozenset(self) -> None:
        items = self.pop_mark()
        self.stack.append(items)

    def load_bytearray8(self) -> None:
        (length,) = struct.unpack("<Q", self.read(8))
        self.stack.append(self.read(length))


class _CountedDispatch:
    """Stands in for the unpickler's table of handlers by opcode."""

    def __init__(self) -> None:
        self._opcodes_left = MAX_PICKLE_OPCODES
        self._handlers = {
            opcode: getattr(_Reader, handler.__name__, handler)
            for opcode, handler in pickle._Unpickler.dispatch.items()
            if opcode not in _REFUSED_OPCODES
        }

    def __getitem__(self, opcode: int) -> Any:
        self._opcodes_left -= 1
        if self._opcodes_left < 0:
            raise ValueError(f"it is over the limit of {MAX_PICKLE_OPCODES:,} opcodes")
        if opcode not in self._handlers:
            raise ValueError(f"the opcode {bytes([opcode])!r} is not allowed")
        return self._handlers[opcode]
