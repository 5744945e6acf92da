#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/memory.h"

namespace rl {

// What kernels may use during a session's call: a number of threads and some scratch memory.
class Workers {
 public:
  static constexpr int kMaxThreads = 256;

  explicit Workers(int threads) : threads_(threads) {}
  int threads() const { return threads_; }

  // Makes `workers` the calling thread's until the scope ends. Without one, kernels use one thread.
  class Scope {
   public:
    explicit Scope(Workers& workers);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Workers* outer_;
  };

 private:
  friend std::byte* scratch(size_t bytes);

  int threads_;
  Memory scratch_;
};

// The most threads that the next parallel_for will use.
int worker_count();

// Aligned memory that lasts until the next call of scratch() and allocates only when it must grow.
// Call it before parallel_for, never inside, and give each worker its own part.
std::byte* scratch(size_t bytes);

// Runs body(task, worker) for each task, with worker < worker_count(). A worker starts on its own
// contiguous share, so neighbouring tasks meet the same cache, then helps the others. One task, or a
// call from inside a task, runs on the calling thread as worker 0. Exceptions reach the caller.
void parallel_for(int64_t tasks, FunctionRef<void(int64_t task, int worker)> body);

// Splits [0, count) into ranges of at least `grain`, a few for each worker.
void parallel_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace rl
