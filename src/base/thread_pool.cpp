#include "base/thread_pool.h"

#include <chrono>
#include <thread>

namespace rl {
namespace {

// Long enough to bridge the gaps between a model's layers, short enough to idle between calls.
constexpr auto kSpinTime = std::chrono::microseconds(300);
constexpr int kSpinsBetweenChecks = 64;

std::atomic<ThreadPool*> pool = nullptr;

}  // namespace

void ThreadPool::Share::assign(int64_t begin, int64_t end) {
  range_.store(end << 32 | begin, std::memory_order_relaxed);
}

int64_t ThreadPool::Share::take(bool from_the_back) {
  uint64_t range = range_.load(std::memory_order_relaxed);
  while (true) {
    const auto begin = static_cast<uint32_t>(range);
    const auto end = static_cast<uint32_t>(range >> 32);
    if (begin == end) return -1;
    const uint64_t rest = from_the_back ? range - (uint64_t{1} << 32) : range + 1;
    if (range_.compare_exchange_weak(range, rest, std::memory_order_relaxed))
      return from_the_back ? end - 1 : begin;
  }
}

ThreadPool& ThreadPool::instance() {
  // Pools are never destroyed: their threads run until the process ends.
  [[maybe_unused]] static const bool started = [] {
    pool = new ThreadPool;
    system::after_fork([] { pool = new ThreadPool; });
    return true;
  }();
  return *pool.load(std::memory_order_acquire);
}

bool ThreadPool::try_run(int64_t tasks, int workers, Body body) {
  if (tasks > INT32_MAX || busy_.exchange(true, std::memory_order_acquire)) return false;
  start_helpers(workers - 1);
  for (int worker = 0; worker < workers; ++worker) {
    shares_[worker].assign(tasks * worker / workers, tasks * (worker + 1) / workers);
  }
  body_ = &body;
  workers_.store(workers, std::memory_order_relaxed);
  ++epoch_;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  work(0);
  ++epoch_;
  for (int spins = 1; inside_ > 0; ++spins) {
    system::pause();
    if (spins % (kSpinsBetweenChecks * kSpinsBetweenChecks) == 0) std::this_thread::yield();
  }
  const std::exception_ptr error = std::exchange(error_, nullptr);
  busy_.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
  return true;
}

void ThreadPool::start_helpers(int count) {
  try {
    for (; helpers_ < count; ++helpers_) std::thread(&ThreadPool::serve, this, helpers_ + 1).detach();
  } catch (const std::system_error&) {
    return;  // the workers that exist take the missing ones' shares
  }
}

void ThreadPool::serve(int worker) {
  bool wanted = true;
  for (uint64_t job = 0;;) {
    job = await_job(job, wanted);
    wanted = worker < workers_.load(std::memory_order_relaxed);
    if (!wanted) continue;
    ++inside_;
    if (epoch_ == job) work(worker);
    --inside_;
  }
}

// Returns the latest job after `seen`, which may have closed already.
uint64_t ThreadPool::await_job(uint64_t seen, bool spin) {
  uint64_t job = 0;
  const auto arrived = [&] {
    const uint64_t epoch = epoch_;
    job = epoch == 0 ? 0 : (epoch - 1) | 1;
    return job != seen;
  };
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (spin) {
    for (int i = 0; i < kSpinsBetweenChecks; ++i) {
      if (arrived()) return job;
      system::pause();
    }
    spin = std::chrono::steady_clock::now() < deadline;
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, arrived);
  --sleepers_;
  return job;
}

void ThreadPool::work(int worker) {
  const int workers = workers_.load(std::memory_order_relaxed);
  try {
    for (int turn = 0; turn < workers; ++turn) {
      Share& share = shares_[(worker + turn) % workers];
      for (int64_t task = share.take(turn > 0); task >= 0; task = share.take(turn > 0))
        (*body_)(task, worker);
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
  }
}

}  // namespace rl
