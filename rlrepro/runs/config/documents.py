"""Config files as people save them, read into dictionaries."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlrepro.errors import InputError, escaped
from rlrepro.schema import typed_float, without_repeats

MAX_BYTES = 2**20
MAX_YAML_BYTES = 2**16  # its parser is slow, and the zoo's files have under 10,000
MAX_DEPTH = 16
MAX_DIGITS = 100
_SAVED_POLICY = (".h5", ".pkl", ".zip")
_TOO_DEEP = f"keys nested over {MAX_DEPTH} deep"
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


class _TooLarge(ValueError):
    pass


def read_document(path: Path, max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    """TOML, JSON or YAML, as the file's suffix says."""
    language = "YAML" if is_yaml(path) else path.suffix[1:].upper()
    if language not in _PARSERS:
        policy = "; a saved policy is for `rlrepro evaluate`, or for the setting init_from"
        raise InputError(
            f"{path}: a config is a .toml or .json file, the zoo's .yml, a run folder, or a name "
            f"from `rlrepro list`{policy if path.suffix.lower() in _SAVED_POLICY else ''}"
        )
    text = _read_text(path, MAX_YAML_BYTES if language == "YAML" else max_bytes)
    try:
        document = _PARSERS[language](text)
        _check_sizes(document)
    except (_TooLarge, RecursionError) as error:
        problem = error if isinstance(error, _TooLarge) else _TOO_DEEP
        raise InputError(f"{path}: {problem}, which no config has; check the file") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid {language}: {_quoted(error, text)}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: a config is a table of keys; `rlrepro show` prints examples")
    return document


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yml", ".yaml")


def parse_value(text: str) -> Any:
    """The VALUE of --set KEY=VALUE: TOML, JSON as `sweep` prints it, or else the text itself."""
    text = text.lower() if text.lower() in ("true", "false") else text
    for parse in (lambda: _toml(f"value = {text}")["value"], lambda: _json(text)):
        with suppress(ValueError, RecursionError):
            _check_sizes(value := parse())
            return value
    return text


def _toml(text: str) -> Any:
    if _LONG_KEY.search(text):  # tomllib's time grows with the square of a key's parts
        raise _TooLarge(_TOO_DEEP)
    return tomllib.loads(text, parse_float=typed_float)


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=without_repeats, parse_float=typed_float)


def _yaml(text: str) -> Any:
    import yaml

    try:
        # A few aliases can stand for billions of values.
        for event in yaml.parse(text, yaml.SafeLoader):
            if isinstance(event, yaml.AliasEvent):
                raise ValueError(f"the alias *{event.anchor} is not read; write its keys out")
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem} (at line {line})") from error
    except (yaml.YAMLError, LookupError, AttributeError) as error:  # a tag on the wrong value
        raise ValueError(" ".join(str(error).split())) from error


_PARSERS = {"TOML": _toml, "JSON": _json, "YAML": _yaml}


def _read_text(path: Path, max_bytes: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a config file") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from error
    if len(text) > max_bytes:
        raise InputError(f"{path}: over {max_bytes:,} bytes, which no config is; check the path")
    return text


def _check_sizes(node: Any, keys: tuple[str, ...] = ()) -> None:
    if len(keys) > MAX_DEPTH:
        raise _TooLarge(_TOO_DEEP)
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            _check_sizes(child, (*keys, str(key)))
    elif isinstance(node, int) and abs(node) >= 10**MAX_DIGITS:  # Python would not even print it
        raise _TooLarge(f"{'.'.join(keys)[:80]} is a number of over {MAX_DIGITS} digits")


def _quoted(error: ValueError, text: str) -> str:
    """The parser's complaint, with the line that it is about."""
    message = str(error).replace("Cannot overwrite a value", "duplicate key")
    lines = text.split("\n")
    if "end of document" in message:
        number = len(lines)
    elif found := re.search(r"line (\d+)", message):
        number = int(found[1])
    else:
        return message
    # A no-break space, as pasted from a web page, would look like the space that it is not.
    line = escaped(lines[number - 1][:80])
    return f"{message}; mend the line `{line.strip()}`" if line else message
