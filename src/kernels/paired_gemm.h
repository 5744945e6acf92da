// Float products with a third fewer multiplications, for processors that add and multiply on separate units.
//
// By Winograd's identity for inner products, a1 b1 + a2 b2 = (a1 + b2) (a2 + b1) - a1 a2 - b1 b2. The last
// two terms belong to a row and to a column, so they are summed once. Two of every three terms are paired in
// this way, which keeps adders and multipliers equally busy.
//
// The rounding error is that of a plain sum as long as a and b are of one size. So each row of the left
// operand is scaled by a power of two, and weights are paired only if they are dense and even.
#pragma once

#include <optional>
#include <vector>

#include "kernels/gemm_panel.h"

namespace rl::kernels {

struct Pairing {
  float column_squares = 0;         // the sum of squares of an average column
  std::vector<float> column_terms;  // the sums of b1 b2, padded to whole vectors
};

struct PairedKernel {
  PanelKernel<float> panel;
  // Declines weights for which pairing would lose accuracy.
  std::optional<Pairing> (*pair)(const float* packed, int64_t depth, int64_t columns);
  // Copies and scales the left operand into `memory`. Declines if a row is not finite, or its squares are out
  // of range.
  bool (*balance)(const Product<float>& product, const Pairing& pairing, float* memory);
};

// Null unless the instruction set has the registers for it.
const PairedKernel* paired_kernel();

// Whether this machine is faster with pairs for a product of these sizes.
bool pairing_pays(int64_t rows, int64_t columns, int64_t depth);

size_t paired_bytes(int64_t rows, int64_t depth);

// multiply() for weights that have been paired. `memory` has paired_bytes(), from scratch(). Does not
// accumulate.
void multiply_paired(const Product<float>& product, const Pairing& pairing, std::byte* memory);

// Blocks of the depth must be multiples of this.
inline constexpr int64_t kPairingPeriod = 48;

// The distance between balanced rows. Their terms follow them, and an odd number of cache lines keeps the
// rows of a tile in different cache sets.
constexpr int64_t balanced_stride(int64_t depth) { return (divide_up(depth, 16) + 1) / 2 * 32 + 16; }

}  // namespace rl::kernels
