#include "base/convert.h"

#include <cstring>

#include "base/element.h"
#include "base/strided_loop.h"

namespace rl {
namespace {

// C++ leaves an out-of-range conversion undefined; this is what x86 gives PyTorch.
int64_t truncated(double value) {
  return value >= -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<From, Float16> || std::is_same_v<From, BFloat16>) {
    return cast<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return cast<To>(value.real());
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(truncated(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void convert_run(const From* from, int64_t from_stride, To* to, int64_t to_stride, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, To>) {
      to[i * to_stride] = from[i * from_stride];
    } else {
      to[i * to_stride] = cast<To>(from[i * from_stride]);
    }
  }
}

}  // namespace

void convert(const void* from, DType from_dtype, int64_t from_stride, void* to, DType to_dtype,
             int64_t to_stride, int64_t count) {
  if (count <= 0) return;
  if (from_dtype == to_dtype && from_stride == 1 && to_stride == 1) {
    std::memmove(to, from, count * element_size(to_dtype));
    return;
  }
  visit_dtype(from_dtype, [&]<class From>(From) {
    visit_dtype(to_dtype, [&]<class To>(To) {
      convert_run(static_cast<const From*>(from), from_stride, static_cast<To*>(to), to_stride, count);
    });
  });
}

void copy_elements(const Tensor& from, const Tensor& to) {
  const StridedLoop loop({to, from});
  std::byte* target = to.mutable_data();
  const std::byte* source = from.data();
  loop.for_each_run([&](const int64_t* offsets, int64_t length) {
    convert(source + offsets[1] * element_size(from.dtype()), from.dtype(), loop.stride(1),
            target + offsets[0] * element_size(to.dtype()), to.dtype(), loop.stride(0), length);
  });
}

Tensor converted(const Tensor& tensor, DType dtype) {
  Tensor copy = Tensor::empty(dtype, tensor.sizes());
  copy_elements(tensor, copy);
  return copy;
}

}  // namespace rl
