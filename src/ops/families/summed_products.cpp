// A product that broadcasts, summed as it is made. Plans get it from the pass simplify_gradients.
#include <cstring>

#include "base/parallel.h"
#include "kernels/row_math.h"
#include "ops/along_axes.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// Its size, and the strides of the two factors and the sums.
struct Axis {
  int64_t size = 1;
  int64_t x = 0;
  int64_t y = 0;
  int64_t out = 0;
};
using Axes = SmallVector<Axis, 6>;

int64_t broadcast_stride(const Tensor& tensor, int64_t axis_from_end) {
  return tensor.rank() + axis_from_end < 0 || tensor.size(axis_from_end) == 1 ? 0
                                                                              : tensor.stride(axis_from_end);
}

// The first axis is not summed, so threads can share it. The last two are the kernel's rows.
Axes arranged_axes(const Tensor& x, const Tensor& y, const Tensor& out, const Sizes& sizes) {
  Axes axes;
  for (int64_t axis = -out.rank(); axis < 0; ++axis) {
    const int64_t size = sizes[out.rank() + axis];
    if (size > 1)
      axes.push_back(
          {size, broadcast_stride(x, axis), broadcast_stride(y, axis), broadcast_stride(out, axis)});
  }
  if (axes.empty()) axes.push_back({});
  const auto merit = [](const Axis& axis) {
    return std::pair(std::max({axis.x, axis.y, axis.out}) <= 1, axis.size);
  };
  const auto inner = std::ranges::max_element(axes, {}, merit);
  std::rotate(inner, inner + 1, axes.end());
  if (axes.size() == 1 || axes[0].out == 0) axes.insert_at(0, {});
  return axes;
}

template <class T>
void add_along(std::span<const Axis> axes, int64_t count, const T* x, const T* y, T* out) {
  const Axis& axis = axes[0];
  const Axis& next = axes[1];
  if (axes.size() == 2) {
    return kernels::add_products({x, axis.x, next.x}, {y, axis.y, next.y},
                                 kernels::Rows<T>{out, axis.out, next.out}, count, next.size);
  }
  for (int64_t i = 0; i < count; ++i)
    add_along(axes.subspan(1), next.size, x + i * axis.x, y + i * axis.y, out + i * axis.out);
}

template <class T>
void add_step(const Tensor& x, const Tensor& y, const Tensor& out, const Sizes& sizes, Steps& steps) {
  constexpr int64_t kGrain = 1 << 16;
  const int64_t count = element_count(sizes);
  steps.add([=, axes = arranged_axes(x, y, out, sizes)] {
    T* sums = out.mutable_data<T>();
    std::memset(sums, 0, out.numel() * sizeof(T));
    if (count == 0) return;
    const Axis& first = axes[0];
    parallel_ranges(first.size, kGrain * first.size / count + 1, [&](int64_t begin, int64_t end) {
      add_along<T>({axes.data(), axes.size()}, end - begin, x.data<T>() + begin * first.x,
                   y.data<T>() + begin * first.y, sums + begin * first.out);
    });
  });
}

Specs summed_rule(Args args) {
  const TensorSpec x = args.spec(0);
  const TensorSpec y = args.spec(1);
  if (x.dtype != y.dtype || (x.dtype != DType::Float32 && x.dtype != DType::Float64))
    fail("expected two float32 or two float64 tensors, found {} and {}", x.dtype, y.dtype);
  const Shape sizes = broadcast(x.sizes, y.sizes);
  return TensorSpec(x.dtype, ReducedAxes::from(std::ssize(sizes), args, 2).result_shape(sizes, true));
}

void bind_sums(Args args, Outputs outputs, Steps& steps) {
  const Sizes sizes = ir::hints(broadcast(args.spec(0).sizes, args.spec(1).sizes));
  const auto add = outputs[0].dtype() == DType::Float32 ? add_step<float> : add_step<double>;
  add(args.tensor(0), args.tensor(1), outputs[0], sizes, steps);
}

}  // namespace

void declare_summed_products(Table& table) {
  // The summed axes stay, with size one. Terms are added in order, so sums should be short.
  table.kernel("relight::sum_of_products(Tensor self, Tensor other, int[] dim) -> Tensor", summed_rule,
               bind_sums);
}

}  // namespace rl::ops
