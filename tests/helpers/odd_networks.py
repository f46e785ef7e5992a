"""Functions that build tf-keras models, well and badly."""

from rlrepro.system.runtime import keras, tf


def plain(shape):
    return keras.Sequential([keras.layers.Dense(3, "tanh", input_shape=shape)])


def intricate(shape):
    """Weights in a cell, in a list, with no shape, and in a layer that is used twice."""

    class Gate(keras.layers.Layer):
        def build(self, shape):
            self.pair = [self.add_weight(name, shape[-1:], initializer="normal") for name in "ab"]
            self.gain = self.add_weight("gain", (), initializer="ones")

        def call(self, x):
            return self.gain * x * self.pair[0] + self.pair[1]

    inputs, twice = keras.Input(shape), keras.layers.Dense(2, "tanh")
    x = keras.layers.GRU(2)(keras.layers.Reshape((-1, 2))(inputs))
    x = keras.layers.Dropout(0.5)(twice(twice(Gate()(x))))
    return keras.Model(inputs, keras.layers.Concatenate()([x, inputs]))


def batch_norm(shape):
    return keras.Sequential([keras.layers.BatchNormalization()])


def hidden_weight(shape):
    outside = tf.Variable(1.0, name="outside")

    class Reads(keras.Model):
        def call(self, x):
            return x * outside

    return Reads()


def two_outputs(shape):
    return keras.Model(inputs := keras.Input(shape), [inputs + 1, inputs + 2])


def no_model(shape):
    return keras.layers.Dense(3)


def for_images(shape):
    return keras.Sequential([keras.layers.Conv2D(3, 3)])
