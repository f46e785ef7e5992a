"""The usual loop: a PyTorch network on one thread, stepping Gymnasium's Atari wrappers."""

import json
import sys
from time import perf_counter

import ale_py
import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def environment(game: str) -> gymnasium.Env:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = gymnasium.make(game.title().replace("_", "") + "NoFrameskip-v4")
    env = FrameStackObservation(AtariPreprocessing(env, scale_obs=True), 4)
    env.reset(seed=0)  # a seeded reset loads the ROM again, so it happens once
    return env


def network(layers: list[dict], arrays: dict[str, np.ndarray]) -> nn.Sequential:
    """Our layer list with our weights, in PyTorch's layout."""
    modules: list[nn.Module] = []
    side, channels = 84, 4
    for layer in layers:
        w, units = torch.from_numpy(arrays[layer["name"] + "/w"]), layer["units"]
        if layer["kind"] == "conv":
            size, stride = layer["size"], layer["stride"]
            outputs = -(-side // stride)
            zeros = (outputs - 1) * stride + size - side
            if zeros % 2:
                modules.append(nn.ZeroPad2d((0, 1, 0, 1)))
            modules.append(nn.Conv2d(channels, units, size, stride, zeros // 2))
            w, side, norm = w.permute(3, 2, 0, 1), outputs, nn.BatchNorm2d
        else:
            modules += [nn.Flatten(), nn.Linear(len(w), units)]
            w = w.reshape(side, side, channels, units).permute(3, 2, 0, 1).reshape(units, -1)
            side, norm = 1, nn.BatchNorm1d
        channels = units
        modules[-1].weight.copy_(w)
        modules[-1].bias.copy_(torch.from_numpy(arrays[layer["name"] + "/b"]))
        if layer["norm"] != "none":
            # At this momentum, one pass in training mode keeps that batch's statistics.
            modules.append(norm(units, eps=1e-3, momentum=1.0))
        if layer["activation"] == "relu":
            modules.append(nn.ReLU(inplace=True))
    return nn.Sequential(*modules).eval()


def play(net: nn.Module, env: gymnasium.Env, cutoff: int) -> int:
    observation, _ = env.reset()
    for step in range(1, cutoff + 1):
        action = net(torch.from_numpy(observation)[None]).argmax().item()
        observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return step
    return cutoff


def main(game: str, layers: list, arrays: str, noise: str, mutations: list, cutoff: int) -> dict:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    saved = dict(np.load(arrays))
    env, net, table = environment(game), network(layers, saved), np.memmap(noise, "<f4", "c")
    parent = parameters_to_vector(net.parameters())
    reference = saved.get("reference_batch")
    if reference is not None:
        reference = torch.from_numpy(reference).permute(0, 3, 1, 2).contiguous()
    play(net, env, 20)
    steps, started = 0, perf_counter()
    with torch.inference_mode():
        for index, scale in mutations:
            change = torch.from_numpy(table[index : index + len(parent)])
            vector_to_parameters(parent.add(change, alpha=scale), net.parameters())
            if reference is not None:
                net.train()(reference)
            steps += play(net.eval(), env, cutoff)
    return {"steps": steps, "seconds": perf_counter() - started}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
