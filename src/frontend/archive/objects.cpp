#include "frontend/archive/objects.h"

#include "base/dict.h"
#include "base/error.h"
#include "frontend/archive/quote.h"
#include "ir/opaque.h"

namespace rl::archive {
namespace {

using Flavor = ir::ClassType::Flavor;

std::string describe(const Value& value) {
  if (const auto* capsule = value.capsule<Capsule>()) return capsule->describe();
  return value.is_object() ? value.object().type->name() : to_string(value.kind());
}

Value attribute(const ir::ClassType& type, const ir::ClassType::Field& field, const Dict& attributes) {
  const Value* value = attributes.find(field.name);
  if (!value && field.name == "training" && field.type->is(ir::Type::Kind::Bool)) return false;
  if (!value) fail("the attribute {} of {} has no value", quote(field.name), type.short_name());
  if (!ir::conforms(*value, *field.type)) {
    fail("the attribute {} of {} is declared as {}, but holds another type: {}", quote(field.name),
         type.short_name(), *field.type, describe(*value));
  }
  return *value;
}

Value await_setstate(const ir::ClassType& type, const ir::Function& setstate, const Value& state,
                     std::vector<PendingState>& pending) {
  const std::vector<ir::Parameter>& parameters = setstate.schema().parameters;
  if (parameters.size() != 2) fail("{}.__setstate__ must take one argument, the state", type.short_name());
  if (!ir::conforms(state, *parameters[1].type)) {
    fail("{}.__setstate__ takes {}, but the saved state has another type: {}", type.short_name(),
         *parameters[1].type, describe(state));
  }
  Value object(make_ref<Object>(&type, Values(type.fields().size())));
  pending.push_back({object, state});
  return object;
}

}  // namespace

Value object_from_attributes(const ir::ClassType& type, const Dict& attributes) {
  Values slots;
  for (const ir::ClassType::Field& field : type.fields()) slots.push_back(attribute(type, field, attributes));
  return Value(make_ref<Object>(&type, std::move(slots)));
}

Value object_from_state(const ir::ClassType& type, const Value& state, std::vector<PendingState>& pending) {
  if (type.flavor == Flavor::Native)
    return Value(Ref<Capsule>(make_ref<ir::NativeObject>(type.name(), state)));
  if (type.flavor != Flavor::Module && type.flavor != Flavor::Class) {
    fail("malformed pickle: it instantiates {}, which is no module or class", type.short_name());
  }
  // Without __getstate__ PyTorch saves the attributes, and never calls __setstate__.
  const ir::Function* setstate = type.find_method("__setstate__");
  if (setstate && type.find_method("__getstate__")) return await_setstate(type, *setstate, state, pending);
  if (!state.is_dict()) {
    fail("malformed pickle: the attributes of {} should be a dict, not a {}", type.short_name(),
         state.kind());
  }
  return object_from_attributes(type, state.dict());
}

Value enum_member(const ir::ClassType& type, const Value& value) {
  const size_t slot = type.find_field("value").value();
  for (const auto& [name, member] : type.constants) {
    if (identical(member.object().slots[slot], value)) return member;
  }
  fail("the enum {} has no member with the saved value", type.short_name());
}

}  // namespace rl::archive
