"""A population of Atari networks in a TensorFlow 1 graph, as Uber's GPU program plays it.

python classic_tensorflow.py                  # 8 random networks play 200 steps of Frostbite
python classic_tensorflow.py --genome FILE    # a stored LargeModel genome, from 8 starts
"""

import argparse
import json

import numpy as np
import tensorflow.compat.v1 as tf

import rlrepro
from rlrepro import gym_tensorflow

tf.disable_v2_behavior()

CONVOLUTIONS = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # filters, size, stride
HIDDEN_UNITS = 512


def layer(rows, units, networks, bank_size):
    """Entry i of `rows` [n, m, k] goes through the weights of network `networks[i]`."""
    width = int(rows.shape[-1])
    kernels = tf.Variable(tf.random_normal([bank_size, width, units], stddev=width**-0.5))
    biases = tf.Variable(tf.zeros([bank_size, 1, units]))
    return gym_tensorflow.ops.indexed_matmul(rows, kernels, networks) + tf.gather(biases, networks)


def best_actions(x, actions, networks, bank_size):
    for filters, size, stride in CONVOLUTIONS:
        window, strides = [1, size, size, 1], [1, stride, stride, 1]
        patches = tf.image.extract_patches(x, window, strides, [1, 1, 1, 1], "SAME")
        _, height, width, depth = patches.shape.as_list()
        x = layer(tf.reshape(patches, [-1, height * width, depth]), filters, networks, bank_size)
        x = tf.reshape(tf.nn.relu(x), [-1, height, width, filters])
    x = tf.reshape(x, [-1, 1, height * width * filters])
    x = tf.nn.relu(layer(x, HIDDEN_UNITS, networks, bank_size))
    return tf.argmax(layer(x, actions, networks, bank_size)[:, 0], axis=1)


def play(slots, max_frames, theta=None):
    """Each slot's score and steps. Slot k plays network k, or else they all play `theta`."""
    env = gym_tensorflow.make("frostbite", batch_size=slots)
    running = tf.placeholder(tf.int32, [None])
    networks, bank_size = (running, slots) if theta is None else (tf.zeros_like(running), 1)
    actions = best_actions(env.observation(running), env.action_space, networks, bank_size)
    step = env.step(actions, running)
    # Seeds 0 to 29 are the starts of `rlrepro evaluate`. Without seeds they are drawn at random.
    reset = env.reset(max_frames=max_frames, seeds=np.arange(slots))

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        if theta is not None:  # each layer's kernel, then its bias
            for variable in tf.trainable_variables():
                values, theta = np.split(theta, [variable.shape.num_elements()])
                variable.load(values.reshape(variable.shape.as_list()), session)
        session.run(reset)
        scores, lengths, left = np.zeros(slots), np.zeros(slots, int), np.arange(slots)
        while len(left):
            rewards, done = session.run(step, {running: left})
            scores[left] += rewards
            lengths[left] += 1
            left = left[~done]
    env.close()
    return scores.tolist(), lengths.tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--genome", help="a genome or a snapshot of LargeModel on Frostbite")
    parser.add_argument("--slots", type=int, default=8)
    parser.add_argument("--max-frames", type=int)
    flags = parser.parse_args()
    tf.set_random_seed(0)
    weights = rlrepro.load_policy(flags.genome).get_trainable_flat() if flags.genome else None
    frames = flags.max_frames or (None if flags.genome else 800)
    returns, steps = play(flags.slots, frames, weights)
    print(json.dumps({"returns": returns, "lengths": steps}))
