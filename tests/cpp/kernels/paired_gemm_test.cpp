#include "kernels/paired_gemm.h"

#include <cmath>

#include "base/parallel.h"
#include "targets.h"

namespace rl::kernels {
namespace {

class PairedGemm : public testing::Test {
 protected:
  void SetUp() override {
    if (!paired_kernel()) GTEST_SKIP() << "needs AVX-512";
  }

  void draw(int64_t new_rows, int64_t new_columns, int64_t new_depth) {
    rows = new_rows;
    columns = new_columns;
    depth = new_depth;
    left = random_values(rows * depth, 1);
    right = random_values(depth * columns, 2);
  }

  std::optional<Pairing> pair() {
    packed.resize(packed_size<float>(depth, columns));
    pack({depth, columns, columns, 1}, right.data(), packed.data());
    return paired_kernel()->pair(packed.data(), depth, columns);
  }

  std::vector<float> product(bool is_paired) {
    const Pairing pairing = pair().value();
    std::vector<float> out(rows * columns);
    const Product<float> operands = {rows,  columns,       depth,      left.data(),
                                     depth, packed.data(), out.data(), columns};
    is_paired ? multiply_paired(operands, pairing, scratch(paired_bytes(rows, depth))) : multiply(operands);
    return out;
  }

  // The root mean square of a row's errors, over that of the row.
  double error_of(const std::vector<float>& out, int64_t row) const {
    double errors = 0;
    double squares = 0;
    for (int64_t c = 0; c < columns; ++c) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += double{left[row * depth + k]} * right[k * columns + c];
      errors += std::pow(out[row * columns + c] - sum, 2);
      squares += sum * sum;
    }
    return std::sqrt(errors / squares);
  }

  int64_t rows = 0, columns = 0, depth = 0;
  std::vector<float> left, right, packed;
};

TEST_F(PairedGemm, EveryTileMatchesAPlainLoop) {
  int64_t next_depth = 20;
  for (const int64_t row_count : {1, 2, 3, 4, 5, 11}) {
    for (const int64_t column_count : {13, 16, 32, 45, 48, 64, 83}) {
      for (int repeat = 0; repeat < 2; ++repeat) {
        draw(row_count, column_count, next_depth++);
        const auto out = product(true);
        for (int64_t row = 0; row < rows; ++row) ASSERT_LT(error_of(out, row), 1e-6) << "depth " << depth;
      }
    }
  }
}

TEST_F(PairedGemm, IsNearlyAsAccurateAsAPlainSumForPositiveRowsOfAnySize) {
  Workers workers(2);
  const Workers::Scope scope(workers);
  draw(101, 70, 1601);
  for (int64_t i = 0; i < rows * depth; ++i)
    left[i] = std::ldexp(std::max(left[i], 0.0f), i / depth % 41 - 20);
  const auto paired = product(true);
  const auto plain = product(false);
  EXPECT_NE(paired, plain);
  for (int64_t row = 0; row < rows; ++row) EXPECT_LT(error_of(paired, row), 3 * error_of(plain, row));
}

TEST_F(PairedGemm, ARowOfZerosGivesZeros) {
  draw(7, 32, 50);
  std::fill_n(left.begin(), depth, 0.0f);
  const auto out = product(true);
  EXPECT_EQ(std::vector(out.begin(), out.begin() + columns), std::vector<float>(columns));
}

TEST_F(PairedGemm, ExtremeRowsTakeThePlainWay) {
  for (const float factor : {1e-30f, 1e30f, INFINITY}) {
    draw(7, 32, 50);
    std::fill_n(left.begin(), depth, 0.0f);
    left[5] = factor;
    EXPECT_EQ(product(true), product(false));
  }
}

TEST_F(PairedGemm, DeclinesSparseOrUnevenWeights) {
  const auto accepts = [&](auto change) {
    draw(1, 64, 64);
    for (int64_t i = 0; i < depth * columns; ++i) right[i] = change(right[i], i / columns, i % columns);
    return pair().has_value();
  };
  EXPECT_TRUE(accepts([](float w, int64_t, int64_t) { return w / 1000; }));
  EXPECT_FALSE(accepts([](float w, int64_t k, int64_t c) { return k == c ? 1 : w / 1000; }));
  EXPECT_FALSE(accepts([](float w, int64_t k, int64_t c) { return (k + c) % 10 == 0 ? 0 : w; }));
  EXPECT_FALSE(accepts([](float w, int64_t k, int64_t) { return k == 3 ? w / 1000 : w; }));
  EXPECT_FALSE(accepts([](float w, int64_t, int64_t c) { return c == 3 ? w / 1000 : w; }));
  EXPECT_FALSE(accepts([](float w, int64_t k, int64_t c) { return k + c == 0 ? NAN : w; }));
}

}  // namespace
}  // namespace rl::kernels
