#include "base/tensor.h"

#include "base/error.h"

namespace rl {
namespace {

// Leaves room to multiply by an element size and to add an offset.
constexpr int64_t kMaxElements = int64_t{1} << 56;

bool product_fits(int64_t a, int64_t b) {
  constexpr int64_t kSurelySmall = int64_t{1} << 28;
  return (a < kSurelySmall && b < kSurelySmall) || a == 0 || b <= kMaxElements / a;
}

}  // namespace

std::string to_string(const Sizes& sizes) {
  return "[" + join(sizes, ", ", [](int64_t size) { return std::to_string(size); }) + "]";
}

int64_t element_count(const Sizes& sizes) {
  if (sizes.size() > kMaxRank)
    fail("a tensor cannot have {} dimensions; the limit is {}", sizes.size(), kMaxRank);
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    if (size < 0) fail("a tensor cannot have a negative size: {}", sizes);
    if (!product_fits(count, size)) fail("a tensor of shape {} is too large", sizes);
    empty |= size == 0;
    count *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : count;
}

Sizes contiguous_strides(const Sizes& sizes) {
  element_count(sizes);
  Sizes strides(sizes.size());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(sizes[axis], 1);
  }
  return strides;
}

size_t span_in_bytes(DType dtype, const Sizes& sizes, const Sizes& strides) {
  if (sizes.size() != strides.size()) fail("shape {} and strides {} differ in length", sizes, strides);
  if (element_count(sizes) == 0) return 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (strides[axis] < 0) fail("strides cannot be negative: {}", strides);
    const bool fits = product_fits(sizes[axis] - 1, strides[axis]);
    if (fits) last += (sizes[axis] - 1) * strides[axis];
    if (!fits || last > kMaxElements)
      fail("a tensor of shape {} and strides {} is too large", sizes, strides);
  }
  return (last + 1) * element_size(dtype);
}

Tensor::Tensor(Ref<Storage> storage, DType dtype, const Sizes& sizes, const Sizes& strides, int64_t offset)
    : impl_(make_ref<Impl>()) {
  const size_t span = span_in_bytes(dtype, sizes, strides);
  if (offset < 0 || offset > kMaxElements ||
      (span && offset * element_size(dtype) + span > storage->size())) {
    fail("a {} tensor of shape {}, strides {} and offset {} does not fit its storage of {} bytes", dtype,
         sizes, strides, offset, storage->size());
  }
  impl_->storage = std::move(storage);
  impl_->dtype = dtype;
  impl_->offset = offset;
  impl_->numel = element_count(sizes);
  impl_->sizes = sizes;
  impl_->strides = strides;
}

Tensor Tensor::empty(DType dtype, const Sizes& sizes) {
  return empty(dtype, sizes, contiguous_strides(sizes));
}

Tensor Tensor::empty(DType dtype, const Sizes& sizes, const Sizes& strides) {
  return {Storage::allocate(span_in_bytes(dtype, sizes, strides)), dtype, sizes, strides};
}

bool Tensor::is_contiguous() const {
  if (numel() == 0) return true;
  int64_t expected = 1;
  for (int64_t axis = rank() - 1; axis >= 0; --axis) {
    if (size(axis) != 1 && stride(axis) != expected) return false;
    expected *= size(axis);
  }
  return true;
}

Tensor Tensor::view(const Sizes& sizes, const Sizes& strides, int64_t offset) const {
  return {impl_->storage, dtype(), sizes, strides, offset};
}

Tensor Tensor::with_storage(Ref<Storage> storage) const {
  return {std::move(storage), dtype(), sizes(), strides(), offset()};
}

void Tensor::become(const Tensor& other) const {
  impl_->storage = other.impl_->storage;
  impl_->dtype = other.dtype();
  impl_->offset = other.offset();
  impl_->numel = other.numel();
  impl_->sizes = other.sizes();
  impl_->strides = other.strides();
}

void Tensor::move_to(Ref<Storage> storage, int64_t offset) const {
  impl_->storage = std::move(storage);
  impl_->offset = offset;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  const bool same_storage = &a.storage() == &b.storage();
  if (!same_storage && !(a.storage().is_foreign() && b.storage().is_foreign())) return false;
  const auto start = [&](const Tensor& tensor) {
    const auto base = same_storage ? 0 : reinterpret_cast<uintptr_t>(tensor.storage().data());
    return base + tensor.offset() * element_size(tensor.dtype());
  };
  const auto end = [&](const Tensor& tensor) {
    return start(tensor) + span_in_bytes(tensor.dtype(), tensor.sizes(), tensor.strides());
  };
  return std::max(start(a), start(b)) < std::min(end(a), end(b));
}

}  // namespace rl
