#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "kernels/convolution.h"
#include "kernels/dot_products.h"
#include "kernels/gemm.h"
#include "kernels/paired_gemm.h"
#include "kernels/winograd.h"
#include "targets.h"

namespace rl::kernels {
namespace {

// Random operands of an epilogue, of which the bits of `parts` choose some.
template <class T>
struct RandomEpilogue {
  RandomEpilogue(int64_t rows, int64_t columns, unsigned parts)
      : scale(random_values<T>(columns, 11)),
        bias(random_values<T>(columns, 12)),
        residual(random_values<T>(rows * columns, 13)) {
    if (parts & 1) epilogue.scale = scale.data();
    if (parts & 2) epilogue.bias = bias.data();
    if (parts & 4) epilogue.residual = residual.data();
    epilogue.residual_stride = columns;
    if (std::is_same_v<T, double> || !(parts & 8)) return;
    epilogue.activation = parts & 16 ? LaneOp{LaneCode::LeakyRelu, 0.25f} : LaneOp{LaneCode::Clamp, -0.5f, 2};
  }

  double apply(double sum, int64_t row, int64_t column) const {
    if (epilogue.scale) sum *= scale[column];
    if (epilogue.bias) sum += bias[column];
    if (epilogue.residual) sum += residual[row * epilogue.residual_stride + column];
    if (epilogue.activation.code == LaneCode::Clamp) return std::clamp(sum, -0.5, 2.0);
    return epilogue.activation.code == LaneCode::LeakyRelu && sum < 0 ? sum / 4 : sum;
  }

  std::vector<T> scale, bias, residual;
  Epilogue<T> epilogue;
};

template <class T>
void expect_close(const std::vector<T>& actual, const std::vector<double>& expected) {
  const double tolerance = 4000 * std::numeric_limits<T>::epsilon();
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(expected[i])) {
      ASSERT_NEAR(actual[i], expected[i], tolerance) << "at " << i;
    } else {
      ASSERT_TRUE(actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])))
          << "at " << i;
    }
  }
}

template <class T>
std::vector<T> packed(const RightLayout& layout, const std::vector<T>& matrices, int64_t count = 1) {
  const int64_t size = packed_size<T>(layout.depth, layout.columns);
  std::vector<T> result(count * size);
  for (int64_t i = 0; i < count; ++i) {
    pack(layout, matrices.data() + i * layout.depth * layout.columns, result.data() + i * size);
  }
  return result;
}

template <class T>
void check_product(int64_t rows, int64_t columns, int64_t depth, unsigned variant) {
  SCOPED_TRACE(testing::Message() << rows << " x " << columns << " x " << depth << ", variant " << variant);
  const bool transposed = variant & 32;
  const bool accumulate = variant & 64;
  const RightLayout layout = {depth, columns, transposed ? 1 : columns, transposed ? depth : 1};
  const int64_t left_stride = depth + 3;
  const int64_t out_stride = columns + 1;
  const auto left = random_values<T>(rows * left_stride, 1);
  const auto right = random_values<T>(depth * columns, 2);
  const auto before = random_values<T>(rows * out_stride, 3);
  const RandomEpilogue<T> random(rows, columns, variant);
  std::vector<double> expected(before.begin(), before.end());
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      double sum = accumulate ? before[r * out_stride + c] : 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += double{left[r * left_stride + k]} * right[k * layout.depth_stride + c * layout.column_stride];
      }
      expected[r * out_stride + c] = random.apply(sum, r, c);
    }
  }
  for_each_target([&] {
    const auto panels = packed(layout, right);
    auto out = before;
    multiply<T>({rows, columns, depth, left.data(), left_stride, panels.data(), out.data(), out_stride,
                 accumulate, random.epilogue});
    expect_close(out, expected);
    if (!transposed || accumulate) return;
    out = before;
    multiply_by_dots<T>({rows, columns, depth, left.data(), left_stride, right.data(), out.data(), out_stride,
                         false, random.epilogue},
                        depth, {});
    expect_close(out, expected);
  });
}

