#include "kernels/tile_loop.h"

#include "base/parallel.h"

namespace rl::kernels {

TileLoop::TileLoop(const StridedLoop& loop, size_t operands, Limits limits, size_t row_axis)
    : operands_(operands),
      length_(loop.size(0)),
      rows_(row_axis < loop.rank() ? loop.size(row_axis) : 1),
      tile_length_(std::clamp<int64_t>(length_, 1, limits.length)),
      tile_rows_(std::max<int64_t>(std::min(rows_, limits.elements / tile_length_), 1)),
      grain_(limits.grain / (tile_length_ * tile_rows_)) {
  for (const size_t axis : {size_t{0}, row_axis}) {
    for (size_t i = 0; i < operands; ++i) strides_.push_back(axis < loop.rank() ? loop.stride(i, axis) : 0);
  }
  add_axis(loop, 0, tile_length_);
  add_axis(loop, row_axis, tile_rows_);
  for (size_t axis = 1; axis < loop.rank(); ++axis) {
    if (axis != row_axis) add_axis(loop, axis, 1);
  }
}

void TileLoop::add_axis(const StridedLoop& loop, size_t axis, int64_t step) {
  const bool exists = axis < loop.rank();
  counts_.push_back(exists ? (loop.size(axis) + step - 1) / step : 1);
  tiles_ *= counts_.back();
  for (size_t i = 0; i < operands_; ++i) steps_.push_back(exists ? loop.stride(i, axis) * step : 0);
}

void TileLoop::run_many(Visit visit) const {
  parallel_ranges(tiles_, grain_, [&](int64_t begin, int64_t end) { run_range(begin, end, visit); });
}

void TileLoop::run_range(int64_t begin, int64_t end, Visit visit) const {
  int64_t index[kMaxRank];
  int64_t offsets[StridedLoop::kMaxOperands] = {};
  const int64_t* steps = steps_.data();
  const auto move = [&](size_t axis, int64_t tiles) {
    index[axis] += tiles;
    for (size_t i = 0; i < operands_; ++i) offsets[i] += tiles * steps[axis * operands_ + i];
  };
  std::fill_n(index, counts_.size(), 0);
  int64_t rest = begin;
  for (size_t axis = 0; rest > 0; rest /= counts_[axis++]) move(axis, rest % counts_[axis]);
  while (true) {
    visit({offsets, std::min(tile_rows_, rows_ - index[1] * tile_rows_),
           std::min(tile_length_, length_ - index[0] * tile_length_)});
    if (++begin == end) return;
    size_t axis = 0;
    for (; index[axis] + 1 == counts_[axis]; ++axis) {
      if (index[axis]) move(axis, -index[axis]);
    }
    move(axis, 1);
  }
}

}  // namespace rl::kernels
