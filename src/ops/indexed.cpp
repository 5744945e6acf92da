#include "ops/indexed.h"

#include <cmath>
#include <cstring>

#include "base/convert.h"
#include "base/element.h"
#include "base/parallel.h"
#include "base/strided_loop.h"
#include "kernels/row_math.h"
#include "ops/rules.h"

namespace rl::ops {
namespace {

// Fewer elements than this take less time than waking a thread.
constexpr int64_t kIndexedGrain = 1 << 15;

// Of a loop over (values, origins, offsets).
struct Run {
  int64_t value_stride;
  int64_t origin_stride;
  int64_t offset_stride;

  explicit Run(const StridedLoop& loop)
      : value_stride(loop.stride(0)), origin_stride(loop.stride(1)), offset_stride(loop.stride(2)) {}
  bool is_one_block() const { return offset_stride == 0 && value_stride == 1 && origin_stride == 1; }
};

using Move = void (*)(Run run, const std::byte* from, std::byte* to, const int64_t* offsets, int64_t length);

template <int64_t kBytes>
void read_run(Run run, const std::byte* from, std::byte* to, const int64_t* offsets, int64_t length) {
  if (run.is_one_block()) {
    std::memcpy(to, from + *offsets * kBytes, length * kBytes);
    return;
  }
  for (int64_t i = 0; i < length; ++i) {
    const int64_t source = i * run.origin_stride + offsets[i * run.offset_stride];
    std::memcpy(to + i * run.value_stride * kBytes, from + source * kBytes, kBytes);
  }
}

Move reader_for(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> Move { return read_run<sizeof(T)>; });
}

template <Combine kCombine, class T>
T combined(T old, T value) {
  if constexpr (kCombine == Combine::Replace) {
    return value;
  } else if constexpr (std::is_integral_v<T> && kCombine == Combine::Add) {
    return static_cast<T>(static_cast<uint64_t>(old) + static_cast<uint64_t>(value));
  } else if constexpr (std::is_integral_v<T> && kCombine == Combine::Multiply) {
    const uint64_t product = static_cast<uint64_t>(old) * static_cast<uint64_t>(value);
    return static_cast<T>(product);
  } else if constexpr (kCombine == Combine::Add) {
    return static_cast<T>(old + value);
  } else if constexpr (kCombine == Combine::Multiply) {
    return static_cast<T>(old * value);
  } else if constexpr (kIsComplex<T>) {
    fail("complex numbers have no order");
  } else {
    const bool is_nan = std::isnan(static_cast<double>(value));
    return is_nan || (kCombine == Combine::Max ? old < value : value < old) ? value : old;
  }
}

template <Combine kCombine, class T>
void write_run(Run run, const std::byte* from, std::byte* to, const int64_t* offsets, int64_t length) {
  const T* values = reinterpret_cast<const T*>(from);
  if constexpr (kCombine == Combine::Add && std::is_floating_point_v<T>) {
    static constexpr T kOne = 1;
    if (run.is_one_block())
      return kernels::add_products({values, 0, 1}, {&kOne, 0, 0},
                                   kernels::Rows<T>{reinterpret_cast<T*>(to) + *offsets, 0, 1}, 1, length);
  }
  for (int64_t i = 0; i < length; ++i) {
    T& element = reinterpret_cast<T*>(to)[i * run.origin_stride + offsets[i * run.offset_stride]];
    element = combined<kCombine>(element, values[i * run.value_stride]);
  }
}

Move writer_for(DType dtype, Combine combine) {
  return visit_dtype(dtype, [combine]<class T>(T) -> Move {
    using enum Combine;
    constexpr Move kWriters[] = {write_run<Replace, T>, write_run<Add, T>, write_run<Multiply, T>,
                                 write_run<Max, T>, write_run<Min, T>};
    return kWriters[static_cast<int>(combine)];
  });
}

// Leaves out the repeats of an expanded tensor.
Tensor compact(const Tensor& tensor) {
  Sizes sizes = tensor.sizes();
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.stride(axis) == 0) sizes[axis] = std::min<int64_t>(sizes[axis], 1);
  }
  return tensor.view(sizes, tensor.strides(), tensor.offset());
}

struct Axis {
  int64_t number;
  int64_t size;
  int64_t stride;
  int64_t lowest;

