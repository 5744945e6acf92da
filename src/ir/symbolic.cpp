#include "ir/symbolic.h"

#include "base/descent.h"
#include "base/dict.h"
#include "base/error.h"
#include "ir/shape_context.h"

namespace rl::ir {

const Value& SymbolicSlot::hint() const { return context.hints()[slot]; }

Value to_value(Dim dim) {
  return dim.is_constant() ? Value(dim.hint()) : Value(Ref<Capsule>(make_ref<SymbolicInt>(dim)));
}

Value to_value(const Shape& shape) {
  Values items;
  items.reserve(shape.size());
  for (const Dim dim : shape) items.push_back(to_value(dim));
  return Value::list(std::move(items));
}

Value::Kind kind_of(const Value& value) {
  if (value.capsule<SymbolicTensor>()) return Value::Kind::Tensor;
  if (value.capsule<SymbolicInt>()) return Value::Kind::Int;
  if (const auto* slot = value.capsule<SymbolicSlot>()) return slot->hint().kind();
  return value.kind();
}

Dim dim_of(const Value& value) {
  if (const auto* symbolic = value.capsule<SymbolicInt>()) return symbolic->dim;
  return value.to_int();
}

TensorSpec spec_of(const Value& value) {
  if (const auto* symbolic = value.capsule<SymbolicTensor>()) return symbolic->spec;
  if (const auto* slot = value.capsule<SymbolicSlot>()) return TensorSpec(slot->hint().tensor());
  return TensorSpec(value.tensor());
}

bool is_symbolic(const Value& value) {
  const Descent descent(value);
  if (value.is_sequence()) return std::ranges::any_of(value.items(), is_symbolic);
  if (value.is_dict()) {
    return std::ranges::any_of(value.dict().entries(),
                               [](const auto& entry) { return is_symbolic(entry.second); });
  }
  return kind_of(value) != value.kind();
}

Value pinned(const Value& value) {
  if (!is_symbolic(value)) return value;
  if (const auto* symbolic = value.capsule<SymbolicInt>()) return symbolic->dim.pin();
  if (const auto* slot = value.capsule<SymbolicSlot>()) return slot->context.pin(slot->slot);
  if (!value.is_sequence()) fail("a {} is not known until the plan runs", kind_of(value));
  return map_items(value, &pinned);
}

}  // namespace rl::ir
