#include "base/ref.h"

#include <bit>

#include "base/budget.h"
#include "base/dict.h"
#include "base/footprint.h"

namespace rl {
namespace {

// A program can nest values without end, and each level of destructors takes stack.
constexpr int kDeepestDestruction = 64;

struct Destruction {
  int depth;
  const Counted* postponed;  // each holds the next one's address in place of its count
};

thread_local constinit Destruction destruction{};

void destroy_counted(const Counted* object) {
  if (const auto* dict = Budget::current() ? dynamic_cast<const Dict*>(object) : nullptr)
    Budget::refund(dict->size() * kBookkeepingBytes);
  delete object;
}

}  // namespace

// Out of line, since every handle's destructor would otherwise carry a copy.
void Counted::release() const noexcept {
  if (count_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  Destruction& state = destruction;
  if (state.depth == kDeepestDestruction) {
    count_.store(reinterpret_cast<intptr_t>(std::exchange(state.postponed, this)), std::memory_order_relaxed);
    return;
  }
  ++state.depth;
  destroy_counted(this);
  while (state.depth == 1 && state.postponed) {
    const auto next = std::bit_cast<const Counted*>(static_cast<intptr_t>(state.postponed->count_));
    destroy_counted(std::exchange(state.postponed, next));
  }
  --state.depth;
}

}  // namespace rl
