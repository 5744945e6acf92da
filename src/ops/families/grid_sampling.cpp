// torch.nn.functional.grid_sample and affine_grid. Positions are worked out in the tensor's own precision,
// as PyTorch does, since rounding decides which input is nearest.
#include <array>
#include <cmath>

#include "base/parallel.h"
#include "ops/along_axes.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"
#include "ops/windows.h"

namespace rl::ops {
namespace {

// PyTorch's numbers.
enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
enum class Padding : uint8_t { Zeros, Border, Reflection };

constexpr int64_t kOutside = -1;

template <class T>
struct Tap {
  int64_t offset;  // or kOutside, which reads as zero
  T weight;
};

// One spatial axis of the input.
template <class T>
struct GridAxis {
  T size;
  int64_t stride;
  Padding padding;
  bool aligns_corners;

  T position(T coordinate) const {
    return aligns_corners ? (coordinate + 1) * ((size - 1) / 2) : (coordinate + 1) * (size / 2) - T(0.5);
  }

  T reflected(T position) const {
    const T edge = aligns_corners ? 0 : T(-0.5);
    const T period = 2 * (aligns_corners ? size - 1 : size);
    if (period == 0) return 0;
    const T phase = std::fmod(std::abs(position - edge), period);
    return std::min(phase, period - phase) + edge;
  }

  T padded(T position) const {
    if (padding == Padding::Zeros) return position;
    if (padding == Padding::Reflection) position = reflected(position);
    return position > 0 ? std::min(position, size - 1) : 0;
  }

  // `place` is whole, or is not finite.
  Tap<T> tap(T place, T weight) const {
    return {place >= 0 && place < size ? static_cast<int64_t>(place) * stride : kOutside, weight};
  }

  template <size_t kTaps>
  std::array<Tap<T>, kTaps> taps(T coordinate) const {
    const T at = kTaps == 4 ? position(coordinate) : padded(position(coordinate));
    const T below = std::floor(at);
    if constexpr (kTaps == 1) {
      return {tap(std::nearbyint(at), 1)};
    } else if constexpr (kTaps == 2) {
      return {tap(below, 1 - (at - below)), tap(below + 1, at - below)};
    } else {
      const auto cubic_tap = [&](T place) {
        return tap(padded(place), static_cast<T>(cubic(std::abs(place - at), -0.75)));
      };
      return {cubic_tap(below - 1), cubic_tap(below), cubic_tap(below + 1), cubic_tap(below + 2)};
    }
  }
};

// Every combination of one tap along each of the first kRank axes.
template <size_t kTaps, size_t kRank, class T>
auto point_taps(const GridAxis<T>* axes, const T* coordinates) {
  const auto last = axes[kRank - 1].template taps<kTaps>(coordinates[kRank - 1]);
  if constexpr (kRank == 1) {
    return last;
  } else {
    const auto others = point_taps<kTaps, kRank - 1>(axes, coordinates);
    std::array<Tap<T>, std::tuple_size_v<decltype(others)> * kTaps> combined;
    for (size_t i = 0; i < combined.size(); ++i) {
      const Tap<T>& a = last[i / others.size()];
      const Tap<T>& b = others[i % others.size()];
      combined[i] = {std::min(a.offset, b.offset) < 0 ? kOutside : a.offset + b.offset, a.weight * b.weight};
    }
    return combined;
  }
}

// The input has any strides; the grid and the output are contiguous.
struct Sampling {
  Tensor input;
  Tensor grid;
  Tensor output;
  Padding padding;
  bool aligns_corners;
};

// The taps of a block of points are found once, and serve every channel.
constexpr int64_t kBlock = 64;

template <class T, size_t kTaps, size_t kRank>
void sample_grid(const Sampling& job) {
  const Tensor& input = job.input;
  GridAxis<T> axes[kRank];  // in the grid's order: x first
  for (int64_t i = 0; i < std::ssize(axes); ++i)
    axes[i] = {static_cast<T>(input.size(-1 - i)), input.stride(-1 - i), job.padding, job.aligns_corners};
  const int64_t channels = input.size(1);
  const int64_t points = job.output.numel() / (input.size(0) * channels);
  const int64_t blocks = (points + kBlock - 1) / kBlock;
  const T* images = input.data<T>();
  const T* grid = job.grid.data<T>();
  T* output = job.output.mutable_data<T>();
  parallel_ranges(input.size(0) * blocks, 32 / channels + 1, [&](int64_t begin, int64_t end) {
    decltype(point_taps<kTaps, kRank>(axes, grid)) taps[kBlock];
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task / blocks;
      const int64_t first = task % blocks * kBlock;
      const int64_t count = std::min(kBlock, points - first);
      for (int64_t i = 0; i < count; ++i)
        taps[i] = point_taps<kTaps, kRank>(axes, grid + (image * points + first + i) * kRank);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const T* plane = images + image * input.stride(0) + channel * input.stride(1);
        T* results = output + (image * channels + channel) * points + first;
        for (int64_t i = 0; i < count; ++i) {
          T sum = 0;
          for (const Tap<T>& tap : taps[i]) sum += tap.weight * (tap.offset < 0 ? 0 : plane[tap.offset]);
          results[i] = sum;
        }
      }
    }
  });
}

