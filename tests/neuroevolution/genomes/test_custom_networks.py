"""The GA and ES on a network that the user builds with tf-keras."""

from contextlib import closing

import numpy as np
import pytest
from evolution_helpers import build, untimed

import rlrepro
from rlrepro.errors import InputError
from rlrepro.neuroevolution.genomes.genome import Genome
from rlrepro.neuroevolution.genomes.models import ModelSettings, build_model, decode
from rlrepro.neuroevolution.genomes.noise import noise_table

NETWORK = "evolution_helpers:normalised_network"
SMALL = {"network": NETWORK, "population": 4, "cutoff": 12, "test_episodes": 1}
CASES = {
    "ga/cartpole-quick": SMALL | {"parents": 2, "validation_candidates": 0},
    "es/cartpole-quick": SMALL,
}


def test_a_genome_starts_from_the_networks_own_initialisers(script):
    policy_spec = build("ga/cartpole-quick").policy().spec
    spaces = policy_spec.observation_space, policy_spec.action_space
    spec = build_model(ModelSettings(network=NETWORK), *spaces)
    first, other = (decode(spec, Genome(base)) for base in (1, 2))
    arrays = spec.architecture.unflatten(first)
    assert [layer.name for layer in spec.architecture.layers] == ["network", "out"]
    assert arrays["network/2/gamma"].tolist() == [1] * 8
    assert 0.1 < np.abs(arrays["network/0/kernel"]).max() < (6 / (4 + 8)) ** 0.5  # Glorot's bound
    assert first[0] != other[0]
    mutated = decode(spec, Genome(1, ((7, 0.5),)))
    assert mutated.tolist() == (first + 0.5 * noise_table()[7 : 7 + len(first)]).tolist()


@pytest.mark.parametrize("config", CASES)
def test_it_trains_plays_and_resumes_only_when_trusted(config, tmp_path, as_another_user):
    options = {"workers": 1, "progress": False}
    whole, begun = (
        rlrepro.train(config, tmp_path / f"{n}", iterations=n, overrides=CASES[config], **options)
        for n in (2, 1)
    )
    as_another_user()
    with pytest.raises(InputError, match="--trust evolution_helpers"):
        rlrepro.resume(begun.run, iterations=2, **options)
    resumed = rlrepro.resume(begun.run, iterations=2, trust="evolution_helpers", **options)
    assert resumed.weights_sha256 == whole.weights_sha256
    assert rlrepro.evaluate(whole.run, episodes=1, trust="evolution_helpers").mean >= 8


@pytest.mark.regression
@pytest.mark.parametrize("config", CASES)
def test_processes_give_one_workers_bits(config):
    def history(workers):
        with closing(build(config, workers=workers, **CASES[config])) as search:
            rows = [(untimed(search.step()), search.cloud().behaviours.tolist()) for _ in range(2)]
            return rows, search.policy().theta.tobytes()

    assert history(1) == history(2)
