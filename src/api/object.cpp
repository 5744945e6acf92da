#include "api/arguments.h"
#include "api/copies.h"

namespace rl::api {
namespace {

const Value* find_constant(const ir::ClassType& type, std::string_view name) {
  for (const auto& [constant, value] : type.constants) {
    if (constant == name) return &value;
  }
  return nullptr;
}

// Another clone may be defining methods, so reading them takes the unit's lock.
std::vector<std::string> method_names_of(ir::Unit& unit, const ir::ClassType& type) {
  const std::lock_guard lock(unit.mutex());
  std::vector<std::string> names;
  for (const auto& method : type.methods()) names.push_back(method->name());
  return names;
}

std::string getter_of(std::string_view property) { return text("__{}_getter", property); }
std::string setter_of(std::string_view property) { return text("__{}_setter", property); }

[[noreturn]] void no_attribute(const ir::ClassType& type, std::string_view name) {
  fail("{} has no attribute '{}'", type.short_name(), name);
}

}  // namespace

Owner child_of(const Receiver& parent, std::string_view field, Value object) {
  std::string path = parent.path.empty() ? std::string(field) : text("{}.{}", parent.path, field);
  return std::make_shared<Receiver>(
      Receiver{.model = parent.model, .object = std::move(object), .path = std::move(path)});
}

const ir::Function& require_method(ir::Unit& unit, const ir::ClassType& type, std::string_view name) {
  const std::lock_guard lock(unit.mutex());
  if (const ir::Function* method = type.find_method(name)) return *method;
  const std::string known = join(method_names_of(unit, type), ", ", std::identity());
  fail("{} has no method '{}'; it has {}", type.short_name(), name, known.empty() ? "none" : known);
}

}  // namespace rl::api

namespace relight {

using detail::Access;
using rl::api::guarded;

std::string Object::class_name() const { return receiver_->type().name(); }

bool Object::is_module() const { return receiver_->type().is_module(); }

std::vector<std::string> Object::attribute_names() const {
  std::vector<std::string> names;
  for (const auto& field : receiver_->type().fields()) names.push_back(field.name);
  for (const auto& constant : receiver_->type().constants) names.push_back(constant.first);
  return names;
}

bool Object::has_attribute(std::string_view name) const {
  return receiver_->type().find_field(name) || rl::api::find_constant(receiver_->type(), name) ||
         has_method(rl::api::getter_of(name));
}

Value Object::attribute(std::string_view name) const {
  return guarded([&]() -> Value {
    const auto lock = receiver_->lock();
    const rl::ir::ClassType& type = receiver_->type();
    const std::optional<size_t> slot = type.find_field(name);
    const rl::Value* value =
        slot ? &receiver_->object.object().slots.at(*slot) : rl::api::find_constant(type, name);
    if (!value && has_attribute(name)) return get_method(rl::api::getter_of(name))();
    if (!value) rl::api::no_attribute(type, name);
    if (value->is_object()) return Access::object(rl::api::child_of(*receiver_, name, *value));
    return rl::api::publish(rl::api::map_tensors(*value, &rl::api::snapshot), receiver_,
                            slot ? type.fields()[*slot].type.get() : nullptr);
  });
}

void Object::set_attribute(std::string_view name, const Value& value) const {
  guarded([&] {
    const rl::ir::ClassType& type = receiver_->type();
    const std::optional<size_t> slot = type.find_field(name);
    if (!slot && has_method(rl::api::setter_of(name))) {
      const rl::api::Held& held = Access::open(value);
      const Value copy =
          rl::api::publish(rl::api::map_tensors(held.value, &rl::api::weight_copy), held.owner);
      get_method(rl::api::setter_of(name))({copy});
      return;
    }
    if (!slot && !has_attribute(name)) rl::api::no_attribute(type, name);
    if (!slot || type.flavor == rl::ir::ClassType::Flavor::Enum) {
      rl::fail("attribute '{}' of {} is read-only", name, type.short_name());
    }
    const rl::ir::Type& wanted = *type.fields()[*slot].type;
    const std::optional<rl::Value> fitted = rl::api::admitted(value, wanted, *receiver_->model);
    if (!fitted) rl::fail("attribute '{}' must be {}, got {}", name, wanted, rl::api::type_name_of(value));
    if (rl::api::holds_object(*fitted) && Access::open(value).owner->model != receiver_->model) {
      rl::fail("attribute '{}' cannot take an object of another clone: the two would share its state", name);
    }
    rl::Value copy = rl::api::map_tensors(*fitted, &rl::api::weight_copy);
    const auto lock = receiver_->lock();
    receiver_->object.object().slots.at(*slot) = std::move(copy);
  });
}

std::vector<std::string> Object::method_names() const {
  return rl::api::method_names_of(*receiver_->model->unit, receiver_->type());
}

bool Object::has_method(std::string_view name) const {
  const std::lock_guard lock(receiver_->model->unit->mutex());
  return receiver_->type().find_method(name) != nullptr;
}

Method Object::get_method(std::string_view name) const {
  return guarded([&] {
    return Access::method(receiver_,
                          rl::api::require_method(*receiver_->model->unit, receiver_->type(), name));
  });
}

}  // namespace relight