template <class T>
auto sampler(Interpolation mode, bool is_volume) {
  if (mode == Interpolation::Cubic) return &sample_grid<T, 4, 2>;
  if (mode == Interpolation::Nearest) return is_volume ? &sample_grid<T, 1, 3> : &sample_grid<T, 1, 2>;
  return is_volume ? &sample_grid<T, 2, 3> : &sample_grid<T, 2, 2>;
}

Specs sampling_rule(Args args) {
  const TensorSpec input = args.spec(0);
  const TensorSpec grid = args.spec(1);
  const int64_t rank = input.rank();
  if (rank < 4 || rank > 5) fail("the input must have 4 or 5 dimensions, but has shape {}", input.sizes);
  if (grid.rank() != rank || grid.size(0) != input.size(0) || grid.size(-1) != rank - 2)
    fail("a grid of shape {} does not fit an input of shape {}", grid.sizes, input.sizes);
  if (!is_floating(input.dtype) || grid.dtype != input.dtype)
    fail("the input and the grid need one floating dtype, not {} and {}", input.dtype, grid.dtype);
  if (args.integer(2) < 0 || args.integer(2) > (rank == 4 ? 2 : 1))
    fail("there is no interpolation mode {} for {} dimensions", args.integer(2), rank);
  if (args.integer(3) < 0 || args.integer(3) > 2) fail("there is no padding mode {}", args.integer(3));
  Shape sizes = {input.size(0), input.size(1)};
  for (int64_t axis = 2; axis < rank; ++axis) {
    if (input.size(axis) == 0) fail("an input of shape {} has nothing to sample", input.sizes);
    sizes.push_back(grid.size(axis - 1));
  }
  return TensorSpec(input.dtype, sizes);
}

void bind_sampling(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = arithmetic_dtype(outputs[0].dtype());
  const auto mode = static_cast<Interpolation>(args.integer(2));
  const bool is_volume = outputs[0].rank() == 5;
  const auto run =
      dtype == DType::Float64 ? sampler<double>(mode, is_volume) : sampler<float>(mode, is_volume);
  compute_in(dtype, outputs[0], steps, [&](const Tensor& output) {
    const Sampling job{cast(args.tensor(0), dtype, steps), steps.contiguous(args.tensor(1), dtype), output,
                       static_cast<Padding>(args.integer(3)), args.flag(4)};
    steps.add([run, job] { run(job); });
  });
}

}  // namespace

void declare_grid_sampling(Table& table) {
  table
      .kernel(
          "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) -> Tensor",
          sampling_rule, bind_sampling)
      .alias("aten::grid_sampler_2d")
      .alias("aten::grid_sampler_3d");
  table.composite("aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners) -> Tensor",
                  R"(
    rank = len(size) - 2
    if rank not in [2, 3] or theta.size() != [size[0], rank, rank + 1]:
        raise RuntimeError("theta of shape {} does not fit an output of shape {}".format(theta.size(), size))
    columns: List[Tensor] = []
    for axis in range(rank):
        length = size[-1 - axis]
        places = torch.linspace(-1, 1, length, dtype=theta.dtype)
        if length == 1 or not align_corners:
            places = places * (length - 1) / length
        columns.append(places.view([length] + [1] * axis).expand(size[2:]))
    columns.append(theta.new_ones(size[2:]))
    points = torch.stack(columns, -1).view([-1, rank + 1])
    return torch.matmul(points, theta.transpose(1, 2)).reshape(size[:1] + size[2:] + [rank]))");
}

}  // namespace rl::ops
