// One translation unit for these ops, since TensorFlow's headers take most of the build's time.
//
// Includes run one way: emulator/ and exact/, learner/, layers/, common/.
#include "emulator/ops.cc"
#include "emulator/play_ops.cc"
#include "emulator/rollout_ops.cc"
#include "exact/ops.cc"
#if defined(__linux__) && defined(__x86_64__)
#include "exact/program_op.cc"
#endif
#include "layers/ops.cc"
#include "learner/ops.cc"
