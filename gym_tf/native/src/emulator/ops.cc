// A batch of Atari consoles, any subset of which an op resets, steps or reads.
#include "common/host.h"
#include "emulator/consoles.h"

namespace rlrepro {
namespace {

// Each output is [slots, ...].
auto PerSlot(std::vector<std::vector<int64_t>> tails) {
  return [tails](InferenceContext* c) {
    ShapeHandle slots;
    TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 1, &slots));
    for (std::size_t i = 0; i < tails.size(); ++i) {
      std::vector<DimensionHandle> shape{c->Dim(slots, 0)};
      for (const int64_t size : tails[i]) shape.push_back(c->MakeDim(size));
      c->set_output(i, c->MakeShape(shape));
    }
    return absl::OkStatus();
  };
}

// The consoles of input 0, and the slots that input 1 picks.
struct Subset {
  explicit Subset(const Call& call)
      : consoles(call, 0), slots(call.Values<int32_t>(1)), size(call.Input(1).NumElements()) {
    Require(call.Input(1).dims() == 1, "slots must be a vector");
    for (int64_t i = 0; i < size; ++i) consoles->CheckSlot(slots[i]);
  }

  // Input 2 of an op that changes its slots: a value in [low, high] for each.
  template <typename T>
  const T* Arguments(const Call& call, const char* name, T low, T high) const {
    Require(call.Input(2).shape() == call.Input(1).shape(), "give one ", name, " for each slot");
    const T* values = call.Values<T>(2);
    std::vector<bool> seen(consoles->slots.size());
    for (int64_t i = 0; i < size; ++i) {
      Require(!seen[slots[i]], "slot ", slots[i], " is given twice");
      seen[slots[i]] = true;
      Require(low <= values[i] && values[i] <= high, name, " ", values[i], " is outside ", low,
              " to ", high);
    }
    return values;
  }

  Console& operator[](int64_t i) const { return consoles->Started(slots[i]); }

  void InParallel(const std::function<void(int64_t)>& work) const {
    ForEach(size, consoles->threads, work);
  }

  const Held<Consoles> consoles;
  const int32_t* const slots;
  const int64_t size;
};

void AtariBind(const Call& call) { BindEmulator(call.Scalar<tf::tstring>(0)); }

RLREPRO_OP(AtariBind)
    .Input("module_path: string")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::NoOutputs);

void AtariOpen(const Call& call) {
  Consoles& consoles = Create<Consoles>(call);
  consoles.rom_path = call.Scalar<tf::tstring>(0);
  consoles.threads = Threads(call);
  consoles.spare = std::make_unique<Emulator>(consoles.rom_path);
  const auto palette = consoles.spare->Palette();
  std::copy(palette.begin(), palette.end(), call.Output<uint8_t>(1, {kColours, 3}));
  *call.Output<int32_t>(2, {}) = consoles.height = consoles.spare->Height();
  *call.Output<int64_t>(3, {}) = Numbered<Consoles>::Add(consoles);
}

RLREPRO_OP(AtariOpen)
    .Input("rom_path: string")
    .Attr("threads: int >= 0")
    .Output("consoles: resource")
    .Output("palette: uint8")
    .Output("height: int32")
    .Output("number: int64")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::UnknownShape);

Taps ReadTaps(const Call& call, int input, int cells) {
  const int32_t* first = call.Values<int32_t>(input);
  const double* weights = call.Values<double>(input + 1);
  const int count = call.Input(input + 1).NumElements() / kSide;
  const auto fits = [&](int cell) { return cell >= 0 && cell <= cells - count; };
  Require(call.Input(input).NumElements() == kSide && std::all_of(first, first + kSide, fits),
          "the taps do not fit the screen");
  return {count, {first, first + kSide}, {weights, weights + count * kSide}};
}

void AtariConfigure(const Call& call) {
  const Held<Consoles> consoles(call, 0);
  Require(consoles->slots.empty(), "these consoles are configured already");
  Require(call.Input(1).NumElements() == kColours * kColours, "grey must be [256, 256]");
  const std::string rounding = call.Attribute<std::string>("rounding");
  consoles->rules = {
      call.Attribute<std::vector<int>>("joystick"),
      call.Attribute<int64_t>("step_limit"),
      call.Attribute<int>("least_frames"),
      call.Attribute<int>("most_frames"),
      call.Scalar<double>(6),
      call.Attribute<bool>("fire_at_start"),
      call.Attribute<bool>("restart_after_lost_life"),
      call.Attribute<bool>("preprocess"),
      {{call.Values<float>(1), call.Values<float>(1) + kColours * kColours},
       ReadTaps(call, 2, kScreenWidth),
       ReadTaps(call, 4, consoles->height),
       call.Attribute<bool>("double_sums"),
       rounding == "none" ? Rounding::kNone
                          : (rounding == "down" ? Rounding::kDown : Rounding::kNearest),
       call.Attribute<bool>("repeats_first_image")}};
  consoles->slots.resize(call.Attribute<int>("size"));
}

RLREPRO_OP(AtariConfigure)
    .Input("consoles: resource")
    .Input("grey: float")
    .Input("first_columns: int32")
    .Input("column_weights: double")
    .Input("first_rows: int32")
    .Input("row_weights: double")
    .Input("repeat_action_probability: double")
    .Attr("size: int >= 1")
    .Attr("joystick: list(int)")
    .Attr("step_limit: int >= 1")
    .Attr("least_frames: int >= 1")
    .Attr("most_frames: int >= 1")
    .Attr("fire_at_start: bool")
    .Attr("restart_after_lost_life: bool")
    .Attr("preprocess: bool")
    .Attr("double_sums: bool")
    .Attr("rounding: {'none', 'down', 'nearest'}")
    .Attr("repeats_first_image: bool")
    .SetShapeFn(tf::shape_inference::NoOutputs);

