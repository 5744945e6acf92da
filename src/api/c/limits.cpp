#include <fmt/core.h>

#include "api/c/boundary.h"
#include "api/c/per_thread.h"

namespace rl::api::c {

struct CallLimits {
  relight::Limits limits;
  std::shared_ptr<std::atomic<bool>> cancelled = std::make_shared<std::atomic<bool>>(false);
};

ThreadLimits::ThreadLimits() {
  const CallLimits* used = PerThread<CallLimits>::get();
  if (!used) return;
  cancelled_ = used->cancelled;
  relight::Limits limits = used->limits;
  limits.cancel = cancelled_.get();
  scope_.emplace(limits);
}

}  // namespace rl::api::c

namespace c = rl::api::c;

struct relight_limits {
  c::CallLimits contents;
};

void relight_limits_free(relight_limits* limits) { delete limits; }

relight_status relight_limits_create(relight_limits** result) {
  return c::produce(__func__, result, [] { return c::CallLimits(); });
}

relight_status relight_limits_set_timeout(relight_limits* limits, double seconds) {
  return c::attempt(__func__, [&] {
    if (!(seconds >= 0)) throw c::Misuse(fmt::format("'seconds' must be at least 0, got {}", seconds));
    c::contents_of(limits, "limits").limits.timeout = std::chrono::duration<double>(seconds);
  });
}

relight_status relight_limits_set_memory(relight_limits* limits, int64_t bytes) {
  return c::attempt(__func__, [&] {
    if (bytes < 0) throw c::Misuse(fmt::format("'bytes' must be at least 0, got {}", bytes));
    c::contents_of(limits, "limits").limits.memory = bytes;
  });
}

relight_status relight_limits_set_cancelled(relight_limits* limits, int32_t flag) {
  if (!limits) return c::attempt(__func__, [] { c::refuse_null("limits"); });
  // A signal handler may do this much, but not what attempt() does.
  *limits->contents.cancelled = flag != 0;
  return RELIGHT_OK;
}

relight_status relight_limits_use(relight_limits* limits) {
  return c::attempt(__func__, [&] {
    c::PerThread<c::CallLimits>::set(limits ? std::make_unique<c::CallLimits>(limits->contents) : nullptr);
  });
}
