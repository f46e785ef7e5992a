// One Atari episode at a time: the twin of PlainAtari.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "emulator.h"
#include "frames.h"

namespace rlrepro {

constexpr int kFramesPerStep = 4;

struct Rules {
  std::vector<int> joystick;  // by action
  std::int64_t step_limit;
  bool fire_at_start;
  bool restart_after_lost_life;
  bool preprocess;  // or else only the screens are kept
  Recipe recipe;
};

class Console {
 public:
  Console(std::unique_ptr<Emulator> emulator, const Rules& rules)
      : emulator_(std::move(emulator)), rules_(rules), frames_(rules.recipe, emulator_->Height()) {}

  void Reset(int noops) {
    emulator_->Rewind();
    Start(noops);
    life_lost_ = false;
    noops_ = noops;
    actions_.clear();
  }

  // A finished episode stays as it is.
  int Step(int action) {
    if (Terminated() || Truncated()) return 0;
    const int lives = emulator_->Lives();
    int reward = Hold(rules_.joystick[action], kFramesPerStep);
    life_lost_ = 0 < emulator_->Lives() && emulator_->Lives() < lives;
    if (life_lost_ && rules_.restart_after_lost_life) {
      reward += Start(kFramesPerStep);
    } else if (rules_.preprocess) {
      frames_.Push(false);
    }
    actions_.push_back(action);
    return reward;
  }

  bool Terminated() const { return emulator_->GameOver(); }
  bool Truncated() const {
    return !Terminated() && std::int64_t(actions_.size()) >= rules_.step_limit;
  }

  const Emulator& emulator() const { return *emulator_; }
  const Frames& frames() const { return frames_; }
  bool life_lost() const { return life_lost_; }  // in the last step
  int noops() const { return noops_; }
  const std::vector<std::uint8_t>& actions() const { return actions_; }

 private:
  // Begins a game or a life, and its frame stack. Returns the reward earned meanwhile.
  int Start(int noop_frames) {
    constexpr int kNoop = 0, kFire = 1;
    const std::vector<int>& joystick = rules_.joystick;
    int reward = Hold(kNoop, noop_frames);
    if (rules_.fire_at_start && std::count(joystick.begin(), joystick.end(), kFire)) {
      reward += Hold(joystick.at(1), kFramesPerStep);
      reward += Hold(joystick.at(2), kFramesPerStep);
    }
    if (rules_.preprocess) frames_.Push(true);
    return reward;
  }

  // After game over the emulator stands still, so both screens are then the last one.
  int Hold(int joystick, int frames) {
    int reward = 0;
    for (int frame = 1; frame <= frames; ++frame) {
      if (frame == frames) frames_.Capture(0, emulator_->Screen());
      reward += emulator_->Act(joystick);
    }
    frames_.Capture(1, emulator_->Screen());
    return reward;
  }

  const std::unique_ptr<Emulator> emulator_;
  const Rules& rules_;
  Frames frames_;
  bool life_lost_ = false;
  int noops_ = 0;
  std::vector<std::uint8_t> actions_;
};

}  // namespace rlrepro
