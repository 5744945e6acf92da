#include "api/copies.h"
#include "api/handles.h"
#include "base/dict.h"
#include "ir/quantized.h"

namespace rl::api {
namespace {

// The part of a declared type that describes this value: a union's member, or what a future gives.
const ir::Type* narrowed(const ir::Type* type, const Value& value) {
  if (type && type->is(ir::Type::Kind::Future)) return narrowed(type->elements()[0].get(), value);
  if (!type || !type->is(ir::Type::Kind::Union)) return type;
  for (const ir::TypePtr& member : type->elements()) {
    if (ir::conforms(value, *member)) return narrowed(member.get(), value);
  }
  return nullptr;
}

const ir::ClassType* named_tuple_of(const Held& held) {
  const ir::ClassType* type = held.type && held.value.is_tuple() ? held.type->class_type() : nullptr;
  return type && type->fields().size() == held.value.items().size() ? type : nullptr;
}

const ir::Type* element_type(const Held& held, size_t index) {
  if (const ir::ClassType* named = named_tuple_of(held)) return named->fields()[index].type.get();
  if (!held.type) return nullptr;
  if (held.type->is(ir::Type::Kind::List)) index = 0;
  return index < held.type->elements().size() ? held.type->elements()[index].get() : nullptr;
}

// Collects the items of a new container, and the owner of the objects among them.
class Gatherer {
 public:
  const Value& add(const relight::Value& item) {
    const Held& held = Access::open(item);
    if (!held.owner || !holds_object(held.value)) return held.value;
    if (owner && owner->model->unit != held.owner->model->unit) {
      fail("one container cannot hold objects of two different models");
    }
    owner = held.owner;
    return held.value;
  }

  Values add_all(std::span<const relight::Value> items) {
    Values values;
    values.reserve(items.size());
    for (const relight::Value& item : items) values.push_back(add(item));
    return values;
  }

  Owner owner;
};

}  // namespace

relight::Value publish(Value value, const Owner& owner, const ir::Type* type) {
  relight::Value published;
  Held& held = Access::open(published);
  if (value.is_sequence() || value.is_dict() || value.is_object()) {
    held.owner = owner;
    held.type = narrowed(type, value);
  }
  held.value = std::move(value);
  return published;
}

}  // namespace rl::api

