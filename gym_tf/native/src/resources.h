// Objects that live between ops, for as long as some tensor holds their handle.
#pragma once

#include <mutex>

#include "console.h"
#include "op_support.h"
#include "tensorflow/core/framework/resource_base.h"
#include "tensorflow/core/framework/resource_handle.h"

namespace rlrepro {

struct Resource : tf::ResourceBase {
  std::string DebugString() const override { return "rlrepro"; }
  std::mutex mutex;
};

// Makes a new R, and its handle the op's first output.
template <typename R>
R& Create(const Call& call) {
  tf::ResourceHandle* handle = call.Output<tf::ResourceHandle>(0, {});
  R* resource = new R;
  *handle = tf::ResourceHandle::MakeRefCountingHandle(resource, call.context()->device()->name());
  return *resource;
}

// The resource behind an input, locked for the length of the op.
template <typename R>
class Held {
 public:
  Held(const Call& call, int input) {
    const auto found = call.Scalar<tf::ResourceHandle>(input).GetResource<R>();
    Check(found.status());
    resource_ = *found;
    lock_ = std::unique_lock(resource_->mutex);
  }
  R* operator->() const { return resource_; }

 private:
  R* resource_;
  std::unique_lock<std::mutex> lock_;
};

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
