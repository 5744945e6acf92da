#include "ir/quantized.h"

#include "base/error.h"
#include "ir/symbolic.h"
#include "ir/unit.h"

namespace rl::ir {
namespace {

const ClassType* make_class() {
  auto* type = new ClassType("quantized tensor", ClassType::Flavor::Class);
  for (const char* name : {"levels", "scale", "zero_point", "dtype"})
    type->add_field({name, Type::of(Type::Kind::Any)});
  return type;
}

const ClassType* quantized_class() {
  // Never destroyed, since a model may outlive static objects.
  static const ClassType* const type = make_class();
  return type;
}

}  // namespace

bool is_quantized(const Value& value) {
  return value.is_object() && value.object().type == quantized_class();
}

Value to_value(const Quantized& tensor) {
  return Value(make_ref<Object>(quantized_class(),
                                Values{tensor.levels, tensor.scale, tensor.zero_point, tensor.dtype}));
}

Quantized quantized_of(const Value& value) {
  if (!is_quantized(value)) {
    const auto* capsule = value.capsule<Capsule>();
    fail("expected a quantized tensor, found {}", capsule ? capsule->describe() : to_string(kind_of(value)));
  }
  const Values& slots = value.object().slots;
  return {slots[0], slots[1], slots[2], slots[3]};
}

}  // namespace rl::ir
