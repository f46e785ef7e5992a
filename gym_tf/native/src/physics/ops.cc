// A batch of MuJoCo tasks, which an op plays for a rollout, or to an episode's end.
#include <deque>
#include <set>

#include "common/host.h"
#include "common/resources.h"
#include "physics/control.h"
#include "physics/simulation.h"
#include "tensorflow/core/platform/denormal.h"

namespace rlrepro {
namespace {

// TensorFlow's threads round denormal numbers to 0, and Gymnasium's does not.
using Denormals = tf::port::ScopedDontFlushDenormal;

struct Simulations : Resource {
  Simulation& At(int slot) {
    Require(slot >= 0 && slot < int(slots.size()), "there is no slot ", slot, " among ",
            slots.size());
    return slots[slot];
  }

  Simulation& Started(int slot) {
    Require(At(slot).seed() >= 0, "slot ", slot, " has never been reset");
    return slots[slot];
  }

  int64_t observed() const { return task.observation.size(); }
  int64_t acted() const { return slots[0].action_width(); }

  Task task;
  int threads;
  std::deque<Simulation> slots;
};

const Tensor& Named(const Call& call, const char* name) {
  const Tensor* tensor;
  Check(call.context()->input(name, &tensor));
  return *tensor;
}

// An input of doubles as a vector of T, which is a double or a row of them.
template <typename T = double>
std::vector<T> Table(const Call& call, const char* name) {
  const Tensor& tensor = Named(call, name);
  Require(tensor.TotalBytes() % sizeof(T) == 0, name, " has rows of the wrong length");
  const T* rows = static_cast<const T*>(tensor.data());
  return {rows, rows + tensor.TotalBytes() / sizeof(T)};
}

double Number(const Call& call, const char* name) { return Table(call, name).at(0); }

void PhysicsOpen(const Call& call) {
  Simulations& batch = Create<Simulations>(call);
  batch.threads = Threads(call);
  batch.task = {Table<Task::Sensor>(call, "observation"),
                Table<Task::Mass>(call, "position"),
                Table<Task::Square>(call, "squares"),
                Table<Task::Gap>(call, "distance"),
                Table<Task::Range>(call, "healthy"),
                Number(call, "behaviour"),
                Number(call, "alive"),
                Number(call, "progress"),
                Number(call, "effort"),
                Number(call, "most_squares"),
                Number(call, "action_limit"),
                Number(call, "position_noise"),
                Number(call, "speed_noise"),
                Number(call, "goal_radius"),
                call.Attribute<bool>("radial"),
                call.Attribute<bool>("normal_speeds"),
                call.Attribute<bool>("contact_forces"),
                call.Attribute<int>("substeps"),
                call.Attribute<int64_t>("step_limit")};
  *call.Output<int64_t>(1, {}) = reinterpret_cast<std::intptr_t>(&batch);
  const Model model = LoadModel({call.Values<char>(0), call.Input(0).TotalBytes()});
  for (int i = 0; i < call.Attribute<int>("size"); ++i) batch.slots.emplace_back(model, batch.task);
}

RLREPRO_OP(PhysicsOpen)
    .Input("model: uint8")
    .Input("observation: double")
    .Input("position: double")
    .Input("squares: double")
    .Input("distance: double")
    .Input("healthy: double")
    .Input("behaviour: double")
    .Input("alive: double")
    .Input("progress: double")
    .Input("effort: double")
    .Input("most_squares: double")
    .Input("action_limit: double")
    .Input("position_noise: double")
    .Input("speed_noise: double")
    .Input("goal_radius: double")
    .Attr("radial: bool")
    .Attr("normal_speeds: bool")
    .Attr("contact_forces: bool")
    .Attr("substeps: int >= 1")
    .Attr("step_limit: int >= 1")
    .Attr("size: int >= 1")
    .Attr("threads: int >= 0")
    .Output("batch: resource")
    .Output("address: int64")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::UnknownShape);

// Calls work(i) for each of `slots`, on the batch's threads.
void ForEachSlot(const Simulations& batch, const int32_t* slots, int64_t count,
                 const std::function<void(int64_t)>& work) {
  Require(int64_t(std::set(slots, slots + count).size()) == count, "a slot is given twice");
  const Denormals denormals;
  ForEach(count, batch.threads, work);
}

void PhysicsReset(const Call& call) {
  const Held<Simulations> batch(call, 0);
  const int32_t* slots = call.Values<int32_t>(1);
  const int64_t *seeds = call.Values<int64_t>(2), count = call.Input(1).NumElements();
  Require(call.Input(2).NumElements() == count, "give a seed for each slot");
  ForEachSlot(*batch, slots, count, [&](int64_t i) {
    Require(seeds[i] >= 0, "a seed is negative");
    batch->At(slots[i]).Reset(seeds[i]);
  });
}

RLREPRO_OP(PhysicsReset)
    .Input("batch: resource")
    .Input("slots: int32")
    .Input("seeds: int64")
    .SetShapeFn(tf::shape_inference::NoOutputs);

void PhysicsView(const Call& call) {
  const Held<Simulations> batch(call, 0);
  const int64_t count = call.Input(1).NumElements();
  float* observations = call.Output<float>(0, {count, batch->observed()});
  float* behaviours = call.Output<float>(1, {count, 2});
  for (int64_t i = 0; i < count; ++i) {
    const Simulation& task = batch->At(call.Values<int32_t>(1)[i]);
    observations = std::copy_n(task.observation().data(), batch->observed(), observations);
    behaviours = std::copy_n(task.Behaviour().data(), 2, behaviours);
  }
}

RLREPRO_OP(PhysicsView)
    .Input("batch: resource")
    .Input("slots: int32")
    .Output("observation: float")
    .Output("behaviour: float")
    .SetShapeFn(tf::shape_inference::UnknownShape);

template <typename T>
void OutputRows(const Call& call, int output, const std::vector<T>& values, int64_t width) {
  const int64_t rows = values.size() / width;
  std::copy(values.begin(), values.end(), call.Output<T>(output, {rows, width}));
}

void PhysicsHistory(const Call& call) {
  const Held<Simulations> batch(call, 0);
  const Simulation& task = batch->At(call.Scalar<int32_t>(1));
  *call.Output<int64_t>(0, {}) = task.seed();
  OutputRows(call, 1, task.actions(), batch->acted());
}

RLREPRO_OP(PhysicsHistory)
    .Input("batch: resource")
    .Input("slot: int32")
    .Output("seed: int64")
    .Output("actions: float")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// Inputs 1 to 3 and the attributes of an op that plays. θ may end with the log deviations.
#define WITH_POLICY                      \
  Input("theta: float")                  \
      .Input("mapping: float")           \
      .Input("noise: float")             \
      .Attr("units: list(int) >= 1")     \
      .Attr("activations: list(string)") \
      .Attr("noise_std: float")

DensePolicy ReadPolicy(const Call& call, const Held<Simulations>& batch) {
  DensePolicy policy{int(batch->observed()), call.Attribute<std::vector<int>>("units")};
  for (const auto& name : call.Attribute<std::vector<std::string>>("activations")) {
    policy.activations.push_back(ParseActivation(name));
  }
  int64_t width = policy.inputs, weights = 0;
  for (const int units : policy.units) weights += (std::exchange(width, units) + 1) * units;
  const int64_t rest = call.Input(1).NumElements() - weights;
  Require(policy.activations.size() == policy.units.size() && width == batch->acted() &&
              (rest == 0 || rest == width) && call.Input(2).NumElements() == 4 * width,
          "the policy does not fit its weights, or the task");
  policy.theta = call.Values<float>(1);
  policy.logstd = rest ? policy.theta + weights : nullptr;
  policy.noise_std = call.Attribute<float>("noise_std");
  policy.mapping = call.Values<float>(2);
  return policy;
}

// Plays slot 0 for `steps` steps, or to its episode's end. `noise` is [steps, actions], or empty.
void PhysicsPlay(const Call& call) {
  const Denormals denormals;
  const Held<Simulations> batch(call, 0);
  Controller controller(FOR_THIS_CPU(kernels), ReadPolicy(call, batch));
  const Normaliser normaliser{Table(call, "mean"), Table(call, "deviation"), Number(call, "clip")};
  const int64_t steps = call.Scalar<int32_t>(4);
  const int64_t acted = batch->acted(), observed = batch->observed();
  const bool noisy = call.Input(3).NumElements();
  Require(!noisy || call.Input(3).NumElements() == steps * acted, "give noise for each step");
  Require(int64_t(normaliser.mean.size()) == observed &&
              int64_t(normaliser.deviation.size()) == observed,
          "the normaliser does not fit the task");
  Simulation& task = batch->Started(0);
  std::vector<float> inputs(observed), chosen(acted), actions, behaviours;
  std::vector<double> rewards;
  double* sums = call.Zeros<double>(3, {2, observed});
  for (int64_t step = 0; step < steps && !task.terminated() && !task.truncated(); ++step) {
    const float* observation = task.observation().data();
    for (int64_t i = 0; i < observed; ++i) {
      sums[i] += observation[i];
      sums[observed + i] += double{observation[i]} * observation[i];
    }
    normaliser(observation, inputs.data());
    const float* noise = noisy ? call.Values<float>(3) + step * acted : nullptr;
    const float* action = controller.Act(inputs.data(), noise, chosen.data());
    rewards.push_back(task.Step(action));
    actions.insert(actions.end(), action, action + acted);
    for (const float coordinate : task.Behaviour()) behaviours.push_back(coordinate);
  }
  OutputRows(call, 0, actions, acted);
  std::copy(rewards.begin(), rewards.end(), call.Output<double>(1, {int64_t(rewards.size())}));
  OutputRows(call, 2, behaviours, 2);
  *call.Output<bool>(4, {}) = task.terminated() || task.truncated();
}

RLREPRO_OP(PhysicsPlay)
    .Input("batch: resource")
    .WITH_POLICY.Input("steps: int32")
    .Input("mean: double")
    .Input("deviation: double")
    .Input("clip: double")
    .Output("actions: float")
    .Output("rewards: double")
    .Output("behaviours: float")
    .Output("observation_sums: double")
    .Output("ended: bool")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// The twin of `TrainingEnv.step` in a loop. `seeds` [steps, slots] start any new episodes. The
// slots share their statistics, so they wait for one another at each step. An empty `mean` stands
// for no normaliser. `inputs` has a row more than the steps: what the next rollout sees first.
void PhysicsRollout(const Call& call) {
  const Denormals denormals;
  const Held<Simulations> batch(call, 0);
  const int64_t size = batch->slots.size(), acted = batch->acted(), observed = batch->observed();
  const int64_t steps = call.Input(4).NumElements() / size;
  Moments moments{Table(call, "mean"), Table(call, "variance"), Number(call, "count")};
  const bool running = !moments.mean.empty(), counts_ends = call.Attribute<bool>("counts_ends");
  Require(call.Input(3).NumElements() == steps * size * acted &&
              call.Input(5).NumElements() == size * observed &&
              int64_t(moments.mean.size()) == running * observed &&
              moments.variance.size() == moments.mean.size(),
          "the noise, the first inputs or the moments do not fit the task");
  Normaliser normaliser{std::vector(observed, 0.0), std::vector(observed, 1.0),
                        running ? Number(call, "clip") : INFINITY};
  const DensePolicy policy = ReadPolicy(call, batch);
  std::vector<Controller> controllers;
  for (int slot = 0; slot < size; ++slot) controllers.emplace_back(FOR_THIS_CPU(kernels), policy);

  float* inputs = call.Output<float>(0, {steps + 1, size, observed});
  float* actions = call.Output<float>(1, {steps, size, acted});
  float* rewards = call.Output<float>(2, {steps, size});
  bool* terminated = call.Output<bool>(3, {steps, size});
  bool* truncated = call.Output<bool>(4, {steps, size});
  float* reached = call.Output<float>(5, {steps, size, observed});
  std::copy_n(call.Values<float>(5), size * observed, inputs);
  std::vector<const float*> seen, ends;
  for (int slot = 0; slot < size; ++slot) seen.push_back(batch->Started(slot).observation().data());

  for (int64_t first = 0; first < steps * size; first += size) {
    ForEach(size, batch->threads, [&](int64_t slot) {
      const int64_t row = first + slot;
      Simulation& task = batch->slots[slot];
      const float* noise = call.Values<float>(3) + row * acted;
      rewards[row] =
          task.Step(controllers[slot].Act(inputs + row * observed, noise, actions + row * acted));
      terminated[row] = task.terminated();
      truncated[row] = task.truncated();
      std::copy_n(seen[slot], observed, reached + row * observed);
      if (terminated[row] || truncated[row]) task.Reset(call.Values<int64_t>(4)[row]);
    });
    if (running) {
      ends.clear();
      for (int64_t row = first; counts_ends && row < first + size; ++row) {
        if (terminated[row] || truncated[row]) ends.push_back(reached + row * observed);
      }
      moments.Merge(ends);
      moments.Merge(seen);
      normaliser.mean = moments.mean;
      moments.Deviations(normaliser.deviation);
    }
    for (int64_t row = first; row < first + size; ++row) {
      normaliser(seen[row - first], inputs + (row + size) * observed);
      normaliser(reached + row * observed, reached + row * observed);
    }
  }
  const int64_t kept = moments.mean.size();
  std::copy_n(moments.mean.data(), kept, call.Output<double>(6, {kept}));
  std::copy_n(moments.variance.data(), kept, call.Output<double>(7, {kept}));
  *call.Output<double>(8, {}) = moments.count;
}

RLREPRO_OP(PhysicsRollout)
    .Input("batch: resource")
    .WITH_POLICY.Input("seeds: int64")
    .Input("first_inputs: float")
    .Input("mean: double")
    .Input("variance: double")
    .Input("count: double")
    .Input("clip: double")
    .Attr("counts_ends: bool")
    .Output("inputs: float")
    .Output("actions: float")
    .Output("rewards: float")
    .Output("terminated: bool")
    .Output("truncated: bool")
    .Output("reached: float")
    .Output("new_mean: double")
    .Output("new_variance: double")
    .Output("new_count: double")
    .SetShapeFn(tf::shape_inference::UnknownShape);

}  // namespace

// One step, for callers in NumPy. It is no op, since calling one costs as much as the physics.
// A row of `out` is the reward, `terminated`, `truncated` and the observation. Returns any fault.
extern "C" const char* rlrepro_physics_step(Simulations* batch, const int32_t* slots, int64_t count,
                                            const float* actions, float* out) {
  static thread_local std::string fault;
  try {
    Require(batch, "it is closed");
    const std::lock_guard lock(batch->mutex);
    ForEachSlot(*batch, slots, count, [&](int64_t i) {
      Simulation& task = batch->Started(slots[i]);
      float* row = out + i * (3 + batch->observed());
      row[0] = task.Step(actions + i * batch->acted());
      row[1] = task.terminated();
      row[2] = task.truncated();
      std::copy_n(task.observation().data(), batch->observed(), row + 3);
    });
    return nullptr;
  } catch (const Failure& failure) {
    fault = failure.status.message();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  return fault.c_str();
}

}  // namespace rlrepro
