#include "common/threads.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace rlrepro {
namespace {

// The layers of an update follow one another within this time, and emulators want the cores after.
constexpr std::chrono::microseconds kSpin{150};

// Yielding would give the core away for a whole time slice, wherever another process wants it.
inline void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

// Where threads wait for a condition on atomics: first awake, and then asleep.
class Signal {
 public:
  template <typename Condition>
  void Await(Condition holds) {
    const auto bedtime = std::chrono::steady_clock::now() + kSpin;
    while (!holds()) {
      if (std::chrono::steady_clock::now() < bedtime) {
        Relax();
        continue;
      }
      std::unique_lock lock(mutex_);
      ++sleepers_;
      changed_.wait(lock, holds);
      --sleepers_;
      return;
    }
  }

  void Notify() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
};

// Helpers for one caller at a time. The caller never waits for a helper that has claimed no task,
// so a helper that is slow to wake costs nothing.
class Team {
 public:
  void Run(std::int64_t count, int helpers, const std::function<void(std::int64_t)>& work) {
    for (; hired_ < helpers; ++hired_) std::thread(&Team::Help, this, hired_).detach();
    work_ = &work;
    count_ = count;
    std::fegetenv(&mode_);
    wanted_ = helpers;
    unfinished_ = count;
    unclaimed_ = count;
    posted_.Notify();
    Drain(false);
    finished_.Await([this] { return unfinished_ == 0; });
  }

  std::exception_ptr TakeError() { return std::exchange(error_, nullptr); }

 private:
  [[noreturn]] void Help(int rank) {
    for (;;) {
      posted_.Await([&] { return unclaimed_ > 0 && rank < wanted_; });
      Drain(true);
    }
  }

  // A claimed task keeps its job alive, so the job's fields are read only after the claim.
  void Drain(bool helper) {
    for (std::int64_t left; unclaimed_ > 0 && (left = unclaimed_--) > 0;) {
      if (helper) std::fesetenv(&mode_);
      try {
        (*work_)(count_ - left);
      } catch (...) {
        const std::lock_guard lock(error_mutex_);
        error_ = std::current_exception();
      }
      if (--unfinished_ == 0) finished_.Notify();
    }
  }

  int hired_ = 0;
  const std::function<void(std::int64_t)>* work_ = nullptr;
  std::int64_t count_ = 0;
  std::fenv_t mode_;
  std::mutex error_mutex_;
  std::exception_ptr error_;
  std::atomic<int> wanted_{0};
  alignas(64) std::atomic<std::int64_t> unclaimed_{0};
  alignas(64) std::atomic<std::int64_t> unfinished_{0};
  Signal posted_, finished_;
};

// There are as many teams as there have been callers at once. They last as long as the process.
class IdleTeams {
 public:
  Team* Take() {
    const std::lock_guard lock(mutex_);
    if (teams_.empty()) return new Team;
    Team* team = teams_.back();
    teams_.pop_back();
    return team;
  }

  void Return(Team* team) {
    const std::lock_guard lock(mutex_);
    teams_.push_back(team);
  }

 private:
  std::mutex mutex_;
  std::vector<Team*> teams_;
};

}  // namespace

void ForEach(std::int64_t count, int threads, const std::function<void(std::int64_t)>& work) {
  if (std::min<std::int64_t>(count, threads) <= 1) {
    for (std::int64_t task = 0; task < count; ++task) work(task);
    return;
  }
  static auto* idle = new IdleTeams;
  Team* team = idle->Take();
  team->Run(count, std::min<std::int64_t>(count, threads) - 1, work);
  const std::exception_ptr error = team->TakeError();
  idle->Return(team);
  if (error) std::rethrow_exception(error);
}

}  // namespace rlrepro
