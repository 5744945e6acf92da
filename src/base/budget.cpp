#include "base/budget.h"

#include <algorithm>

#include "base/system_clock.h"

namespace rl {
namespace {

using Reason = Stopped::Reason;

constexpr std::chrono::milliseconds kPollInterval{100};
constexpr std::chrono::seconds kRespiteTime{1};
constexpr int64_t kRespiteBytes = int64_t{16} << 20;
// Beyond any machine, and small enough that a sum of a few cannot overflow.
constexpr size_t kMostCountedBytes = size_t{1} << 60;

int64_t countable(size_t bytes) { return static_cast<int64_t>(std::min(bytes, kMostCountedBytes)); }

}  // namespace

Budget::Budget(const Terms& terms)
    : terms_(terms), start_(terms.seconds ? Clock::now() : Clock::time_point()), outer_(thread_.innermost) {
  if (terms.seconds && !(*terms.seconds >= 0)) fail("a timeout must be zero or more, got {}", *terms.seconds);
  thread_.innermost = this;
}

// Those of Python's generators need not end in the order in which they began.
Budget::~Budget() {
  Budget** link = &thread_.innermost;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

Budget::Poll Budget::set_poll(Poll poll) {
  thread_.next_poll = {};
  return std::exchange(thread_.poll, poll);
}

void Budget::take_step() {
  Thread& thread = thread_;
  if (thread.innermost) {
    thread.innermost->check_time();
    thread.innermost->spend(1);
  }
  if (!thread.poll) return;
  const std::chrono::nanoseconds now = system::coarse_time();
  if (now < thread.next_poll) return;
  const bool is_first = thread.next_poll == std::chrono::nanoseconds();
  thread.next_poll = now + kPollInterval;
  if (!is_first) thread.poll();
}

void Budget::check_time() const {
  for (const Budget* budget = this; budget; budget = budget->outer_) {
    const Terms& terms = budget->terms_;
    const bool is_cancelled = terms.cancel && terms.cancel->load(std::memory_order_relaxed);
    const bool is_late =
        terms.seconds && Clock::now() - budget->start_ >= std::chrono::duration<double>(*terms.seconds);
    if ((!is_cancelled && !is_late) || Clock::now() < thread_.respite_end) continue;
    if (is_cancelled) throw Stopped(Reason::Cancelled, "cancelled");
    throw Stopped(Reason::Timeout, text("timed out after {:g} s", *terms.seconds));
  }
}

void Budget::spend(uint64_t steps) {
  for (Budget* budget = this; budget; budget = budget->outer_) {
    const std::optional<uint64_t>& most = budget->terms_.steps;
    if (most && (budget->spent_ += steps) > *most && Clock::now() >= thread_.respite_end)
      throw Stopped(Reason::Steps, text("the code that runs at load takes more than {} steps", *most));
  }
}

void Budget::check_room(size_t bytes) const {
  const int64_t slack = thread_.respite_end == Clock::time_point() ? 0 : kRespiteBytes;
  for (const Budget* budget = this; budget; budget = budget->outer_) {
    const std::optional<size_t>& most = budget->terms_.bytes;
    const int64_t held = budget->held_.load(std::memory_order_relaxed);
    if (!most || held + countable(bytes) <= countable(*most) + slack) continue;
    throw Stopped(Reason::Memory,
                  text("over the memory limit of {} bytes: {} are in use, and {} more are needed", *most,
                       std::max<int64_t>(held, 0), bytes));
  }
}

void Budget::add(size_t bytes) {
  check_room(bytes);
  spend(bytes / kBytesPerStep);
  for (Budget* budget = this; budget; budget = budget->outer_) budget->held_ += countable(bytes);
}

void Budget::subtract(size_t bytes) noexcept {
  for (Budget* budget = this; budget; budget = budget->outer_) budget->held_ -= countable(bytes);
}

Budget::Respite::Respite() : is_outermost_(thread_.respite_end == Clock::time_point()) {
  if (is_outermost_ && current()) thread_.respite_end = Clock::now() + kRespiteTime;
}

Budget::Respite::~Respite() {
  if (is_outermost_) thread_.respite_end = {};
}

}  // namespace rl
