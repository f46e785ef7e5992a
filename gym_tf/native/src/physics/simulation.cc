#include "physics/simulation.h"

#include <mujoco/mujoco.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "physics/generator.h"

namespace rlrepro {
namespace {

// MuJoCo's Python package gives its profiler a clock, and reading that is a sixth of a step. There
// is one clock for the process, so ours stands still only within our own steps.
thread_local bool stepping = false;

void InstallClock() {
  static const mjfTime theirs = mjcb_time;
  static const mjfTime ours = [] { return stepping ? mjtNum{0} : theirs(); };
  if (theirs && mjcb_time == theirs) mjcb_time = ours;
}

}  // namespace

Model LoadModel(std::string_view saved) {
  InstallClock();
  mjModel* model = mj_loadModelBuffer(saved.data(), saved.size());
  if (!model) throw std::runtime_error("MuJoCo cannot read its own model");
  return {model, mj_deleteModel};
}

Simulation::Simulation(Model model, const Task& task)
    : model_(std::move(model)),
      task_(task),
      data_(mj_makeData(model_.get()), mj_deleteData),
      observation_(task.observation.size()) {
  if (!data_) throw std::bad_alloc();
}

int Simulation::action_width() const { return model_->nu; }

void Simulation::Reset(std::int64_t seed) {
  const mjModel* m = model_.get();
  mjData* d = data_.get();
  mj_resetData(m, d);
  Generator random(seed);
  for (int i = 0; i < m->nq; ++i) d->qpos[i] += random.Within(task_.position_noise);
  if (task_.goal_radius) {
    double* goal = d->qpos + m->nq - 2;
    do {
      for (int i = 0; i < 2; ++i) goal[i] = random.Within(task_.goal_radius);
    } while (std::sqrt(goal[0] * goal[0] + goal[1] * goal[1]) >= task_.goal_radius);
  }
  const double spread = task_.speed_noise;
  for (int i = 0; i < m->nv - (task_.goal_radius ? 2 : 0); ++i) {
    d->qvel[i] = task_.normal_speeds ? spread * random.Normal() : random.Within(spread);
  }
  mj_forward(m, d);
  seed_ = seed;
  steps_ = 0;
  terminated_ = false;
  actions_.clear();
  Observe();
}

double Simulation::Step(const float* action) {
  const mjModel* m = model_.get();
  mjData* d = data_.get();
  ++steps_;
  const float limit = task_.action_limit;
  double effort = 0, gap = 0, squares = 0;
  for (int i = 0; i < m->nu; ++i) {
    if (!std::isfinite(action[i])) Fail("the policy's action is not finite");
    d->ctrl[i] = std::clamp(action[i], -limit, limit);
    effort += d->ctrl[i] * d->ctrl[i];
  }
  actions_.insert(actions_.end(), action, action + m->nu);
  for (const auto& [place, less] : task_.distance) {
    gap += (At(place) - At(less)) * (At(place) - At(less));
  }
  const double before = Progress();

  stepping = true;
  for (int i = 0; i < task_.substeps; ++i) mj_step(m, d);
  stepping = false;
  if (task_.contact_forces) mj_rnePostConstraint(m, d);

  Observe();
  terminated_ = std::any_of(task_.healthy.begin(), task_.healthy.end(), [&](const auto& range) {
    return !(range.low < At(range.place) && At(range.place) < range.high);
  });
  for (const auto& [place, target, weight] : task_.squares) {
    squares += weight * (At(place) - target) * (At(place) - target);
  }
  squares = std::min(squares, task_.most_squares);
  const double cost = task_.effort * effort + squares + std::sqrt(gap);
  const double reward = task_.alive + task_.progress * (Progress() - before) - cost;
  if (!std::isfinite(float(reward))) Fail("the reward is not a finite float32");
  return reward;
}

std::array<float, 2> Simulation::Behaviour() const {
  return {float(At(task_.behaviour)), float(At(task_.behaviour + 1))};
}

double Simulation::At(Task::Place place) const { return data_->qpos[std::ptrdiff_t(place)]; }

double Simulation::Progress() const {
  double x = 0, y = 0;
  for (const auto& [place, share] : task_.position) {
    x += share * At(place);
    y += share * At(place + 1);
  }
  return task_.radial ? std::sqrt(x * x + y * y) : x;
}

void Simulation::Observe() {
  float* out = observation_.data();
  for (const auto& [place, less, function, limit] : task_.observation) {
    double value = less == Task::kNowhere ? At(place) : At(place) - At(less);
    if (function == Task::kSine) value = std::sin(value);
    if (function == Task::kCosine) value = std::cos(value);
    *out = std::clamp(value, -limit, limit);
    if (!std::isfinite(*out++)) Fail("the observation is not finite");
  }
}

void Simulation::Fail(const char* problem) const {
  throw std::runtime_error("step " + std::to_string(steps_) + " of the episode with seed " +
                           std::to_string(seed_) + ": " + problem);
}

}  // namespace rlrepro
