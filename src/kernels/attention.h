// softmax(scale * Q K' + mask) V in float32, with no full matrix of scores.
#pragma once

#include <cstdint>

#include "base/tensor.h"

namespace rl::kernels {

// Where the matrices of one operand lie. The elements of a row are adjacent.
struct MatrixBatch {
  Sizes strides;  // one for each batch axis; zero broadcasts
  int64_t row_stride = 0;
  int64_t group = 1;  // how many neighbours on the last batch axis share a matrix
};

enum class MaskKind : uint8_t {
  None,
  Causal,    // query i sees the keys up to i
  Boolean,   // bytes; zero hides a key
  Additive,  // floats
};

struct Attention {
  Sizes batch;  // the heads are its last axis
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 0;  // of a query or a key
  int64_t value_width = 0;
  float scale = 1;
  MaskKind mask_kind = MaskKind::None;
  MatrixBatch query;
  MatrixBatch key;
  MatrixBatch value;
  MatrixBatch mask;  // queries by keys
  MatrixBatch output;
  float blind_result = 0;  // for a query whose keys are all hidden: zero or NaN
};

struct AttentionData {
  const float* query;
  const float* key;
  const float* value;
  const void* mask;
  float* output;
};

// Uses the workers and their scratch memory.
void attend(const Attention& attention, const AttentionData& data);

}  // namespace rl::kernels
