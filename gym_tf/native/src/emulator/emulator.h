// The emulator inside ale-py's own extension module, reached through the symbols that it exports.
//
// The wheel has no headers, and ALE's licence keeps its source out of this project. So the few
// calls that we need are looked up by name. They hold for the one pinned version of ale-py.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

namespace rlrepro {

constexpr int kRamBytes = 128;
constexpr int kScreenWidth = 160;
constexpr int kColours = 256;

// Call before making an emulator. Throws std::runtime_error if a symbol is missing.
void BindEmulator(const std::string& module_path);

class Emulator {
 public:
  explicit Emulator(const std::string& rom_path);
  ~Emulator();

  // Back to the state that follows loading the ROM and one reset, whatever was played since.
  void Rewind();
  // One frame. Returns its reward.
  int Act(int joystick);

  bool GameOver() const;
  int Lives() const;
  int Height() const;
  const std::uint8_t* Screen() const;  // palette indices [height, width]
  const std::uint8_t* Ram() const;
  std::string Serialise() const;
  // RGB for each index. Spoils the screen until the next frame.
  std::array<std::uint8_t, 3 * kColours> Palette();

 private:
  struct Objects;
  std::unique_ptr<Objects> objects_;
};

}  // namespace rlrepro
