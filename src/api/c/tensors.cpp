#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "api/c/boundary.h"
#include "relight/gradients.h"

namespace rl::api::c {
namespace {

template <class Memory>
relight::Tensor borrow_from_c(Memory* data, relight_dtype dtype, const int64_t* shape, const int64_t* strides,
                              int64_t rank, relight_release release, void* context) {
  relight::Tensor::Release on_release;
  if (release) on_release = [release, context] { release(context); };
  return relight::Tensor::borrow(data, dtype_from(dtype), array_of(shape, rank, "shape"),
                                 array_of(strides, strides ? rank : 0, "strides"), std::move(on_release));
}

// A caller who has only a pointer would misread any other.
relight::Tensor plain_tensor_of(relight_value* handle, relight_dtype dtype) {
  const relight::Tensor tensor = tensor_of(handle);
  if (tensor.dtype() != dtype_from(dtype)) {
    throw relight::Error(fmt::format("the tensor holds {}, not {}", relight::to_string(tensor.dtype()),
                                     relight::to_string(dtype_from(dtype))));
  }
  if (!tensor.is_contiguous()) {
    throw relight::Error("the tensor is not contiguous: use relight_tensor_read, or DLPack for its strides");
  }
  return tensor;
}

}  // namespace

// Both number them as PyTorch does, and the C++ interface refuses the gaps.
relight::DType dtype_from(relight_dtype code) {
  if (!std::in_range<uint8_t>(code)) throw relight::Error(fmt::format("no dtype has the number {}", code));
  return static_cast<relight::DType>(code);
}

}  // namespace rl::api::c

namespace c = rl::api::c;

relight_status relight_tensor_zeros(relight_dtype dtype, const int64_t* shape, int64_t rank,
                                    relight_value** result) {
  return c::produce(__func__, result, [&] {
    return relight::Tensor::zeros(c::dtype_from(dtype), c::array_of(shape, rank, "shape"));
  });
}

relight_status relight_tensor_borrow(void* data, relight_dtype dtype, const int64_t* shape,
                                     const int64_t* strides, int64_t rank, relight_release release,
                                     void* context, relight_value** result) {
  return c::produce(__func__, result,
                    [&] { return c::borrow_from_c(data, dtype, shape, strides, rank, release, context); });
}

relight_status relight_tensor_borrow_const(const void* data, relight_dtype dtype, const int64_t* shape,
                                           const int64_t* strides, int64_t rank, relight_release release,
                                           void* context, relight_value** result) {
  return c::produce(__func__, result,
                    [&] { return c::borrow_from_c(data, dtype, shape, strides, rank, release, context); });
}

relight_status relight_tensor_requires_grad(relight_value* tensor, relight_value** result) {
  return c::produce(__func__, result, [&] { return relight::requires_grad(c::tensor_of(tensor)); });
}

relight_status relight_tensor_dtype(relight_value* tensor, relight_dtype* result) {
  return c::answer(__func__, result,
                   [&] { return static_cast<relight_dtype>(c::tensor_of(tensor).dtype()); });
}

relight_status relight_tensor_rank(relight_value* tensor, int64_t* result) {
  return c::answer(__func__, result, [&] { return std::ssize(c::tensor_of(tensor).shape()); });
}

relight_status relight_tensor_numel(relight_value* tensor, int64_t* result) {
  return c::answer(__func__, result, [&] { return c::tensor_of(tensor).numel(); });
}

relight_status relight_tensor_shape(relight_value* tensor, int64_t* shape, int64_t rank) {
  return c::attempt(__func__, [&] {
    const relight::Tensor source = c::tensor_of(tensor);
    c::check_length("rank", rank, std::ssize(source.shape()));
    std::ranges::copy(source.shape(), c::array_of(shape, rank, "shape").begin());
  });
}

relight_status relight_tensor_read(relight_value* tensor, relight_dtype dtype, void* elements,
                                   int64_t count) {
  return c::attempt(__func__, [&] {
    relight::Tensor source = c::tensor_of(tensor);
    c::check_array(elements, count, "elements");
    c::check_length("count", count, source.numel());
    const relight::DType wanted = c::dtype_from(dtype);
    if (source.dtype() != wanted || !source.is_contiguous()) source = source.copy(wanted);
    // The tensor may borrow the very memory that it is read into.
    if (count) std::memmove(elements, source.raw_data(), count * relight::element_size(wanted));
  });
}

relight_status relight_tensor_data(relight_value* tensor, relight_dtype dtype, const void** result) {
  return c::answer(__func__, result, [&] { return c::plain_tensor_of(tensor, dtype).raw_data(); });
}

relight_status relight_tensor_mutable_data(relight_value* tensor, relight_dtype dtype, void** result) {
  return c::answer(__func__, result, [&] { return c::plain_tensor_of(tensor, dtype).mutable_raw_data(); });
}
