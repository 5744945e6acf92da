#include <algorithm>
#include <cstring>

#include "api/handles.h"
#include "base/convert.h"

namespace relight {
namespace {

using detail::Access;
using rl::api::guarded;

// Each of the two enums is cast to the other.
constexpr std::pair<DType, rl::DType> kSameDTypes[] = {
    {DType::UInt8, rl::DType::UInt8},         {DType::Int8, rl::DType::Int8},
    {DType::Int16, rl::DType::Int16},         {DType::Int32, rl::DType::Int32},
    {DType::Int64, rl::DType::Int64},         {DType::Float16, rl::DType::Float16},
    {DType::Float32, rl::DType::Float32},     {DType::Float64, rl::DType::Float64},
    {DType::Complex64, rl::DType::Complex64}, {DType::Complex128, rl::DType::Complex128},
    {DType::Bool, rl::DType::Bool},           {DType::BFloat16, rl::DType::BFloat16}};
static_assert(std::size(kSameDTypes) == std::size(rl::kAllDTypes));
static_assert(std::ranges::all_of(kSameDTypes, [](const auto& pair) {
  return static_cast<int>(pair.first) == static_cast<int>(pair.second);
}));

rl::DType internal(DType dtype) { return rl::dtype_from_code(static_cast<int64_t>(dtype)); }

Tensor borrowed(void* data, bool writable, rl::DType dtype, Span<int64_t> shape, Span<int64_t> strides,
                Tensor::Release release) {
  const rl::Sizes sizes(shape.begin(), shape.end());
  const rl::Sizes steps =
      strides.empty() ? rl::contiguous_strides(sizes) : rl::Sizes(strides.begin(), strides.end());
  const size_t bytes = rl::span_in_bytes(dtype, sizes, steps);
  alignas(16) static std::byte nothing[16];
  if (bytes == 0) data = nothing;
  if (!data) rl::fail("a tensor of shape {} cannot borrow a null pointer", sizes);
  const auto alignment = static_cast<uintptr_t>(rl::element_size(dtype) / (rl::is_complex(dtype) ? 2 : 1));
  if ((reinterpret_cast<uintptr_t>(data) & (alignment - 1)) != 0) {
    rl::fail("the memory of a {} tensor must be aligned to {} bytes", dtype, alignment);
  }
  return Access::tensor(
      {rl::Storage::borrow(data, bytes, writable, std::move(release)), dtype, sizes, steps});
}

}  // namespace

std::string to_string(DType dtype) {
  return guarded([&] { return rl::to_string(internal(dtype)); });
}

size_t element_size(DType dtype) { return rl::element_size(static_cast<rl::DType>(dtype)); }

Tensor Tensor::zeros(DType dtype, Span<int64_t> shape) {
  return guarded([&] {
    const auto tensor = rl::Tensor::empty(internal(dtype), rl::Sizes(shape.begin(), shape.end()));
    std::memset(tensor.mutable_data(), 0, tensor.storage().size());
    return Access::tensor(tensor);
  });
}

Tensor Tensor::borrow(void* data, DType dtype, Span<int64_t> shape, Span<int64_t> strides, Release release) {
  return guarded([&] { return borrowed(data, true, internal(dtype), shape, strides, std::move(release)); });
}

Tensor Tensor::borrow(const void* data, DType dtype, Span<int64_t> shape, Span<int64_t> strides,
                      Release release) {
  return guarded([&] {
    return borrowed(const_cast<void*>(data), false, internal(dtype), shape, strides, std::move(release));
  });
}

Tensor::Tensor(const Tensor& other) noexcept { new (contents_) rl::Tensor(Access::open(other)); }

Tensor& Tensor::operator=(const Tensor& other) noexcept {
  if (this != &other) Access::open(*this) = Access::open(other);
  return *this;
}

Tensor::~Tensor() { std::destroy_at(&Access::open(*this)); }

DType Tensor::dtype() const { return static_cast<DType>(Access::open(*this).dtype()); }
std::span<const int64_t> Tensor::shape() const { return Access::open(*this).sizes(); }
std::span<const int64_t> Tensor::strides() const { return Access::open(*this).strides(); }
int64_t Tensor::numel() const { return Access::open(*this).numel(); }
bool Tensor::is_contiguous() const { return Access::open(*this).is_contiguous(); }
bool Tensor::is_writable() const { return Access::open(*this).storage().is_writable(); }

Tensor Tensor::copy(DType dtype) const {
  return guarded([&] { return Access::tensor(rl::converted(Access::open(*this), internal(dtype))); });
}

const void* Tensor::raw_data() const {
  return guarded([&] { return Access::open(*this).data(); });
}

void* Tensor::mutable_raw_data() const {
  return guarded([&] {
    const rl::Tensor& tensor = Access::open(*this);
    if (!tensor.storage().is_writable()) rl::fail("the tensor is read-only: it borrows const memory");
    // The caller may keep the pointer, so nothing may assume that the elements stay as they are.
    return tensor.storage().expose() + tensor.offset() * rl::element_size(tensor.dtype());
  });
}

void Tensor::expect(DType wanted) const {
  if (dtype() != wanted) throw Error(rl::text("the tensor holds {}, not {}", dtype(), wanted));
}

}  // namespace relight
