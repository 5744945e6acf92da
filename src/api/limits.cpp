#include "relight/limits.h"

#include "api/handles.h"
#include "base/budget.h"
#include "relight/detail/interrupt.h"

namespace rl::api {

std::unique_lock<std::recursive_timed_mutex> take_turn(Model& model) {
  std::unique_lock lock(model.mutex, std::try_to_lock);
  if (!lock && !Budget::is_watched()) lock.lock();
  while (!lock && !lock.try_lock_for(std::chrono::milliseconds(5))) Budget::step();
  return lock;
}

}  // namespace rl::api

namespace relight {

LimitScope::LimitScope(const Limits& limits) {
  static_assert(sizeof(rl::Budget) <= sizeof contents_);
  rl::Budget::Terms terms{.bytes = limits.memory, .cancel = limits.cancel};
  if (limits.timeout) terms.seconds = limits.timeout->count();
  rl::api::guarded([&] { new (contents_) rl::Budget(terms); });
}

LimitScope::~LimitScope() { std::launder(reinterpret_cast<rl::Budget*>(contents_))->~Budget(); }

Stopped::~Stopped() = default;

detail::InterruptScope::InterruptScope(void (*poll)()) : outer_(rl::Budget::set_poll(poll)) {}
detail::InterruptScope::~InterruptScope() { rl::Budget::set_poll(outer_); }

}  // namespace relight
