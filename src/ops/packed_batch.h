// Checks for the lengths and batch sizes that describe a packed batch of sequences.
#pragma once

#include <span>
#include <string_view>

#include "ops/args.h"

namespace rl::ops {

// Throws unless this is a vector of int64 with at least one element.
void check_counts_spec(std::string_view name, const TensorSpec& counts);

// The elements of such a vector, which must be contiguous. Throws if they rise or are not positive.
std::span<const int64_t> decreasing_counts(std::string_view name, const Tensor& counts);

// The same, and throws unless they add up to `rows`.
std::span<const int64_t> checked_batch_sizes(const Tensor& batch_sizes, int64_t rows);

}  // namespace rl::ops
