#include "relight/limits.h"

#include "api/handles.h"
#include "base/budget.h"
#include "relight/detail/interrupt.h"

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
