#include "base/strided_loop.h"

#include "base/error.h"

namespace rl {
namespace {

int64_t broadcast_stride(const Tensor& operand, const Tensor& first, int64_t axis) {
  const int64_t own_axis = axis - (first.rank() - operand.rank());
  if (own_axis < 0 || operand.size(own_axis) == 1) return 0;
  RL_ASSERT(operand.size(own_axis) == first.size(axis));
  return operand.stride(own_axis);
}

Sizes axes_innermost_first(const Tensor& tensor) {
  Sizes axes;
  for (int64_t axis = tensor.rank() - 1; axis >= 0; --axis) {
    if (tensor.size(axis) == 1) continue;
    size_t position = axes.size();
    while (position > 0 && tensor.stride(axes[position - 1]) > tensor.stride(axis)) --position;
    axes.insert_at(position, axis);
  }
  return axes;
}

}  // namespace

StridedLoop::StridedLoop(std::span<const Tensor> operands)
    : operands_(operands.size()), count_(operands[0].numel()) {
  RL_ASSERT(operands_ <= kMaxOperands);
  const Tensor& first = operands[0];
  for (const int64_t axis : axes_innermost_first(first)) {
    bool merges = !sizes_.empty();
    for (size_t i = 0; i < operands_ && merges; ++i) {
      merges = broadcast_stride(operands[i], first, axis) == stride(i, rank() - 1) * sizes_.back();
    }
    if (merges) {
      sizes_.back() *= first.size(axis);
      continue;
    }
    sizes_.push_back(first.size(axis));
    for (const Tensor& operand : operands) strides_.push_back(broadcast_stride(operand, first, axis));
  }
  if (sizes_.empty()) {
    sizes_.push_back(1);
    strides_.resize(operands_, 1);
  }
}

void StridedLoop::for_each_run(int64_t begin, int64_t end, Run run) const {
  if (begin >= end) return;
  int64_t index[kMaxRank];
  int64_t offsets[kMaxOperands] = {};
  const auto move = [&](size_t axis, int64_t steps) {
    index[axis] += steps;
    for (size_t i = 0; i < operands_; ++i) offsets[i] += steps * stride(i, axis);
  };
  std::fill_n(index, rank(), 0);
  int64_t rest = begin;
  for (size_t axis = 0; rest > 0; rest /= sizes_[axis++]) move(axis, rest % sizes_[axis]);
  while (true) {
    const int64_t length = std::min(sizes_[0] - index[0], end - begin);
    run(offsets, length);
    begin += length;
    if (begin == end) return;
    if (index[0]) move(0, -index[0]);
    size_t axis = 1;
    for (; index[axis] + 1 == sizes_[axis]; ++axis) move(axis, -index[axis]);
    move(axis, 1);
  }
}

}  // namespace rl
