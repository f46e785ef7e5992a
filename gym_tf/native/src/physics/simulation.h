// One episode at a time of a MuJoCo task: the twin of Gymnasium's own environment.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

struct mjModel_;
struct mjData_;

namespace rlrepro {

// physics/tasks.py says what each field means. The rows of its tables are plain doubles.
struct Task {
  using Place = double;
  static constexpr Place kNowhere = -1;
  enum Function { kIdentity, kSine, kCosine };

  struct Sensor { Place place, less; double function, limit; };
  struct Mass { Place place; double share; };
  struct Square { Place place; double target, weight; };
  struct Gap { Place place, less; };
  struct Range { Place place; double low, high; };

  std::vector<Sensor> observation;
  std::vector<Mass> position;
  std::vector<Square> squares;
  std::vector<Gap> distance;
  std::vector<Range> healthy;
  Place behaviour;
  double alive, progress, effort, most_squares, action_limit;
  double position_noise, speed_noise, goal_radius;
  bool radial, normal_speeds, contact_forces;
  int substeps;
  std::int64_t step_limit;
};

using Model = std::shared_ptr<const mjModel_>;

// From the bytes of `mj_saveModel`.
Model LoadModel(std::string_view saved);

// A fault throws std::runtime_error, with the words that `Guarded` has for it.
class Simulation {
 public:
  Simulation(Model model, const Task& task);

  void Reset(std::int64_t seed);
  // Returns the reward. Call it with denormal numbers on, as they are under Gymnasium.
  double Step(const float* action);

  int action_width() const;
  const std::vector<float>& observation() const { return observation_; }
  std::array<float, 2> Behaviour() const;
  bool terminated() const { return terminated_; }
  bool truncated() const { return steps_ == task_.step_limit; }
  // These two decide the episode so far. The seed is -1 before any reset.
  std::int64_t seed() const { return seed_; }
  const std::vector<float>& actions() const { return actions_; }

 private:
  double At(Task::Place place) const;
  double Progress() const;
  void Observe();
  [[noreturn]] void Fail(const char* problem) const;

  const Model model_;
  const Task& task_;
  const std::unique_ptr<mjData_, void (*)(mjData_*)> data_;
  std::vector<float> observation_, actions_;
  std::int64_t seed_ = -1, steps_ = 0;
  bool terminated_ = false;
};

}  // namespace rlrepro