TEST(Gemm, EveryTileMatchesAPlainLoop) {
  std::minstd_rand variants(1);
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const int64_t columns : {1, 7, 16, 24, 32, 45, 48, 64, 83}) {
      const int64_t depth = variants() % 40;
      check_product<float>(rows, columns, depth, variants());
      check_product<double>(rows, columns, depth, variants());
    }
  }
}

TEST(Gemm, BlocksAndThreadsMatchAPlainLoop) {
  Workers workers(3);
  const Workers::Scope scope(workers);
  check_product<float>(1, 700, 1100, 0b0111111);
  check_product<float>(230, 70, 950, 0b1001111);
  check_product<float>(500, 33, 70, 0b0100110);
  check_product<double>(20, 130, 800, 0b1100111);
}

TEST(Gemm, UnpackingUndoesPacking) {
  for_each_target([] {
    for (const RightLayout layout : {RightLayout{45, 70, 1, 45, 9}, RightLayout{19, 5, 5, 1}}) {
      const auto matrix = random_values(layout.depth * layout.columns, 1);
      std::vector<float> restored(matrix.size());
      unpack(layout, packed(layout, matrix).data(), restored.data());
      EXPECT_EQ(restored, matrix);
    }
  });
}

TEST(Gemm, ClampKeepsNaN) {
  for_each_target([] {
    for (const int64_t columns : {3, 16}) {
      const float left = NAN;
      const auto right = packed({1, columns, columns, 1}, random_values(columns, 1));
      std::vector<float> out(columns);
      multiply<float>({1,
                       columns,
                       1,
                       &left,
                       1,
                       right.data(),
                       out.data(),
                       columns,
                       false,
                       {.activation = {LaneCode::Clamp, 0, 6}}});
      EXPECT_TRUE(std::ranges::all_of(out, [](float value) { return std::isnan(value); }));
    }
  });
}

// Works out the axes' outputs and the input's strides.
ConvolutionShape completed(ConvolutionShape shape, bool channels_last) {
  int64_t stride = channels_last ? shape.in_channels : 1;
  for (int i = 2; i >= 0; --i) {
    ConvolutionAxis& axis = shape.axes[i];
    axis.output = (axis.input + 2 * axis.padding - axis.dilation * (axis.kernel - 1) - 1) / axis.stride + 1;
    axis.input_stride = stride;
    stride *= axis.input;
  }
  shape.channel_stride = channels_last ? 1 : stride;
  shape.batch_stride = channels_last ? stride : stride * shape.in_channels;
  return shape;
}

ConvolutionAxis axis(int64_t input, int64_t kernel, int64_t stride, int64_t padding, int64_t dilation = 1) {
  return {input, 0, kernel, stride, padding, dilation};
}

// Random operands, with weights of [out channel, in channel, tap], and what a plain loop makes of them.
template <class T>
struct ConvolutionCase {
  ConvolutionCase(const ConvolutionShape& shape, unsigned parts)
      : shape(shape),
        channels(shape.in_channels / shape.groups),
        input(random_values<T>(shape.batch * shape.batch_stride, 1)),
        weights(random_values<T>(shape.out_channels * channels * shape.taps(), 2)),
        random(shape.output_pixels(), shape.out_channels, parts) {}

  // Where a tap of an output pixel reads channel 0, or -1 in the padding.
  int64_t input_offset(int64_t pixel, int64_t tap) const {
    int64_t offset = 0;
    for (int i = 2; i >= 0; --i) {
      const ConvolutionAxis& axis = shape.axes[i];
      const int64_t position =
          pixel % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.padding;
      if (position < 0 || position >= axis.input) return -1;
      offset += position * axis.input_stride;
      pixel /= axis.output;
      tap /= axis.kernel;
    }
    return offset + pixel * shape.batch_stride;
  }

