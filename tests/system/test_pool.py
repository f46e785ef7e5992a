import os
from contextlib import closing

import pytest

from rlrepro.errors import MachineError
from rlrepro.system.pool import ProcessPool


@pytest.fixture(scope="module")
def pool():
    class Scale:
        """Defined here, so that it is pickled whole."""

        def start(self, threads):
            self.seen = []

        def call(self, number, factor):
            if number is None:
                raise MemoryError
            self.seen.append(factor)  # kept, so that no id is used twice
            return number * factor[0], (os.getpid(), id(factor))

    with closing(ProcessPool(Scale(), 2, env=None)) as pool:
        yield pool


def test_each_request_is_answered_once_and_so_are_those_appended(pool):
    requests, answers = [(number,) for number in range(9)], []
    for position, (product, _) in pool.results(requests, factor=[10]):
        answers.append((position, product))
        if len(requests) < 12:
            requests.append((len(requests),))
    assert sorted(answers) == [(number, 10 * number) for number in range(12)]


def test_a_shared_value_stays_one_object_until_another_is_given(pool):
    def copies(factor):
        return {copy for _, (_, copy) in pool.results([(1,)] * 6, factor=factor)}

    first = copies(factor := [2])
    assert len(first) == 2
    assert copies(factor) == first
    assert copies([2]).isdisjoint(first)


def test_it_works_again_after_an_error(pool):
    factor = [3]
    with pytest.raises(MachineError, match="MemoryError"):
        list(pool.results([(1,), (None,), (2,)], factor=factor))
    assert [product for _, (product, _) in pool.results([(5,)], factor=factor)] == [15]
