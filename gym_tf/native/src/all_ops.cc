// One translation unit for these ops, since TensorFlow's headers take most of the build's time.
//
// Includes run one way: emulator/, learner/, layers/, common/.
#include "emulator/ops.cc"
#include "emulator/play_ops.cc"
#include "emulator/rollout_ops.cc"
#include "layers/ops.cc"
#include "learner/ops.cc"
