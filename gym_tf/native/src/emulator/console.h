// One Atari episode at a time: the twin of PlainAtari.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "emulator/emulator.h"
#include "emulator/frames.h"

namespace rlrepro {

constexpr int kStarts = 30;
constexpr int kFramesPerStep = 4;  // of the steps that start a game or a life

struct Rules {
  std::vector<int> joystick;  // by action
  std::int64_t step_limit;
  int least_frames, most_frames;  // of a step
  double repeat_action_probability;
  bool fire_at_start;
  bool restart_after_lost_life;
  bool preprocess;  // or else only the screens are kept
  Recipe recipe;

  bool IsRandom() const { return repeat_action_probability > 0 || most_frames > least_frames; }
};

class Console {
 public:
  // What a random game's future depends on, beside the emulator.
  struct Chance {
    std::int64_t held;  // where the joystick is
    std::uint64_t state;
  };

  Console(std::unique_ptr<Emulator> emulator, const Rules& rules)
      : emulator_(std::move(emulator)), rules_(rules), frames_(rules.recipe, emulator_->Height()) {}

  void Reset(std::int64_t seed) {
    emulator_->Rewind();
    chance_ = {kNoop, std::uint64_t(seed)};
    Start(1 + seed % kStarts);
    life_lost_ = false;
    seed_ = seed;
    actions_.clear();
  }

  // A finished episode stays as it is.
  int Step(int action) {
    if (Terminated() || Truncated()) return 0;
    const int lives = emulator_->Lives();
    const int choices = rules_.most_frames - rules_.least_frames + 1;
    const int frames = rules_.least_frames + (choices > 1 ? Random() % choices : 0);
    int reward = Hold(rules_.joystick[action], frames);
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
  const Chance& chance() const { return chance_; }
  std::int64_t seed() const { return seed_; }
  const std::vector<std::uint8_t>& actions() const { return actions_; }

 private:
  static constexpr int kNoop = 0, kFire = 1;

  // SplitMix64.
  std::uint64_t Random() {
    std::uint64_t z = chance_.state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }

  // Begins a game or a life, and its frame stack. Returns the reward earned meanwhile.
  int Start(int noop_frames) {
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
      const double sticks = rules_.repeat_action_probability;
      if (!(sticks > 0 && (Random() >> 11) * 0x1p-53 < sticks)) chance_.held = joystick;
      reward += emulator_->Act(chance_.held);
    }
    frames_.Capture(1, emulator_->Screen());
    return reward;
  }

  const std::unique_ptr<Emulator> emulator_;
  const Rules& rules_;
  Frames frames_;
  bool life_lost_ = false;
  Chance chance_{};
  std::int64_t seed_ = 0;
  std::vector<std::uint8_t> actions_;
};

}  // namespace rlrepro
