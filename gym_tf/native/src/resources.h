// Objects that live between ops, for as long as some tensor holds their handle.
#pragma once

#include <map>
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
  explicit Held(R* resource) : resource_(resource), lock_(resource->mutex) {}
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

// A handle from eager code cannot be fed to a session, but a number can. A number keeps nothing
// alive.
class ConsoleNumbers {
 public:
  static int64_t Add(Consoles& consoles) {
    const std::lock_guard lock(mutex_);
    for (auto entry = known_.begin(); entry != known_.end();) {
      entry = entry->second.GetNewRef() ? std::next(entry) : known_.erase(entry);
    }
    known_.emplace(++last_, &consoles);
    return last_;
  }

  static tf::core::RefCountPtr<Consoles> Find(int64_t number) {
    const std::lock_guard lock(mutex_);
    const auto entry = known_.find(number);
    auto consoles = entry == known_.end() ? nullptr : entry->second.GetNewRef();
    Require(consoles != nullptr, "the consoles numbered ", number, " are closed");
    return consoles;
  }

 private:
  static inline std::mutex mutex_;
  static inline std::map<int64_t, tf::core::WeakPtr<Consoles>> known_;
  static inline int64_t last_ = 0;
};

}  // namespace rlrepro
