#include "base/ref.h"

namespace rl {

// Out of line, since every handle's destructor would otherwise carry a copy.
void Counted::release() const noexcept {
  if (count_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
}

}  // namespace rl