  std::vector<double> expected() const {
    const int64_t taps = shape.taps();
    std::vector<double> sums(shape.output_pixels() * shape.out_channels);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t pixel = i / shape.out_channels;
      const int64_t out = i % shape.out_channels;
      const T* group =
          input.data() + out / (shape.out_channels / shape.groups) * channels * shape.channel_stride;
      const T* filter = weights.data() + out * channels * taps;
      double sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t offset = input_offset(pixel, tap);
        for (int64_t c = 0; c < channels && offset >= 0; ++c) {
          sum += double{group[offset + c * shape.channel_stride]} * filter[c * taps + tap];
        }
      }
      sums[i] = random.apply(sum, pixel, out);
    }
    return sums;
  }

  std::vector<T> packed_weights(bool by_tap) const {
    const int64_t depth = channels * shape.taps();
    return packed({depth, shape.out_channels / shape.groups, 1, depth, by_tap ? shape.taps() : 1}, weights,
                  shape.groups);
  }

  std::vector<T> weights_by_tap() const {
    std::vector<T> result(weights.size());
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      result[i % shape.taps() * shape.out_channels + i / shape.taps()] = weights[i];
    }
    return result;
  }

  // `convolve` gets all the data but the weights.
  template <class Convolve>
  void check(const Convolve& convolve) const {
    const std::vector<double> sums = expected();
    for_each_target([&] {
      std::vector<T> out(sums.size(), 99);
      convolve(ConvolutionData<T>{input.data(), nullptr, out.data(), random.epilogue});
      expect_close(out, sums);
    });
  }

  ConvolutionShape shape;
  int64_t channels;
  std::vector<T> input, weights;
  RandomEpilogue<T> random;
};

template <class T>
void check_direct(const ConvolutionShape& shape, unsigned parts) {
  const ConvolutionCase<T> test(shape, parts);
  test.check([&](ConvolutionData<T> data) {
    const auto weights = test.packed_weights(true);
    data.weights = weights.data();
    DirectConvolution(shape).run(data);
  });
}

template <class T>
void check_depthwise(const ConvolutionShape& shape, unsigned parts) {
  const ConvolutionCase<T> test(shape, parts);
  const auto weights = test.weights_by_tap();
  test.check([&](ConvolutionData<T> data) {
    data.weights = weights.data();
    depthwise_convolution(shape, data);
  });
}

TEST(Convolution, DirectMatchesAPlainLoop) {
  const ConvolutionShape shapes[] = {
      {2, 1, 3, 20, 0, 0, {{{}, axis(13, 7, 2, 3), axis(11, 7, 2, 3)}}},
      {2, 1, 9, 17, 0, 0, {{{}, axis(5, 1, 1, 0), axis(4, 1, 1, 0)}}},
      {1, 1, 9, 5, 0, 0, {{{}, axis(5, 1, 2, 0), axis(7, 1, 2, 0)}}},
      {1, 3, 12, 6, 0, 0, {{{}, axis(9, 3, 1, 2, 2), axis(8, 2, 3, 5)}}},
      {2, 2, 4, 38, 0, 0, {{axis(4, 3, 1, 1), axis(3, 2, 1, 0), axis(5, 3, 2, 1)}}},
      {1, 1, 1, 9, 0, 0, {{{}, {}, axis(640, 256, 128, 0)}}},
      {1, 1, 100, 7, 0, 0, {{{}, axis(3, 3, 1, 1), axis(3, 3, 1, 1)}}},
      {1, 1, 300, 7, 0, 0, {{{}, axis(3, 2, 1, 0), axis(4, 3, 1, 1)}}},
  };
  std::minstd_rand parts(2);
  for (const ConvolutionShape& shape : shapes) {
    SCOPED_TRACE(&shape - shapes);
    check_direct<float>(completed(shape, true), parts());
    check_direct<float>(completed(shape, false), parts());
    check_direct<double>(completed(shape, true), parts());
  }
}

