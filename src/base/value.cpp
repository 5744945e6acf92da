#include "base/value.h"

#include <bit>

#include "base/budget.h"
#include "base/descent.h"
#include "base/dict.h"
#include "base/error.h"
#include "base/footprint.h"
#include "base/symbol.h"

namespace rl {
namespace {

// Other values count where they are made, but a view of a tensor allocates nothing else.
size_t footprint_as_item(const Value& item) {
  return sizeof(Value) + (item.is_tensor() ? kBookkeepingBytes : 0);
}

size_t footprint(const Complex& /*number*/) { return 0; }
size_t footprint(const std::string& string) { return string.size(); }
size_t footprint(const Values& items) {
  size_t bytes = 0;
  for (const Value& item : items) bytes += footprint_as_item(item);
  return bytes;
}

template <class T>
struct Box : Counted {
  explicit Box(T boxed) : contents(std::move(boxed)) {
    if (Budget::current()) charge.raise_to(sizeof(Box) + footprint(contents));
  }
  T contents;
  Charge charge;
};

struct CountedObject : Object {
  using Object::Object;
  Charge charge{sizeof(CountedObject) + slots.size() * sizeof(Value)};
};

template <class T>
Ref<Counted> box(T contents) {
  return make_ref<Box<T>>(std::move(contents));
}

template <class T>
T& unbox(const Ref<Counted>& counted) {
  return static_cast<Box<T>&>(*counted).contents;
}

uint64_t bits(double value) { return std::bit_cast<uint64_t>(value); }

bool is_device_name(std::string_view name) {
  constexpr size_t kLongestName = 32;  // names are interned for ever
  if (name.size() > kLongestName) return false;
  const size_t end_of_type = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_");
  if (end_of_type == std::string_view::npos) return !name.empty();
  const std::string_view index = name.substr(end_of_type + 1);
  return end_of_type > 0 && name[end_of_type] == ':' && !index.empty() && index.size() <= 3 &&
         index.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

Value::Value(Complex value) : Value(Kind::Complex, box(value)) {}
Value::Value(std::string value) : Value(Kind::String, box(std::move(value))) {}
Value::Value(const Sizes& sizes) : Value(Kind::List, box(Values(sizes.begin(), sizes.end()))) {}
Value::Value(const Ref<Dict>& dict) : Value(Kind::Dict, dict) {}
Value::Value(const Ref<Object>& object) : Value(Kind::Object, object) {}
Value::Value(const Ref<Capsule>& capsule) : Value(Kind::Capsule, capsule) {}
Value Value::list(Values items) { return {Kind::List, box(std::move(items))}; }
Value Value::tuple(Values items) { return {Kind::Tuple, box(std::move(items))}; }

Value Value::device() {
  static const Value cpu = device("cpu");
  return cpu;
}

Value Value::device(std::string_view name) {
  if (!is_device_name(name)) fail("expected a device such as 'cpu' or 'cuda:0', found '{}'", name);
  Value value(std::bit_cast<intptr_t>(Symbol(name)));
  value.kind_ = Kind::Device;
  return value;
}

Value::Value(const Value& other) : kind_(other.kind_), int_(0) {
  if (is_tensor()) {
    new (&tensor_) Tensor(other.tensor_);
  } else if (is_counted()) {
    new (&counted_) Ref<Counted>(other.counted_);
  } else if (is_float()) {
    float_ = other.float_;
  } else {
    int_ = other.int_;
  }
}

Value::Value(Value&& other) noexcept : Value() { take(other); }

Value& Value::operator=(const Value& other) { return *this = Value(other); }

Value& Value::operator=(Value&& other) noexcept {
  Value incoming(std::move(other));  // `other` may live inside what this value owns
  if (is_counted()) destroy();
  take(incoming);
  return *this;
}

// Moves `other` into this value, which holds nothing, and leaves None behind.
void Value::take(Value& other) noexcept {
  kind_ = other.kind_;
  if (is_tensor()) {
    new (&tensor_) Tensor(std::move(other.tensor_));
  } else if (is_counted()) {
    new (&counted_) Ref<Counted>(std::move(other.counted_));
  } else if (is_float()) {
    float_ = other.float_;
  } else {
    int_ = other.int_;
  }
  other.kind_ = Kind::None;
  other.int_ = 0;
}

void Value::destroy() noexcept {
  if (is_tensor()) {
    tensor_.~Tensor();
  } else {
    counted_.~Ref();
  }
}

Complex Value::to_complex() const { return is_complex() ? unbox<Complex>(counted_) : Complex{to_float(), 0}; }
const std::string& Value::string() const { return unbox<std::string>(expect(Kind::String).counted_); }
std::string_view Value::device_name() const {
  return std::bit_cast<Symbol>(static_cast<intptr_t>(expect(Kind::Device).int_)).str();
}
Values& Value::items() const { return unbox<Values>(is_tuple() ? counted_ : expect(Kind::List).counted_); }
Dict& Value::dict() const { return static_cast<Dict&>(*expect(Kind::Dict).counted_); }
Object& Value::object() const { return static_cast<Object&>(*expect(Kind::Object).counted_); }

void Value::wrong_kind(Kind expected) const {
  if (is_object())
    fail("expected {}, found {}", expected, static_cast<const Object&>(*counted_).type->name());
  const auto* native = capsule<Capsule>();
  fail("expected {}, found {}", expected, native ? native->describe() : to_string(kind_));
}

std::string to_string(Value::Kind kind) {
  constexpr const char* kNames[] = {"None", "bool", "int",   "float", "Device", "Tensor",       "complex",
                                    "str",  "list", "tuple", "dict",  "object", "native object"};
  return kNames[static_cast<int>(kind)];
}

void reserve_items(const Value& list, size_t length, const Value& item) {
  if (!Budget::current() || !list.is_sequence()) return;
  const auto* counted = static_cast<const Counted*>(list.identity());
  static_cast<Box<Values>*>(const_cast<Counted*>(counted))->charge.raise_to(length * footprint_as_item(item));
}

Ref<Object> counted_object(const Class* type, Values slots) {
  return make_ref<CountedObject>(type, std::move(slots));
}

Value map_items(const Value& sequence, FunctionRef<Value(const Value&)> change) {
  const Descent descent(sequence);
  Values items;
  items.reserve(sequence.items().size());
  for (const Value& item : sequence.items()) items.push_back(change(item));
  return sequence.is_list() ? Value::list(std::move(items)) : Value::tuple(std::move(items));
}

bool identical(const Value& a, const Value& b) {
  using enum Value::Kind;
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Bool:
    case Int: return a.to_int() == b.to_int();
    case Float: return bits(a.to_float()) == bits(b.to_float());
    case Complex:
      return bits(a.to_complex().real) == bits(b.to_complex().real) &&
             bits(a.to_complex().imag) == bits(b.to_complex().imag);
    case Device: return a.device_name() == b.device_name();
    case String: return a.string() == b.string();
    case List:
    case Tuple: {
      const Descent descent(a);
      return std::ranges::equal(a.items(), b.items(), identical);
    }
    default: return a.identity() == b.identity();
  }
}

size_t hash_of(const Value& value) {
  if (value.is_string()) return std::hash<std::string>()(value.string());
  if (value.is_int() || value.is_bool()) return static_cast<size_t>(value.to_int());
  if (value.is_number()) return std::hash<double>()(value.to_complex().real);
  if (!value.is_sequence()) return std::hash<const void*>()(value.identity());
  const Descent descent(value);
  size_t hash = value.items().size();
  for (const Value& item : value.items()) hash = hash * 1000003 + hash_of(item);
  return hash;
}

}  // namespace rl
