#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace rl {

// The numbers are PyTorch's, which archives use in their code.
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

inline constexpr DType kAllDTypes[] = {DType::UInt8,     DType::Int8,       DType::Int16,   DType::Int32,
                                       DType::Int64,     DType::Float16,    DType::Float32, DType::Float64,
                                       DType::Complex64, DType::Complex128, DType::Bool,    DType::BFloat16};

// In order of promotion.
enum class Category : uint8_t { Bool, Integer, Floating, Complex };

constexpr Category category(DType dtype) {
  switch (dtype) {
    case DType::Bool: return Category::Bool;
    case DType::Float16:
    case DType::BFloat16:
    case DType::Float32:
    case DType::Float64: return Category::Floating;
    case DType::Complex64:
    case DType::Complex128: return Category::Complex;
    default: return Category::Integer;
  }
}

constexpr int64_t element_size(DType dtype) {
  switch (dtype) {
    case DType::Int16:
    case DType::Float16:
    case DType::BFloat16: return 2;
    case DType::Int32:
    case DType::Float32: return 4;
    case DType::Int64:
    case DType::Float64:
    case DType::Complex64: return 8;
    case DType::Complex128: return 16;
    default: return 1;
  }
}

constexpr bool is_floating(DType dtype) { return category(dtype) == Category::Floating; }
constexpr bool is_complex(DType dtype) { return category(dtype) == Category::Complex; }
// Integers and bool.
constexpr bool is_integral(DType dtype) { return category(dtype) <= Category::Integer; }
// Whether an in-place operator may store a result of type `from` in a tensor of type `to`.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

// "float32"
std::string to_string(DType dtype);
// "Float", as in "FloatStorage" and in the IR's text form.
std::string_view legacy_name(DType dtype);
// Throws for a number that names no supported dtype.
DType dtype_from_code(int64_t code);

// torch.promote_types
DType promote(DType a, DType b);

// torch.result_type: tensors with dimensions outrank 0-d tensors, which outrank Python numbers, and a
// lower rank counts only if its category is higher.
class Promotion {
 public:
  void add_tensor(DType dtype, size_t rank) { add(rank ? kDimensioned : kZeroDim, dtype); }
  void add_number(Category kind);
  DType result() const;

 private:
  enum Rank : uint8_t { kNumber, kZeroDim, kDimensioned, kRanks };
  void add(Rank rank, DType dtype);

  DType dtypes_[kRanks] = {};
  bool seen_[kRanks] = {};
};

}  // namespace rl
