#include "base/parallel.h"

#include <algorithm>

#include "base/budget.h"
#include "base/thread_pool.h"

namespace rl {
namespace {

thread_local Workers* current = nullptr;

Workers& current_workers() {
  if (current) return *current;
  thread_local Workers alone(1);
  return alone;
}

void run_tasks(int64_t tasks, FunctionRef<void(int64_t, int)> body) {
  const int workers = static_cast<int>(std::min<int64_t>(tasks, worker_count()));
  if (workers > 1 && ThreadPool::instance().try_run(tasks, workers, body)) return;
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

}  // namespace

Workers::Scope::Scope(Workers& workers) : outer_(std::exchange(current, &workers)) {}
Workers::Scope::~Scope() { current = outer_; }

int worker_count() { return current ? current->threads() : 1; }

std::byte* scratch(size_t bytes) {
  Memory& memory = current_workers().scratch_;
  memory.reserve(bytes);
  return memory.data();
}

void parallel_for(int64_t tasks, FunctionRef<void(int64_t, int)> body) {
  Budget* const budget = Budget::current();
  if (!budget) return run_tasks(tasks, body);
  run_tasks(tasks, [&](int64_t task, int worker) {
    const Budget::Shared shared(budget);
    Budget::check();
    body(task, worker);
  });
}

void parallel_ranges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  constexpr int64_t kRangesPerWorker = 4;
  // A grain takes some microseconds, and a budget is checked between ranges.
  constexpr int64_t kGrainsBetweenChecks = 256;
  const int workers = worker_count();
  const int64_t grains = count / std::max<int64_t>(grain, 1);
  int64_t ranges = workers == 1 ? 1 : std::min(grains, kRangesPerWorker * workers);
  if (Budget::current()) ranges = std::max(ranges, grains / kGrainsBetweenChecks);
  if (ranges <= 1) {
    body(0, count);
    return;
  }
  const auto start = [&](int64_t range) { return count / ranges * range + std::min(range, count % ranges); };
  parallel_for(ranges, [&](int64_t range, int) { body(start(range), start(range + 1)); });
}

}  // namespace rl
