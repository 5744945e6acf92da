#include "kernels/strided_copy.h"
#include "ops/steps.h"

namespace rl::ops {

void Steps::copy(const Tensor& from, const Tensor& to) {
  if (to.numel() == 0) return;
  add([from, to, copy = kernels::StridedCopy(from, to)] {
    // The write comes first: it may move a storage that the two share.
    std::byte* target = to.mutable_data();
    copy.run(from.data(), target);
  });
}

}  // namespace rl::ops
