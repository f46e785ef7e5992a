#include "emulator/emulator.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace rlrepro {
namespace {

// Room for ALE's interface object, which is five words long and which we never look into.
struct Interface {
  void* words[32];
};

// The memory layouts of what ALE hands back.
struct SavedState {
  int paddles_and_frame_counts[6];
  std::string machine;
  unsigned mode_and_difficulty[2];
};

struct Picture {
  int height;
  int width;
  std::vector<std::uint8_t> pixels;
};

// In the Itanium C++ ABI, a method is a function whose first argument is its object.
struct Calls {
  void (*construct)(Interface*);
  void (*destroy)(Interface*);
  void (*set_int)(Interface*, const std::string&, int);
  void (*set_float)(Interface*, const std::string&, float);
  void (*load_rom)(Interface*, std::filesystem::path);
  void (*reset)(Interface*);
  int (*act)(Interface*, int, float);
  bool (*game_over)(Interface*, bool);
  int (*lives)(Interface*);
  Picture& (*screen)(Interface*);
  void (*screen_rgb)(Interface*, std::vector<std::uint8_t>&);
  const std::uint8_t* (*ram)(Interface*);
  SavedState (*save)(Interface*, bool);
  void (*restore)(Interface*, const SavedState&);
  std::string (*serialise)(SavedState*);
} ale;

void Bind(const std::string& module_path) {
  void* module = dlopen(module_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!module) throw std::runtime_error(dlerror());
  const auto find = [&](auto& call, const std::string& symbol) {
    void* address = dlsym(module, symbol.c_str());
    if (!address) throw std::runtime_error("ale-py does not export " + symbol);
    call = reinterpret_cast<std::remove_reference_t<decltype(call)>>(address);
  };
  const std::string method = "_ZN3ale12ALEInterface", constant = "_ZNK3ale12ALEInterface";
  const std::string text = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
  find(ale.construct, method + "C1Ev");
  find(ale.destroy, method + "D1Ev");
  find(ale.set_int, method + "6setIntE" + text + "i");
  find(ale.set_float, method + "8setFloatE" + text + "f");
  find(ale.load_rom, method + "7loadROMENSt10filesystem7__cxx114pathE");
  find(ale.reset, method + "10reset_gameEv");
  find(ale.act, method + "3actENS_6ActionEf");
  find(ale.game_over, constant + "9game_overEb");
  find(ale.lives, method + "5livesEv");
  find(ale.screen, constant + "9getScreenEv");
  find(ale.screen_rgb, constant + "12getScreenRGBERSt6vectorIhSaIhEE");
  find(ale.ram, constant + "6getRAMEv");
  find(ale.save, method + "10cloneStateEb");
  find(ale.restore, method + "12restoreStateERKNS_8ALEStateE");
  find(ale.serialise, "_ZN3ale8ALEState9serializeB5cxx11Ev");
}

}  // namespace

void BindEmulator(const std::string& module_path) {
#if !defined(__GLIBCXX__) || !_GLIBCXX_USE_CXX11_ABI
  throw std::runtime_error("ale-py's strings are those of GNU's C++ library, and ours are not");
#endif
  static std::mutex mutex;
  static std::string bound;
  const std::lock_guard lock(mutex);
  if (bound == module_path) return;
  Bind(module_path);
  bound = module_path;
}

struct Emulator::Objects {
  Objects() { ale.construct(&interface); }
  ~Objects() { ale.destroy(&interface); }

  Interface interface;
  SavedState loaded;
};

Emulator::Emulator(const std::string& rom_path) {
  if (!ale.serialise) throw std::runtime_error("the emulator has not been bound");
  // ALE would end the process.
  if (!std::filesystem::is_regular_file(rom_path)) {
    throw std::runtime_error("no ROM at " + rom_path);
  }
  objects_ = std::make_unique<Objects>();
  Interface* interface = &objects_->interface;
  ale.set_float(interface, "repeat_action_probability", 0);
  ale.set_int(interface, "random_seed", 0);
  ale.load_rom(interface, rom_path);
  objects_->loaded = ale.save(interface, false);
  const Picture& picture = ale.screen(interface);
  if (picture.width != kScreenWidth ||
      picture.pixels.size() != std::size_t{1} * picture.height * picture.width) {
    throw std::runtime_error("ale-py's screen is not laid out as expected");
  }
}

Emulator::~Emulator() = default;

void Emulator::Rewind() {
  // See PlainAtari._rewind for why a restore alone will not do.
  ale.restore(&objects_->interface, objects_->loaded);
  ale.reset(&objects_->interface);
}

int Emulator::Act(int joystick) { return ale.act(&objects_->interface, joystick, 1); }
bool Emulator::GameOver() const { return ale.game_over(&objects_->interface, false); }
int Emulator::Lives() const { return ale.lives(&objects_->interface); }
int Emulator::Height() const { return ale.screen(&objects_->interface).height; }
const std::uint8_t* Emulator::Ram() const { return ale.ram(&objects_->interface); }

const std::uint8_t* Emulator::Screen() const {
  return ale.screen(&objects_->interface).pixels.data();
}

std::string Emulator::Serialise() const {
  SavedState state = ale.save(&objects_->interface, false);
  return ale.serialise(&state);
}

std::array<std::uint8_t, 3 * kColours> Emulator::Palette() {
  // ALE shows its palette only by colouring the screen, so we draw every index on it.
  std::vector<std::uint8_t>& pixels = ale.screen(&objects_->interface).pixels;
  std::iota(pixels.begin(), pixels.begin() + kColours, 0);
  std::vector<std::uint8_t> coloured(3 * pixels.size());
  ale.screen_rgb(&objects_->interface, coloured);
  std::array<std::uint8_t, 3 * kColours> palette;
  std::copy_n(coloured.begin(), palette.size(), palette.begin());
  return palette;
}

}  // namespace rlrepro