namespace relight {

using detail::Access;
using rl::api::guarded;
using rl::api::Held;
using rl::api::publish;

Value::Value() noexcept { new (contents_) Held(); }
Value::Value(Kind kind, int64_t value) noexcept {
  new (contents_) Held{.value = kind == Kind::Bool ? rl::Value(value != 0) : rl::Value(value)};
}
Value::Value(double value) noexcept { new (contents_) Held{.value = value}; }
Value::Value(std::complex<double> value) {
  guarded([&] { new (contents_) Held{.value = rl::Complex{value.real(), value.imag()}}; });
}
Value::Value(std::string value) {
  guarded([&] { new (contents_) Held{.value = std::move(value)}; });
}
Value::Value(const Tensor& tensor) noexcept { new (contents_) Held{.value = Access::open(tensor)}; }
Value::Value(const Object& object) noexcept {
  new (contents_) Held{.owner = Access::owner(object), .value = Access::owner(object)->object};
}

Value Value::list(Span<Value> items) {
  return guarded([&] {
    rl::api::Gatherer gatherer;
    rl::Values values = gatherer.add_all(items);
    return publish(rl::Value::list(std::move(values)), gatherer.owner);
  });
}

Value Value::tuple(Span<Value> items) {
  return guarded([&] {
    rl::api::Gatherer gatherer;
    rl::Values values = gatherer.add_all(items);
    return publish(rl::Value::tuple(std::move(values)), gatherer.owner);
  });
}

Value Value::dict(Span<Entry> entries) {
  return guarded([&] {
    rl::api::Gatherer gatherer;
    const auto dict = rl::make_ref<rl::Dict>();
    for (const auto& [key, item] : entries) dict->set(gatherer.add(key), gatherer.add(item));
    return publish(rl::Value(dict), gatherer.owner);
  });
}

Value::Value(const Value& other) noexcept { new (contents_) Held(Access::open(other)); }
Value::Value(Value&& other) noexcept { new (contents_) Held(std::move(Access::open(other))); }

Value& Value::operator=(Value other) noexcept {
  std::swap(Access::open(*this), Access::open(other));
  return *this;
}

Value::~Value() { std::destroy_at(&Access::open(*this)); }

Value::Kind Value::kind() const {
  using Internal = rl::Value::Kind;
  switch (Access::open(*this).value.kind()) {
    case Internal::None: return Kind::None;
    case Internal::Bool: return Kind::Bool;
    case Internal::Int: return Kind::Int;
    case Internal::Float: return Kind::Float;
    case Internal::Complex: return Kind::Complex;
    case Internal::String: return Kind::String;
    case Internal::Device: return Kind::Device;
    case Internal::Tensor: return Kind::Tensor;
    case Internal::List: return Kind::List;
    case Internal::Tuple: return Kind::Tuple;
    case Internal::Dict: return Kind::Dict;
    case Internal::Object:
      return rl::ir::is_quantized(Access::open(*this).value) ? Kind::Opaque : Kind::Object;
    case Internal::Capsule: break;
  }
  return Kind::Opaque;
}

bool Value::to_bool() const {
  return guarded([&] { return Access::open(*this).value.to_bool(); });
}

int64_t Value::to_int() const {
  return guarded([&] { return Access::open(*this).value.to_int(); });
}

double Value::to_float() const {
  return guarded([&] { return Access::open(*this).value.to_float(); });
}

std::complex<double> Value::to_complex() const {
  const rl::Complex number = guarded([&] { return Access::open(*this).value.to_complex(); });
  return {number.real, number.imag};
}

std::string Value::to_string() const {
  const rl::Value& value = Access::open(*this).value;
  return guarded([&] { return kind() == Kind::Device ? std::string(value.device_name()) : value.string(); });
}

Tensor Value::to_tensor() const {
  return guarded([&] { return Access::tensor(Access::open(*this).value.tensor()); });
}

Object Value::to_object() const {
  return guarded([&] {
    const Held& held = Access::open(*this);
    const rl::Object& object = held.value.object();
    if (&object == &held.owner->object.object()) return Access::object(held.owner);
    return Access::object(std::make_shared<detail::Receiver>(
        detail::Receiver{.model = held.owner->model, .object = held.value, .path = held.owner->path}));
  });
}

std::vector<Value> Value::items() const {
  return guarded([&] {
    const Held& held = Access::open(*this);
    std::vector<Value> items;
    items.reserve(held.value.items().size());
    for (const rl::Value& item : held.value.items()) {
      items.push_back(publish(item, held.owner, rl::api::element_type(held, items.size())));
    }
    return items;
  });
}

std::vector<Value::Entry> Value::entries() const {
  return guarded([&] {
    const Held& held = Access::open(*this);
    std::vector<Entry> entries;
    for (const auto& [key, item] : held.value.dict().entries()) {
      entries.emplace_back(publish(key, held.owner),
                           publish(item, held.owner, rl::api::element_type(held, 1)));
    }
    return entries;
  });
}

std::string Value::tuple_name() const {
  const rl::ir::ClassType* type = rl::api::named_tuple_of(Access::open(*this));
  return type ? type->short_name() : std::string();
}

std::vector<std::string> Value::field_names() const {
  std::vector<std::string> names;
  if (const rl::ir::ClassType* type = rl::api::named_tuple_of(Access::open(*this))) {
    for (const auto& field : type->fields()) names.push_back(field.name);
  }
  return names;
}

}  // namespace relight
