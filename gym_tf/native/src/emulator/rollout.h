// An actor-critic playing Atari for a segment of steps: the twin of the agents' stepwise collector.
#pragma once

#include <cstdint>
#include <vector>

#include "emulator/console.h"
#include "learner/network.h"

namespace rlrepro {

// Arrays of [steps, consoles, ...], or [consoles, ...] for the last observation. All the results
// but the observations must start as zeros.
struct Rollout {
  int steps, consoles;
  bool in_bytes;  // the observations are bytes that stand for 255ths, and not floats
  bool stops_at_game_over, stops_at_lost_life;  // the rows that follow are zeros

  const float* noise;         // Gumbel, for each action
  const std::int64_t* seeds;  // for the game that starts if this step ends one

  char* observations;
  float *logits, *values;
  std::int32_t* actions;
  float* rewards;
  bool *terminated, *truncated, *life_lost;
  float* values_left;  // of the observation at which the step limit cut a game; 0 elsewhere
  float *last_observations, *last_values;
  std::int32_t* played;  // [consoles]: the rows that each filled
};

// Fills one console's column. The layers that no other reads are the logits, and then the value.
void PlayRollout(const Kernels& kernels, const TrainingKernels& training,
                 const std::vector<NetworkLayer>& layers, const float* theta, Console& console,
                 int column, const Rollout& rollout);

}  // namespace rlrepro
