#include "runtime/arena.h"

#include <algorithm>
#include <vector>

#include "base/budget.h"
#include "base/memory.h"

namespace rl::runtime {
namespace {

size_t end_of(const Allocation& allocation) { return allocation.offset + aligned_size(allocation.bytes); }

size_t lowest_gap(size_t bytes, std::vector<const Allocation*>& neighbours) {
  std::ranges::sort(neighbours, {}, &Allocation::offset);
  size_t offset = 0;
  for (const Allocation* neighbour : neighbours) {
    if (offset + bytes <= neighbour->offset) break;
    offset = std::max(offset, end_of(*neighbour));
  }
  return offset;
}

}  // namespace

// Largest first, each at the lowest offset that is free for its whole life. Low offsets are then used
// again and again, which also keeps them in the cache.
size_t lay_out(std::span<Allocation> allocations) {
  std::vector<Allocation*> by_size;
  size_t steps = 0;
  for (Allocation& allocation : allocations) {
    by_size.push_back(&allocation);
    steps = std::max(steps, allocation.last_step + 1);
  }
  std::ranges::stable_sort(by_size, std::greater(), &Allocation::bytes);
  std::vector<std::vector<const Allocation*>> placed_at(steps);
  std::vector<const Allocation*> neighbours;
  size_t total = 0;
  for (Allocation* allocation : by_size) {
    Budget::check();
    neighbours.clear();
    for (size_t step = allocation->first_step; step <= allocation->last_step; ++step) {
      for (const Allocation* other : placed_at[step]) {
        if (step == allocation->first_step || step == other->first_step) neighbours.push_back(other);
      }
      placed_at[step].push_back(allocation);
    }
    allocation->offset = lowest_gap(allocation->bytes, neighbours);
    total = std::max(total, end_of(*allocation));
  }
  return total;
}

size_t peak_live_bytes(std::span<const Allocation> allocations) {
  std::vector<size_t> live;
  for (const Allocation& allocation : allocations) {
    live.resize(std::max(live.size(), allocation.last_step + 1));
    for (size_t step = allocation.first_step; step <= allocation.last_step; ++step)
      live[step] += allocation.bytes;
  }
  return live.empty() ? 0 : std::ranges::max(live);
}

}  // namespace rl::runtime
