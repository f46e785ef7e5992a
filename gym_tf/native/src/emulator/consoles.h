// The batch of consoles that the Atari ops share.
#pragma once

#include "common/resources.h"
#include "emulator/console.h"

namespace rlrepro {

struct Consoles : Resource {
  Console& Started(int slot) const {
    CheckSlot(slot);
    Require(slots[slot] != nullptr, "slot ", slot, " has never been reset");
    return *slots[slot];
  }

  void CheckSlot(int slot) const {
    Require(slot >= 0 && slot < int64_t(slots.size()), "there is no slot ", slot, " among ",
            slots.size());
  }

  std::string rom_path;
  int threads;
  int height;
  Rules rules;
  std::unique_ptr<Emulator> spare;              // opened to read the palette; a slot takes it over
  std::vector<std::unique_ptr<Console>> slots;  // a slot loads the ROM at its first reset
};

}  // namespace rlrepro
