#pragma once

#include <cstdint>
#include <string>

#include "base/dtype.h"
#include "base/small_vector.h"
#include "base/storage.h"

namespace rl {

// Sizes, strides or axes. Strides count elements and are never negative.
using Sizes = SmallVector<int64_t, 6>;

inline constexpr size_t kMaxRank = 64;

// "[2, 3]"
std::string to_string(const Sizes& sizes);
// Throws if a size is negative or the product overflows.
int64_t element_count(const Sizes& sizes);
Sizes contiguous_strides(const Sizes& sizes);
// The bytes from a tensor's first element to the end of its last.
size_t span_in_bytes(DType dtype, const Sizes& sizes, const Sizes& strides);

// A handle to a strided view of a storage. Copies of a handle are the same tensor.
class Tensor {
 public:
  Tensor() = default;
  // Throws unless every element lies inside the storage.
  Tensor(Ref<Storage> storage, DType dtype, const Sizes& sizes, const Sizes& strides, int64_t offset = 0);

  // Uninitialised.
  static Tensor empty(DType dtype, const Sizes& sizes);
  static Tensor empty(DType dtype, const Sizes& sizes, const Sizes& strides);

  explicit operator bool() const { return bool(impl_); }
  DType dtype() const { return impl_->dtype; }
  int64_t rank() const { return static_cast<int64_t>(impl_->sizes.size()); }
  int64_t numel() const { return impl_->numel; }
  const Sizes& sizes() const { return impl_->sizes; }
  const Sizes& strides() const { return impl_->strides; }
  // A negative axis counts from the end. The axis is not checked.
  int64_t size(int64_t axis) const { return sizes()[axis < 0 ? axis + rank() : axis]; }
  int64_t stride(int64_t axis) const { return strides()[axis < 0 ? axis + rank() : axis]; }
  int64_t offset() const { return impl_->offset; }
  Storage& storage() const { return *impl_->storage; }
  bool is_contiguous() const;

  template <class T = std::byte>
  const T* data() const {
    return reinterpret_cast<const T*>(storage().data() + offset() * element_size(dtype()));
  }
  // Counts as a write. Take the pointer once, outside any parallel loop.
  template <class T = std::byte>
  T* mutable_data() const {
    return reinterpret_cast<T*>(storage().mutable_data() + offset() * element_size(dtype()));
  }

  // Another view of the same storage; `offset` counts from the storage's start.
  Tensor view(const Sizes& sizes, const Sizes& strides, int64_t offset) const;
  Tensor with_storage(Ref<Storage> storage) const;
  // Makes every handle to this tensor show `other`'s elements, as unsqueeze_ and resize_ do.
  void become(const Tensor& other) const;

  // Moves this tensor, with its geometry, to another storage or offset, unchecked and with no allocation.
  void move_to(Ref<Storage> storage, int64_t offset) const;

  const void* identity() const { return impl_.get(); }
  // Whether this handle is the only way to the elements.
  bool is_sole_owner() const { return is_sole_handle() && storage().has_one_owner(); }
  bool is_sole_handle() const { return impl_->has_one_owner(); }
  // Empty unless a gradient is being recorded.
  Ref<Counted>& gradient_record() const { return impl_->gradient_record; }

 private:
  struct Impl : Counted {
    Ref<Storage> storage;
    DType dtype = DType::Float32;
    int64_t offset = 0;
    int64_t numel = 0;
    Sizes sizes;
    Sizes strides;
    Ref<Counted> gradient_record;
  };

  Ref<Impl> impl_;
};

// Whether a write to one could change the other. Borrowed arrays can overlap with no storage in common.
bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace rl
