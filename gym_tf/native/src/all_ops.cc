// One translation unit for every op, since TensorFlow's headers take most of the build's time.
#include "atari_ops.cc"
#include "indexed_ops.cc"
#include "learner_ops.cc"
#include "play_ops.cc"
