import tracemalloc

import numpy as np
import pytest
from evolution_helpers import build, by_first_weight
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import Space
from rlrepro.neuroevolution.genomes import decoder
from rlrepro.neuroevolution.genomes.decoder import Decoder
from rlrepro.neuroevolution.genomes.genome import Candidate, Genome, pack, unpack
from rlrepro.neuroevolution.genomes.models import build_model, decode
from rlrepro.neuroevolution.genomes.noise import TABLE_LENGTH, noise_table

MODEL = build_model(
    "LinearClassifier", Space(kind="box", shape=(4,)), Space(kind="discrete", choices=(2,))
)
# Few distinct values, so that drawn genomes are often kin.
MUTATIONS = st.tuples(st.integers(0, 1), st.sampled_from([0.1, 0.7]))
GENOMES = st.builds(Genome, st.integers(0, 1), st.lists(MUTATIONS, max_size=4).map(tuple))
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def test_a_genome_decodes_to_scaled_noise_plus_unscaled_mutations():
    table = noise_table()
    expected = np.float32([*table[5:13] / 2, 0, 0]) + np.float32(0.1) * table[100:110]
    assert decode(MODEL, Genome(5, ((100, 0.1),))).tolist() == expected.tolist()


@seeded
@given(st.lists(GENOMES))
def test_genomes_of_uneven_lengths_survive_packing_and_json(genomes):
    assert unpack(pack(genomes)) == genomes
    assert [Genome.from_seeds(genome.seeds()) for genome in genomes] == genomes


@seeded
@given(st.lists(st.builds(Candidate, GENOMES, st.none() | MUTATIONS)), st.integers(0, 3))
def test_the_cache_of_parents_changes_no_bit(candidates, parents):
    cached = Decoder(MODEL, parents)
    for candidate in candidates:
        assert cached.weights(candidate).tobytes() == decode(MODEL, candidate.genome()).tobytes()


@pytest.mark.parametrize(
    "seeds",
    [[], "12", [-1], [1.5], [True], [TABLE_LENGTH], [1, [2]], [1, [2, np.nan]], [1, [2, "x"]]],
)
def test_what_is_no_genome_is_refused(seeds):
    with pytest.raises(InputError, match=r"^seeds: "):
        Genome.from_seeds(seeds)


def test_an_index_too_near_the_end_of_the_table_is_refused():
    decode(MODEL, Genome(TABLE_LENGTH - 10))
    with pytest.raises(InputError, match="leaves no room for 10 weights"):
        decode(MODEL, Genome(TABLE_LENGTH - 9))


@pytest.mark.parametrize("population", [30, 300])
def test_decoding_costs_the_same_for_each_offspring_however_long_the_genomes(
    population, script, monkeypatch
):
    added, mutate = [], decoder.mutate

    def counted(theta, mutations, out):
        added.append(len(mutations))
        return mutate(theta, mutations, out)

    script.rule = by_first_weight
    ga = build("ga/cartpole-quick", population=population, parents=5, validation_candidates=0)
    ga.step()
    ga.step()
    monkeypatch.setattr(decoder, "mutate", counted)
    monkeypatch.setattr(decoder, "decode", lambda *_: pytest.fail("a whole chain was decoded"))
    for _ in range(30):
        added.clear()
        metrics = ga.step()
        # One mutation for each offspring and parent, and for each look at the elite.
        assert sum(added) <= population + 5 + metrics["TruncatedPopulationEliteTestEpCount"] + 1
    assert len(metrics["TruncatedPopulationEliteSeeds"]) > 20
    assert len(ga._problem.evaluator.decoder._parents) <= 10


def test_memory_grows_with_neither_population_nor_generations(script):
    """With `Model`, at 4 MB a network."""

    def peak(population, generations):
        tracemalloc.start()
        try:
            ga = build("ga/frostbite-quick", population=population, parents=2)
            for _ in range(generations):
                ga.step()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    script.rule = by_first_weight
    assert peak(100, 4) < 9 * 4e6  # two generations of parents, and a few at work
    assert peak(10, 20) < 9 * 4e6
