#include "ops/packed_batch.h"

namespace rl::ops {

void check_counts_spec(std::string_view name, const TensorSpec& counts) {
  if (counts.dtype != DType::Int64 || counts.rank() != 1 || counts.size(0) == 0) {
    fail("{} must be a vector of int64 that is not empty, but is {} {}", name, counts.dtype, counts.sizes);
  }
}

std::span<const int64_t> decreasing_counts(std::string_view name, const Tensor& counts) {
  const std::span items(counts.data<int64_t>(), counts.numel());
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i] <= 0) fail("{} must be positive, but one is {}", name, items[i]);
    if (i > 0 && items[i] > items[i - 1]) {
      fail("{} must be sorted in decreasing order, but {} follows {}", name, items[i], items[i - 1]);
    }
  }
  return items;
}

std::span<const int64_t> checked_batch_sizes(const Tensor& batch_sizes, int64_t rows) {
  const std::span<const int64_t> counts = decreasing_counts("batch_sizes", batch_sizes);
  int64_t left = rows;
  for (const int64_t count : counts) {
    if (count > left) fail("batch_sizes add up to more than the data's {} rows", rows);
    left -= count;
  }
  if (left != 0) fail("batch_sizes add up to {}, but the data has {} rows", rows - left, rows);
  return counts;
}

}  // namespace rl::ops
