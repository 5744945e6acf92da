#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "relight/common.h"

namespace relight {

// The numbers are PyTorch's, so a cast to int gives what a method expects for a dtype.
enum class DType : uint8_t {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Complex64 = 9,
  Complex128 = 10,
  Bool = 11,
  BFloat16 = 15,
};

// "float32"
RELIGHT_API std::string to_string(DType dtype);
RELIGHT_API size_t element_size(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::Float64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::UInt8;
  } else if constexpr (std::is_same_v<T, int8_t>) {
    return DType::Int8;
  } else if constexpr (std::is_same_v<T, int16_t>) {
    return DType::Int16;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::Int32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DType::Int64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::Complex64;
  } else {
    static_assert(std::is_same_v<T, std::complex<double>>, "no dtype has this C++ type");
    return DType::Complex128;
  }
}

// A handle to a strided array. Copies of a handle are the same tensor. Strides count elements.
class RELIGHT_API Tensor {
 public:
  using Release = std::function<void()>;

  static Tensor zeros(DType dtype, Span<int64_t> shape);

  // Shows the caller's memory, which must stay valid until `release` runs. That happens when the last
  // tensor over it is gone, on any thread, and not at all if this throws. Without strides the memory is
  // contiguous. A model that writes to const memory fails.
  static Tensor borrow(void* data, DType dtype, Span<int64_t> shape, Span<int64_t> strides = {},
                       Release release = {});
  static Tensor borrow(const void* data, DType dtype, Span<int64_t> shape, Span<int64_t> strides = {},
                       Release release = {});
  template <class T>
  static Tensor borrow(T* data, Span<int64_t> shape) {
    return borrow(data, dtype_of<std::remove_const_t<T>>(), shape);
  }

  Tensor(const Tensor& other) noexcept;
  Tensor& operator=(const Tensor& other) noexcept;
  ~Tensor();

  DType dtype() const;
  std::span<const int64_t> shape() const;
  std::span<const int64_t> strides() const;
  int64_t numel() const;
  bool is_contiguous() const;
  // False if it shows const memory.
  bool is_writable() const;

  // A contiguous copy.
  Tensor copy() const { return copy(dtype()); }
  Tensor copy(DType dtype) const;

  // The first element. A result need not be contiguous. Asking for the mutable pointer can move the
  // elements, once, so ask for it first if you need both.
  const void* raw_data() const;
  void* mutable_raw_data() const;
  // These throw unless T is the dtype's type.
  template <class T>
  const T* data() const {
    expect(dtype_of<T>());
    return static_cast<const T*>(raw_data());
  }
  template <class T>
  T* mutable_data() const {
    expect(dtype_of<T>());
    return static_cast<T*>(mutable_raw_data());
  }

 private:
  friend detail::Access;
  Tensor() = default;
  void expect(DType dtype) const;

  alignas(void*) std::byte contents_[sizeof(void*)];
};

}  // namespace relight
