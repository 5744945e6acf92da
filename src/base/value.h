#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace rl {

class Value;
class Dict;
struct Object;
using Values = std::vector<Value>;

struct Complex {
  double real = 0;
  double imag = 0;
  bool operator==(const Complex&) const = default;
};

// A value that only native code looks into: packed quantized weights, or a stand-in for a value that
// is not known yet.
class Capsule : public Counted {
 public:
  virtual std::string describe() const = 0;
};

// Any value of a TorchScript program. Lists, dicts, objects and tensors are shared by reference.
// A dtype, layout or memory format is an Int. A future is its result.
// A device is only a name: tensors are on the CPU wherever a program asks for them.
class Value {
 public:
  enum class Kind : uint8_t {
    None,
    Bool,
    Int,
    Float,
    Device,  // held inline
    Tensor,
    Complex,
    String,
    List,
    Tuple,
    Dict,
    Object,
    Capsule,
  };

  Value() : kind_(Kind::None), int_(0) {}
  template <std::same_as<bool> T>
  Value(T value) : kind_(Kind::Bool), int_(value) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T value) : kind_(Kind::Int), int_(static_cast<int64_t>(value)) {}
  Value(double value) : kind_(Kind::Float), float_(value) {}
  Value(DType dtype) : Value(static_cast<int64_t>(dtype)) {}
  Value(Complex value);
  Value(std::string value);
  Value(const char* value) : Value(std::string(value)) {}
  Value(Tensor tensor) : kind_(Kind::Tensor), tensor_(std::move(tensor)) {}
  Value(const Sizes& sizes);  // a list of ints
  explicit Value(const Ref<Dict>& dict);
  explicit Value(const Ref<Object>& object);
  explicit Value(const Ref<Capsule>& capsule);
  static Value list(Values items);
  static Value tuple(Values items);
  static Value device();  // the CPU
  // Throws unless the name is like "cpu" or "cuda:1".
  static Value device(std::string_view name);

  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value() {
    if (is_counted()) destroy();
  }

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_bool() const { return kind_ == Kind::Bool; }
  bool is_int() const { return kind_ == Kind::Int; }
  bool is_float() const { return kind_ == Kind::Float; }
  bool is_complex() const { return kind_ == Kind::Complex; }
  bool is_number() const { return is_bool() || is_int() || is_float() || is_complex(); }
  bool is_string() const { return kind_ == Kind::String; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }
  bool is_list() const { return kind_ == Kind::List; }
  bool is_tuple() const { return kind_ == Kind::Tuple; }
  bool is_sequence() const { return is_list() || is_tuple(); }
  bool is_dict() const { return kind_ == Kind::Dict; }
  bool is_object() const { return kind_ == Kind::Object; }

  // A file can lie about its types, so each of these throws on another kind.
  bool to_bool() const { return expect(Kind::Bool).int_ != 0; }
  int64_t to_int() const { return is_bool() ? int_ : expect(Kind::Int).int_; }
  // Also takes a bool or an int.
  double to_float() const {
    return is_int() || is_bool() ? static_cast<double>(int_) : expect(Kind::Float).float_;
  }
  // Takes any number.
  Complex to_complex() const;
  const std::string& string() const;
  std::string_view device_name() const;
  const Tensor& tensor() const { return expect(Kind::Tensor).tensor_; }
  // Of a list or a tuple.
  Values& items() const;
  Dict& dict() const;
  Object& object() const;
  // Null unless this is a capsule of that class.
  template <class T>
  T* capsule() const {
    return kind_ == Kind::Capsule ? dynamic_cast<T*>(counted_.get()) : nullptr;
  }

  // What Python's `is` compares. Null for the kinds that are held inline.
  const void* identity() const {
    if (!is_counted()) return nullptr;
    return is_tensor() ? tensor_.identity() : counted_.get();
  }
  // Whether no other value refers to this list, tuple, dict or object.
  bool is_sole_owner() const { return kind_ > Kind::Tensor && counted_->has_one_owner(); }

 private:
  Value(Kind kind, Ref<Counted> counted) : kind_(kind), counted_(std::move(counted)) {}
  bool is_counted() const { return kind_ >= Kind::Tensor; }
  void destroy() noexcept;
  void take(Value& other) noexcept;
  const Value& expect(Kind kind) const {
    if (kind_ != kind) [[unlikely]]
      wrong_kind(kind);
    return *this;
  }
  [[noreturn]] void wrong_kind(Kind expected) const;

  Kind kind_;
  union {
    int64_t int_;
    double float_;
    Tensor tensor_;
    Ref<Counted> counted_;
  };
};

// "int", "list"
std::string to_string(Value::Kind kind);

// A new list or tuple, as `sequence` is, of change(item) for each of its items.
Value map_items(const Value& sequence, FunctionRef<Value(const Value&)> change);

// Whether either could replace the other in any program: the same kind and bits, with strings, lists
// and tuples compared by content and everything else by identity.
bool identical(const Value& a, const Value& b);
// Agrees with identical().
size_t hash_of(const Value& value);

// What the base layer knows of a class. The IR's ClassType is the only subclass.
class Class {
 public:
  virtual ~Class() = default;
  virtual const std::string& name() const = 0;
};

// An instance of a module, a class or an enum. Its class belongs to a unit, which must outlive it.
struct Object : Counted {
  Object(const Class* type, Values slots) : type(type), slots(std::move(slots)) {}
  const Class* type;
  Values slots;
};

}  // namespace rl
