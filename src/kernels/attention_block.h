// Attention for a few queries of one head: the unit of work that attend() hands to a thread.
#pragma once

#include <cstdint>

#include "kernels/attention.h"

namespace rl::kernels {

// What is added to a block's scores. Minus infinity hides a key.
struct ScoreBias {
  int64_t keys = 0;               // those after these are hidden from every query
  const float* values = nullptr;  // null for zeros
  int64_t key_stride = 1;
  bool per_query = false;  // if so, each key has a whole number of vectors; otherwise one value
};

struct AttentionBlock {
  int64_t first_query = 0;
  int64_t queries = 0;
  const float* query = nullptr;  // the block's first row
  const float* key = nullptr;
  const float* value = nullptr;
  float* output = nullptr;  // the block's first row
  ScoreBias bias;
  float* workspace = nullptr;  // aligned
};

// These depend on the instruction set.
struct AttentionKernel {
  int64_t lanes;
  int64_t max_queries;  // in a block; whole vectors
  int64_t keys_at_once;
  void (*run)(const Attention& attention, const AttentionBlock& block);

  // In floats. Rows are written four at a time.
  int64_t workspace_size(const Attention& attention) const {
    return max_queries * (attention.width + keys_at_once + attention.value_width + 3);
  }
};

AttentionKernel attention_kernel();

}  // namespace rl::kernels
