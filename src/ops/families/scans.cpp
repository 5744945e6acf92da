// Operators that walk along one axis in order: running totals, and the places of extremes.
#include <cmath>

#include "base/parallel.h"
#include "ops/along_axes.h"
#include "ops/rules.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

constexpr int64_t kGrain = 1 << 14;

Specs cumulative_rule(Args args) {
  const TensorSpec input = args.spec(0);
  wrap_axis(args.integer(1), input.rank());
  return TensorSpec(args.dtype_or(2, is_integral(input.dtype) ? DType::Int64 : input.dtype), input.sizes);
}

template <bool kProduct, class T>
T combined(T total, T x) {
  if constexpr (std::is_integral_v<T>) {
    return kProduct ? wrapping_mul(total, x) : wrapping_add(total, x);
  } else {
    return kProduct ? total * x : total + x;
  }
}

template <bool kProduct, class T>
void add_scan(const kernels::AxisSplit& split, const Tensor& input, const Tensor& output, Steps& steps) {
  steps.add([=] {
    const int64_t span = split.length * split.inner;
    const T* terms = input.data<T>();
    T* totals = output.mutable_data<T>();
    parallel_ranges(split.outer, kGrain / span, [&](int64_t begin, int64_t end) {
      for (int64_t start = begin * span; start < end * span; start += span) {
        std::copy_n(terms + start, split.inner, totals + start);
        for (int64_t i = start + split.inner; i < start + span; ++i) {
          totals[i] = combined<kProduct>(totals[i - split.inner], terms[i]);
        }
      }
    });
  });
}

template <bool kProduct>
void bind_cumulative(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = widest(outputs[0].dtype());
  const Tensor input = steps.contiguous(cast(args.tensor(0), outputs[0].dtype(), steps), dtype);
  const kernels::AxisSplit split = split_at(input.sizes(), wrap_axis(args.integer(1), input.rank()));
  compute_in(dtype, outputs[0], steps, [&](const Tensor& result) {
    if (dtype == DType::Int64) return add_scan<kProduct, int64_t>(split, input, result, steps);
    if (dtype == DType::Float64) return add_scan<kProduct, double>(split, input, result, steps);
    add_scan<kProduct, Complex128>(split, input, result, steps);
  });
}

// The arguments are the input, dim and keepdim.
template <bool kWithValues>
Specs extreme_rule(Args args) {
  const TensorSpec input = args.spec(0);
  if (is_complex(input.dtype)) fail("{} tensors are not supported", input.dtype);
  const ReducedAxes axes = ReducedAxes::from(input.rank(), args, 1);
  axes.check_not_empty(input.sizes);
  const Shape sizes = axes.result_shape(input.sizes, args.flag(2));
  if (!kWithValues) return TensorSpec(DType::Int64, sizes);
  return {TensorSpec(input.dtype, sizes), TensorSpec(DType::Int64, sizes)};
}

// The first NaN, or else the first of the extremes.
template <bool kHighest, class T>
int64_t place_of_extreme(const T* row, int64_t length) {
  int64_t place = 0;
  T best = row[0];
  for (int64_t i = 0; i < length; ++i) {
    if (kHighest ? row[i] <= best : row[i] >= best) continue;
    if (std::isnan(row[i])) return i;
    best = row[i];
    place = i;
  }
  return place;
}

template <bool kHighest, class T>
void add_search(const SplitTensor& input, const Tensor& values, const Tensor& indices, Steps& steps) {
  steps.add([=] {
    const int64_t length = input.split.length;
    const T* rows = input.tensor.data<T>();
    T* extremes = values ? values.mutable_data<T>() : nullptr;
    auto* places = indices.mutable_data<int64_t>();
    parallel_ranges(input.split.outer, kGrain / length, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        places[i] = place_of_extreme<kHighest>(rows + i * length, length);
        if (extremes) extremes[i] = rows[i * length + places[i]];
      }
    });
  });
}

template <bool kHighest>
void bind_extreme(Args args, Outputs outputs, Steps& steps) {
  const Tensor& input = args.tensor(0);
  const DType dtype = is_integral(input.dtype()) ? DType::Int64 : arithmetic_dtype(input.dtype());
  const SplitTensor rows = rows_for_reduction(input, dtype, ReducedAxes::from(input.rank(), args, 1), steps);
  const auto search = [&](const Tensor& values) {
    if (dtype == DType::Int64) return add_search<kHighest, int64_t>(rows, values, outputs.back(), steps);
    if (dtype == DType::Float64) return add_search<kHighest, double>(rows, values, outputs.back(), steps);
    add_search<kHighest, float>(rows, values, outputs.back(), steps);
  };
  outputs.size() == 1 ? search({}) : compute_in(dtype, outputs[0], steps, search);
}

template <bool kHighest>
void declare_running_extreme(Table& table, std::string_view name) {
  table.kernel(
      text("aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)", name),
      extreme_rule<true>, bind_extreme<kHighest>);
  table.kernel(text("aten::arg{}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", name),
               extreme_rule<false>, bind_extreme<kHighest>);
}

}  // namespace

void declare_scans(Table& table) {
  table
      .kernel("aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", cumulative_rule,
              bind_cumulative<false>)
      .in_place();
  table
      .kernel("aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", cumulative_rule,
              bind_cumulative<true>)
      .in_place();
  declare_running_extreme<true>(table, "max");
  declare_running_extreme<false>(table, "min");
}

}  // namespace rl::ops
