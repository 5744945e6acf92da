// Tensors to and from DLPack. Its layouts are fixed, and Debian 12's header lacks the versioned one, so they
// are declared here.
#include <fmt/core.h>

#include <algorithm>

#include "api/c/boundary.h"
#include "api/handles.h"

namespace rl::api::c {

struct PackedType {
  enum Code : uint8_t { Int = 0, UInt = 1, Float = 2, BFloat = 4, Complex = 5, Bool = 6 };

  uint8_t code;
  uint8_t bits;
  uint16_t lanes = 1;

  bool operator==(const PackedType&) const = default;
};

struct PackedTensor {
  static constexpr int32_t kCpu = 1;
  static constexpr int32_t kPinnedByCuda = 3;
  static constexpr int32_t kPinnedByRocm = 11;

  void* data;
  int32_t device_type = kCpu;
  int32_t device_id = 0;
  int32_t rank;
  PackedType type;
  const int64_t* shape;
  const int64_t* strides;  // null if contiguous
  uint64_t byte_offset = 0;
};

}  // namespace rl::api::c

struct DLManagedTensor {
  rl::api::c::PackedTensor tensor;
  void* context;
  void (*deleter)(DLManagedTensor*);
};

struct DLManagedTensorVersioned {
  static constexpr uint32_t kMajor = 1;
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major_version = kMajor;
  uint32_t minor_version = 0;
  void* context;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags = 0;
  rl::api::c::PackedTensor tensor;
};

namespace rl::api::c {
namespace {

struct TypePair {
  relight::DType ours;
  PackedType theirs;
};

constexpr TypePair kTypePairs[] = {
    {relight::DType::UInt8, {PackedType::UInt, 8}},
    {relight::DType::Int8, {PackedType::Int, 8}},
    {relight::DType::Int16, {PackedType::Int, 16}},
    {relight::DType::Int32, {PackedType::Int, 32}},
    {relight::DType::Int64, {PackedType::Int, 64}},
    {relight::DType::Float16, {PackedType::Float, 16}},
    {relight::DType::Float32, {PackedType::Float, 32}},
    {relight::DType::Float64, {PackedType::Float, 64}},
    {relight::DType::Complex64, {PackedType::Complex, 64}},
    {relight::DType::Complex128, {PackedType::Complex, 128}},
    {relight::DType::Bool, {PackedType::Bool, 8}},
    {relight::DType::BFloat16, {PackedType::BFloat, 16}},
};

relight::DType unpacked_type(PackedType type) {
  const auto* found = std::ranges::find(kTypePairs, type, &TypePair::theirs);
  if (found != std::end(kTypePairs)) return found->ours;
  throw relight::Error(
      fmt::format("no dtype has DLPack's code {}, {} bits and {} lanes", type.code, type.bits, type.lanes));
}

template <class Managed>
relight::Tensor unpacked(Managed* managed, bool is_writable) {
  const PackedTensor& packed = managed->tensor;
  if (packed.device_type != PackedTensor::kCpu && packed.device_type != PackedTensor::kPinnedByCuda &&
      packed.device_type != PackedTensor::kPinnedByRocm) {
    throw relight::Error(
        fmt::format("the tensor must be on the CPU, got DLPack's device {}", packed.device_type));
  }
  const auto borrow = [&](auto* data) {
    return relight::Tensor::borrow(
        data, unpacked_type(packed.type), array_of(packed.shape, packed.rank, "shape"),
        array_of(packed.strides, packed.strides ? packed.rank : 0, "strides"), [managed] {
          if (managed->deleter) managed->deleter(managed);
        });
  };
  void* first = packed.data ? static_cast<std::byte*>(packed.data) + packed.byte_offset : nullptr;
  return is_writable ? borrow(first) : borrow(static_cast<const void*>(first));
}

// A model may give its argument another shape and storage, so a loan holds a view of its own.
template <class Managed>
struct Loan {
  relight::Tensor view;
  Managed managed;
};

template <class Managed>
Managed* lend(const relight::Tensor& tensor) {
  const void* first = tensor.is_writable() ? tensor.mutable_raw_data() : tensor.raw_data();
  const rl::Tensor& inner = Access::open(tensor);
  auto* loan =
      new Loan<Managed>{Access::tensor(inner.view(inner.sizes(), inner.strides(), inner.offset())), {}};
  loan->managed.context = loan;
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan<Managed>*>(self->context); };
  loan->managed.tensor = {.data = tensor.numel() ? const_cast<void*>(first) : nullptr,
                          .rank = static_cast<int32_t>(tensor.shape().size()),
                          .type = std::ranges::find(kTypePairs, tensor.dtype(), &TypePair::ours)->theirs,
                          .shape = loan->view.shape().data(),
                          .strides = loan->view.strides().data()};
  return &loan->managed;
}

}  // namespace
}  // namespace rl::api::c

namespace c = rl::api::c;

relight_status relight_tensor_from_dlpack(DLManagedTensor* managed, relight_value** result) {
  return c::produce(__func__, result, [&] { return c::unpacked(c::present(managed, "managed"), true); });
}

relight_status relight_tensor_from_dlpack_versioned(DLManagedTensorVersioned* managed,
                                                    relight_value** result) {
  return c::produce(__func__, result, [&] {
    if (c::present(managed, "managed")->major_version != DLManagedTensorVersioned::kMajor) {
      throw relight::Error(fmt::format("DLPack's version must be 1, got {}", managed->major_version));
    }
    return c::unpacked(managed, !(managed->flags & DLManagedTensorVersioned::kReadOnly));
  });
}

relight_status relight_tensor_to_dlpack(relight_value* tensor, DLManagedTensor** result) {
  if (result) *result = nullptr;
  return c::answer(__func__, result, [&] {
    const relight::Tensor source = c::tensor_of(tensor);
    if (!source.is_writable())
      throw relight::Error("the tensor is read-only, which only versioned DLPack can say");
    return c::lend<DLManagedTensor>(source);
  });
}

relight_status relight_tensor_to_dlpack_versioned(relight_value* tensor, DLManagedTensorVersioned** result) {
  if (result) *result = nullptr;
  return c::answer(__func__, result, [&] {
    const relight::Tensor source = c::tensor_of(tensor);
    auto* managed = c::lend<DLManagedTensorVersioned>(source);
    if (!source.is_writable()) managed->flags = DLManagedTensorVersioned::kReadOnly;
    return managed;
  });
}
