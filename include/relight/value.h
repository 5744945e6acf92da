#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include "relight/tensor.h"

namespace relight {

class Object;

// An argument, a result or an attribute.
class RELIGHT_API Value {
 public:
  enum class Kind : uint8_t {
    None,
    Bool,
    Int,
    Float,
    Complex,
    String,
    Device,  // only a name, which to_string() gives; the string "cpu" passes for one
    Tensor,
    List,
    Tuple,
    Dict,
    Object,
    Opaque,  // can only be handed back, as packed quantized weights can
  };
  using Entry = std::pair<Value, Value>;

  Value() noexcept;
  template <std::integral T>
  Value(T value) : Value(std::is_same_v<T, bool> ? Kind::Bool : Kind::Int, static_cast<int64_t>(value)) {}
  Value(double value) noexcept;
  Value(std::complex<double> value);
  Value(std::string value);
  Value(const char* value) : Value(std::string(value)) {}
  Value(const Tensor& tensor) noexcept;
  Value(const Object& object) noexcept;
  static Value list(Span<Value> items);
  static Value tuple(Span<Value> items);
  static Value dict(Span<Entry> entries);

  Value(const Value& other) noexcept;
  Value(Value&& other) noexcept;
  Value& operator=(Value other) noexcept;
  ~Value();

  Kind kind() const;

  // Each of these throws on another kind, except that a number may be read as a wider one.
  bool to_bool() const;
  int64_t to_int() const;
  double to_float() const;
  std::complex<double> to_complex() const;
  std::string to_string() const;
  Tensor to_tensor() const;
  Object to_object() const;
  // Of a list or a tuple.
  std::vector<Value> items() const;
  // Of a dict, in the order of insertion.
  std::vector<Entry> entries() const;

  // Of a named tuple that a module gave out. Empty for any other value.
  std::string tuple_name() const;
  std::vector<std::string> field_names() const;

 private:
  friend detail::Access;
  Value(Kind kind, int64_t value) noexcept;

  alignas(8) std::byte contents_[48];
};

// An argument or an attribute that is given by name.
struct Keyword {
  std::string name;
  Value value;
};

}  // namespace relight