TEST(Convolution, PairsTakeGatheredRowsAndAnEpilogue) {
  const ConvolutionCase<float> test(
      completed({2, 1, 7, 70, 0, 0, {{{}, axis(9, 3, 2, 1), axis(8, 3, 1, 1)}}}, false), 31);
  test.check([&](ConvolutionData<float> data) {
    const auto weights = test.packed_weights(true);
    const Pairing pairing =
        paired_kernel() ? paired_kernel()->pair(weights.data(), 7 * 9, 70).value() : Pairing();
    data.weights = weights.data();
    data.pairing = paired_kernel() ? &pairing : nullptr;
    DirectConvolution(test.shape).run(data);
  });
}

void check_winograd(const ConvolutionCase<float>& test) {
  test.check([&](ConvolutionData<float> data) {
    const auto weights = test.packed_weights(false);
    const Memory aligned(weights.size() * sizeof(float));
    std::ranges::copy(weights, aligned.data<float>());
    data.weights = aligned.data<float>();
    ASSERT_TRUE(winograd_applies(test.shape));
    winograd_convolution(test.shape, data);
  });
}

TEST(Convolution, WinogradMatchesAPlainLoop) {
  const ConvolutionShape shapes[] = {
      {1, 1, 16, 16, 0, 0, {{{}, axis(3, 3, 1, 0), axis(1, 3, 1, 1)}}},
      {1, 1, 144, 80, 0, 0, {{{}, axis(7, 3, 1, 1), axis(5, 3, 1, 1)}}},
      {2, 1, 80, 144, 0, 0, {{{}, axis(2, 3, 1, 1), axis(9, 3, 1, 1)}}},
      {1, 1, 16, 32, 0, 0, {{{}, axis(35, 3, 1, 0), axis(26, 3, 1, 3)}}},
  };
  for (const int threads : {1, 3}) {
    Workers workers(threads);
    const Workers::Scope scope(workers);
    for (const ConvolutionShape& shape : shapes)
      check_winograd({completed(shape, true), threads == 1 ? 15u : 26u});
  }
}

TEST(Convolution, WinogradDoesNotSpreadWhatIsNotFinite) {
  const auto shape = completed({1, 1, 16, 16, 0, 0, {{{}, axis(7, 3, 1, 0), axis(6, 3, 1, 1)}}}, true);
  for (int64_t pixel = 0; pixel < 7 * 6; ++pixel) {
    ConvolutionCase<float> test(shape, 8);
    test.input[pixel * 16 + 5] = pixel % 2 ? NAN : INFINITY;
    check_winograd(test);
  }
}

TEST(Convolution, DepthwiseMatchesAPlainLoop) {
  std::minstd_rand random(3);
  for (const int64_t kernel : {2, 3, 5, 7}) {
    for (const int64_t stride : {1, 2, 3}) {
      for (const int64_t channels : {3, 21}) {
        SCOPED_TRACE(testing::Message() << kernel << " by " << stride << ", " << channels << " channels");
        const ConvolutionAxis height = axis(6, 3, stride, random() % 7, 1 + random() % 2);
        const ConvolutionAxis width = axis(channels == 3 ? 8 : 33, kernel, stride, random() % 4);
        const auto shape = completed({2, channels, channels, channels, 0, 0, {{{}, height, width}}}, true);
        check_depthwise<float>(shape, random());
      }
    }
  }
  const ConvolutionShape volume = {
      1, 18, 18, 18, 0, 0, {{axis(4, 3, 1, 1), axis(3, 2, 1, 0), axis(7, 3, 2, 2, 2)}}};
  check_depthwise<float>(completed(volume, true), 15);
  check_depthwise<double>(completed(volume, true), 7);
}

}  // namespace
}  // namespace rl::kernels