void AtariReset(const Call& call) {
  const Subset subset(call);
  const auto& consoles = subset.consoles;
  const int64_t* seeds = subset.Arguments<int64_t>(call, "seed", 0, INT64_MAX);
  subset.InParallel([&](int64_t i) {
    std::unique_ptr<Console>& console = consoles->slots[subset.slots[i]];
    if (!console) {
      auto emulator = i == 0 && consoles->spare ? std::move(consoles->spare)
                                                : std::make_unique<Emulator>(consoles->rom_path);
      console = std::make_unique<Console>(std::move(emulator), consoles->rules);
    }
    console->Reset(seeds[i]);
  });
}

RLREPRO_OP(AtariReset)
    .Input("consoles: resource")
    .Input("slots: int32")
    .Input("seeds: int64")
    .SetShapeFn(PerSlot({}));

void AtariStep(const Call& call) {
  const Subset subset(call);
  const int32_t* actions =
      subset.Arguments<int32_t>(call, "action", 0, subset.consoles->rules.joystick.size() - 1);
  float* rewards = call.Output<float>(0, {subset.size});
  bool* terminated = call.Output<bool>(1, {subset.size});
  bool* truncated = call.Output<bool>(2, {subset.size});
  subset.InParallel([&](int64_t i) {
    rewards[i] = subset[i].Step(actions[i]);
    terminated[i] = subset[i].Terminated();
    truncated[i] = subset[i].Truncated();
  });
}

RLREPRO_OP(AtariStep)
    .Input("consoles: resource")
    .Input("slots: int32")
    .Input("actions: int32")
    .Output("reward: float")
    .Output("terminated: bool")
    .Output("truncated: bool")
    .SetShapeFn(PerSlot({{}, {}, {}}));

void AtariObservation(const Call& call) {
  const Subset subset(call);
  Require(subset.consoles->rules.preprocess, "these consoles give raw screens only");
  float* out = call.Output<float>(0, {subset.size, kSide, kSide, kStack});
  for (int64_t i = 0; i < subset.size; ++i) {
    out = std::copy_n(subset[i].frames().stack().data(), kObservationSize, out);
  }
}

RLREPRO_OP(AtariObservation)
    .Input("consoles: resource")
    .Input("slots: int32")
    .Output("observation: float")
    .SetShapeFn(PerSlot({{kSide, kSide, kStack}}));

void AtariScreens(const Call& call) {
  const Subset subset(call);
  uint8_t* out = call.Output<uint8_t>(0, {subset.size, 2, subset.consoles->height, kScreenWidth});
  for (int64_t i = 0; i < subset.size; ++i) {
    const auto& screens = subset[i].frames().screens();
    out = std::copy(screens.begin(), screens.end(), out);
  }
}

RLREPRO_OP(AtariScreens)
    .Input("consoles: resource")
    .Input("slots: int32")
    .Output("screens: uint8")
    .SetShapeFn(PerSlot({{2, InferenceContext::kUnknownDim, kScreenWidth}}));

void AtariStatus(const Call& call) {
  const Subset subset(call);
  uint8_t* ram = call.Output<uint8_t>(0, {subset.size, kRamBytes});
  int32_t* lives = call.Output<int32_t>(1, {subset.size});
  bool* life_lost = call.Output<bool>(2, {subset.size});
  for (int64_t i = 0; i < subset.size; ++i) {
    std::copy_n(subset[i].emulator().Ram(), kRamBytes, ram + i * kRamBytes);
    lives[i] = subset[i].emulator().Lives();
    life_lost[i] = subset[i].life_lost();
  }
}

RLREPRO_OP(AtariStatus)
    .Input("consoles: resource")
    .Input("slots: int32")
    .Output("ram: uint8")
    .Output("lives: int32")
    .Output("life_lost: bool")
    .SetShapeFn(PerSlot({{kRamBytes}, {}, {}}));

// A slot that was never reset has the seed -1 and no actions.
void AtariHistory(const Call& call) {
  const Held<Consoles> consoles(call, 0);
  const int slot = call.Scalar<int32_t>(1);
  consoles->CheckSlot(slot);
  const Console* console = consoles->slots[slot].get();
  const auto actions = console ? console->actions() : std::vector<uint8_t>();
  *call.Output<int64_t>(0, {}) = console ? console->seed() : -1;
  std::copy(actions.begin(), actions.end(), call.Output<uint8_t>(1, {int64_t(actions.size())}));
}

RLREPRO_OP(AtariHistory)
    .Input("consoles: resource")
    .Input("slot: int32")
    .Output("seed: int64")
    .Output("actions: uint8")
    .SetShapeFn(tf::shape_inference::UnknownShape);

void AtariSnapshot(const Call& call) {
  const Held<Consoles> consoles(call, 0);
  const Console& console = consoles->Started(call.Scalar<int32_t>(1));
  *call.Output<tf::tstring>(0, {}) = console.emulator().Serialise();
  const Frames& frames = console.frames();
  tf::tstring& pictures = *call.Output<tf::tstring>(1, {});
  pictures.append(reinterpret_cast<const char*>(frames.stack().data()),
                  kObservationSize * sizeof(float));
  pictures.append(reinterpret_cast<const char*>(frames.screens().data()), frames.screens().size());
  if (consoles->rules.IsRandom()) {
    pictures.append(reinterpret_cast<const char*>(&console.chance()), sizeof console.chance());
  }
}

RLREPRO_OP(AtariSnapshot)
    .Input("consoles: resource")
    .Input("slot: int32")
    .Output("machine: string")
    .Output("pictures: string")
    .SetShapeFn(tf::shape_inference::UnknownShape);

}  // namespace
}  // namespace rlrepro
