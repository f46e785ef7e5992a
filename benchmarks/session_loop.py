"""A TensorFlow 1 session stepping 64 Atari slots through `gym_tensorflow`, beside bare ale-py.

Each `run` steps every slot, and builds the observations that a network would read. The bare side
plays the same actions on as many emulators, and is never asked for the screen. The two take
turns, so that a machine whose speed drifts slows both.
"""

from time import perf_counter

import numpy as np

from benchmarks.harness import BARE_EMULATOR, Comparison, bare_emulator, cores
from rlrepro import gym_tensorflow
from rlrepro.system.runtime import tf

GAMES = ("frostbite", "pong")
SLOTS = 64
TURNS, STEPS_IN_A_TURN = 10, 10  # too few steps for a game to end


def compare(game: str) -> Comparison:
    emulators = [bare_emulator(game) for _ in range(SLOTS)]
    joystick, slots = emulators[0].getMinimalActionSet(), np.arange(SLOTS)
    plan = np.random.default_rng(0).integers(len(joystick), size=(TURNS, STEPS_IN_A_TURN, SLOTS))
    ours = bare = 0.0
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        env = gym_tensorflow.make(game, SLOTS, workers=1)
        indices, actions = (tf.compat.v1.placeholder(tf.int32, [None]) for _ in range(2))
        step = env.step(actions, indices)
        with tf.control_dependencies(step):
            work = (*step, env.observation(indices))
        session.run(tf.compat.v1.global_variables_initializer())
        session.run(env.reset())
        session.run(work, {indices: slots, actions: 0 * slots})
        for turn in plan:
            started = perf_counter()
            for moves in turn:
                _, done, _ = session.run(work, {indices: slots, actions: moves})
            middle = perf_counter()
            for moves in turn.tolist():
                for emulator, move in zip(emulators, moves, strict=True):
                    emulator.act(joystick[move])
            ours, bare = ours + middle - started, bare + perf_counter() - middle
    assert not done.any(), "a finished game costs nothing to step"
    work_done = f"A session stepping {SLOTS} slots of {game.capitalize()}"
    return Comparison(work_done, plan.size / ours, BARE_EMULATOR, plan.size / bare, 0.7)


def measure() -> list[Comparison]:
    with cores(1):
        return [compare(game) for game in GAMES]
