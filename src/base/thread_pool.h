#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>

#include "base/parallel.h"

namespace rl {

// The process's helper threads. The caller works too and never waits for a helper to wake, so a
// sleeping or descheduled helper costs no more than its share of the work.
class ThreadPool {
 public:
  using Body = FunctionRef<void(int64_t task, int worker)>;

  // A forked child has none of its parent's threads, and gets a new pool.
  static ThreadPool& instance();

  // Returns false, having run nothing, while the pool serves another caller, or for billions of tasks.
  bool try_run(int64_t tasks, int workers, Body body);

 private:
  // The tasks that are left of one worker's share. Others take them from the back, which leaves the owner's
  // in sequence.
  class alignas(system::kAlignment) Share {
   public:
    void assign(int64_t begin, int64_t end);
    // Negative once there are none.
    int64_t take(bool from_the_back);

   private:
    std::atomic<uint64_t> range_ = 0;  // the end in the high half, the beginning in the low one
  };

  void start_helpers(int count);
  [[noreturn]] void serve(int worker);
  uint64_t await_job(uint64_t seen, bool spin);
  void work(int worker);

  std::atomic<bool> busy_ = false;
  int helpers_ = 0;

  // Odd while a job is open. A helper announces itself in `inside_` before it reads the job.
  alignas(system::kAlignment) std::atomic<uint64_t> epoch_ = 0;
  const Body* body_ = nullptr;
  std::atomic<int> workers_ = 0;
  alignas(system::kAlignment) std::atomic<int> inside_ = 0;
  std::array<Share, Workers::kMaxThreads> shares_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<int> sleepers_ = 0;
  std::exception_ptr error_;
};

}  // namespace rl
