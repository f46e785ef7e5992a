// Objects that live between ops, for as long as some tensor holds their handle.
#pragma once

#include <map>
#include <mutex>

#include "common/op_support.h"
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
  R& operator*() const { return *resource_; }

 private:
  R* resource_;
  std::unique_lock<std::mutex> lock_;
};

// A handle from eager code cannot be fed to a session, but a number can. A number keeps nothing
// alive.
template <typename R>
class Numbered {
 public:
  static int64_t Add(R& resource) {
    const std::lock_guard lock(mutex_);
    for (auto entry = known_.begin(); entry != known_.end();) {
      entry = entry->second.GetNewRef() ? std::next(entry) : known_.erase(entry);
    }
    known_.emplace(++last_, &resource);
    return last_;
  }

  // The resource whose number is an input, locked for the length of the op.
  Numbered(const Call& call, int input)
      : alive_(Find(call.Scalar<int64_t>(input))), lock_(alive_->mutex) {}
  R* operator->() const { return alive_.get(); }

 private:
  static tf::core::RefCountPtr<R> Find(int64_t number) {
    const std::lock_guard lock(mutex_);
    const auto entry = known_.find(number);
    auto resource = entry == known_.end() ? nullptr : entry->second.GetNewRef();
    Require(resource != nullptr, "the environments numbered ", number, " are closed");
    return resource;
  }

  const tf::core::RefCountPtr<R> alive_;
  const std::lock_guard<std::mutex> lock_;

  static inline std::mutex mutex_;
  static inline std::map<int64_t, tf::core::WeakPtr<R>> known_;
  static inline int64_t last_ = 0;
};

}  // namespace rlrepro