  int64_t offset_of(int64_t index) const {
    if (index < lowest || index >= size) {
      fail("index {} is out of range for dimension {} of size {}", index, number, size);
    }
    return (index < 0 ? index + size : index) * stride;
  }
};

void add_offsets(const Tensor& positions, Axis axis, bool is_first, const Tensor& offsets, Steps& steps) {
  steps.add([=, loop = StridedLoop({offsets, positions})] {
    int64_t* sums = offsets.mutable_data<int64_t>();
    const int64_t* indices = positions.data<int64_t>();
    loop.for_each_run([&](const int64_t* starts, int64_t length) {
      const int64_t stride = loop.stride(1);
      for (int64_t i = 0; i < length; ++i) {
        int64_t& sum = sums[starts[0] + i];
        sum = (is_first ? 0 : sum) + axis.offset_of(indices[starts[1] + i * stride]);
      }
    });
  });
}

}  // namespace

Tensor apart_from(const Tensor& target, const Tensor& source) {
  return may_overlap(source, target) ? converted(source, source.dtype()) : source;
}

void check_index_dtype(DType dtype) {
  if (dtype != DType::Int64 && dtype != DType::Int32) fail("indices must be int64 or int32, found {}", dtype);
}

Tensor offsets_into(const Tensor& tensor, std::span<const AxisIndex> indices, Negatives negatives,
                    Steps& steps) {
  Shape sizes;
  for (const AxisIndex& index : indices)
    sizes = broadcast(sizes, ir::to_shape(compact(index.positions).sizes()));
  Tensor offsets = steps.temporary({DType::Int64, sizes});
  for (const auto& [given, axis] : indices) {
    const int64_t size = tensor.size(axis);
    if (size == 0) fail("no index is in range for dimension {} of size 0", axis);
    const Tensor positions =
        given.dtype() == DType::Int64 ? compact(given) : steps.contiguous(compact(given), DType::Int64);
    const int64_t lowest = negatives == Negatives::FromEnd ? -size : 0;
    add_offsets(positions, {axis, size, tensor.stride(axis), lowest}, axis == indices[0].axis, offsets,
                steps);
  }
  return offsets;
}

void read_at_offsets(const Tensor& origins, const Tensor& offsets, const Tensor& target, Steps& steps) {
  steps.add([=, loop = StridedLoop({target, origins, offsets}), read = reader_for(target.dtype())] {
    std::byte* to = target.mutable_data();
    const std::byte* from = origins.data();
    const int64_t* distances = offsets.data<int64_t>();
    const int64_t bytes = element_size(target.dtype());
    parallel_ranges(loop.count(), kIndexedGrain, [&](int64_t begin, int64_t end) {
      loop.for_each_run(begin, end, [&](const int64_t* starts, int64_t length) {
        read(Run(loop), from + starts[1] * bytes, to + starts[0] * bytes, distances + starts[2], length);
      });
    });
  });
}

void write_at_offsets(const Tensor& values, const Tensor& origins, const Tensor& offsets, Combine combine,
                      Steps& steps) {
  steps.add([=, loop = StridedLoop({values, origins, offsets}), write = writer_for(values.dtype(), combine)] {
    std::byte* to = origins.mutable_data();
    const std::byte* from = values.data();
    const int64_t* distances = offsets.data<int64_t>();
    const int64_t bytes = element_size(values.dtype());
    loop.for_each_run([&](const int64_t* starts, int64_t length) {
      write(Run(loop), from + starts[0] * bytes, to + starts[1] * bytes, distances + starts[2], length);
    });
  });
}

Tensor seen_as(const Tensor& tensor, const ir::TensorSpec& spec) {
  return {Ref<Storage>(&tensor.storage()), spec.dtype, hints(spec.sizes), hints(spec.strides),
          spec.offset.pin()};
}

Tensor with_an_axis(const Tensor& tensor) {
  return tensor.rank() ? tensor : tensor.view({1}, {1}, tensor.offset());
}

Tensor narrowed(const Tensor& tensor, int64_t axis, int64_t start, int64_t length) {
  Sizes sizes = tensor.sizes();
  sizes[axis] = length;
  return tensor.view(sizes, tensor.strides(), tensor.offset() + start * tensor.stride(axis));
}

}  // namespace rl::ops
