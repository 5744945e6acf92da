#include "base/descent.h"

#include "base/budget.h"
#include "base/dict.h"
#include "base/limits.h"

namespace rl {
namespace {

// A container takes about as much time and memory as so many items.
constexpr size_t kItemsPerContainer = 16;
constexpr size_t kItemsBetweenChecks = size_t{1} << 14;

struct Walk {
  int depth;
  size_t items;
};

thread_local constinit Walk walk{};

}  // namespace

size_t Descent::weight_of(const Value& value) {
  if (value.is_string()) return value.string().size() / sizeof(Value);
  if (value.is_sequence()) return kItemsPerContainer + value.items().size();
  if (value.is_dict()) return kItemsPerContainer + 2 * value.dict().size();
  return value.is_object() ? kItemsPerContainer + value.object().slots.size() : 0;
}

void Descent::enter(size_t items) {
  Walk& state = walk;
  if (state.depth == limits::kValueDepth)
    fail("a value holds itself, or is nested more than {} levels deep", limits::kValueDepth);
  const size_t before = state.depth == 0 ? 0 : state.items;
  state.items = before + items + 1;
  if (state.items > limits::kValueItems)
    fail("a value is too large: with its shared parts written out, it has over {} items",
         limits::kValueItems);
  if (state.items / kItemsBetweenChecks != before / kItemsBetweenChecks) Budget::check();
  ++state.depth;
}

void Descent::leave() noexcept { --walk.depth; }

}  // namespace rl
