from functools import partial

import pytest

from rlrepro.errors import InputError
from rlrepro.system import user_code


def scaled(factor):
    return lambda: 2 * factor


def test_callables_with_no_name_are_told_apart_by_what_they_do():
    def made():
        return [lambda: 1, lambda: 2, scaled(1), scaled(2), partial(scaled, 1), partial(scaled, 2)]

    callables = made()
    names = [user_code.name_of(each) for each in callables]
    assert len(set(names)) == 6
    assert [user_code.load(name, "environment") for name in names] == callables
    assert [user_code.name_of(each) for each in made()] == names


def test_what_can_be_imported_has_its_plain_name():
    assert user_code.name_of(partial) == "functools:partial"
    with pytest.raises(InputError, match="given from Python"):
        user_code.load("__main__:<lambda><12345678>", "environment")


def test_trust_is_for_one_module_and_one_call():
    with user_code.trusting("mine"):
        user_code.require_trusted("mine:Anything", "run")
        with pytest.raises(InputError, match=r"--trust mine\.other"):
            user_code.require_trusted("mine.other:Anything", "run")
    with pytest.raises(InputError, match="--trust mine"):
        user_code.require_trusted("mine:Anything", "run")
