"""EvoTorch's GymNE with no actors, searched by PGPE with a fixed deviation, which is OpenAI-ES."""

import json
import sys
from time import perf_counter

import torch
from evotorch.algorithms import PGPE
from evotorch.neuroevolution import GymNE


def main(arrays: list, population: int, power: float, learning_rate: float, seconds: float) -> dict:
    torch.set_num_threads(1)
    layers: list[torch.nn.Module] = []
    for kernel, bias in zip(arrays[::2], arrays[1::2], strict=True):
        layer = torch.nn.Linear(len(kernel), len(bias))
        layer.load_state_dict({"weight": torch.tensor(kernel).T, "bias": torch.tensor(bias)})
        layers += [layer, torch.nn.ReLU()]
    network = torch.nn.Sequential(*layers[:-1])
    problem = GymNE("CartPole-v1", network, observation_normalization=False, num_actors=None)
    searcher = PGPE(
        problem,
        popsize=population,
        center_init=torch.nn.utils.parameters_to_vector(network.parameters()).detach(),
        center_learning_rate=learning_rate,
        stdev_init=power,
        stdev_learning_rate=0.0,
        optimizer="adam",
        ranking_method="centered",
    )
    # Nothing compiles, and one generation takes seconds, so the first one counts.
    start = perf_counter()
    while perf_counter() - start < seconds:
        searcher.step()
    return {"rate": problem.interaction_count / (perf_counter() - start)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
