#include "export/build/stand_ins.h"

#include "base/dict.h"

namespace rl::layers {
namespace {

// TensorSpec's own way compares each size with zero.
ir::Shape row_major_strides(const ir::Shape& sizes) {
  ir::Shape strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis-- > 1;)
    strides[axis - 1] = sizes[axis].same_as(0) ? strides[axis] : strides[axis] * sizes[axis];
  return strides;
}

const Value* only_item(const Value& value) {
  if (value.is_list() && value.items().size() == 1) return value.items().data();
  if (value.is_dict() && value.dict().size() == 1) return &value.dict().entries()[0].second;
  return nullptr;
}

}  // namespace

TensorStandIn::TensorStandIn(DType dtype, const ir::Shape& sizes, Value memory)
    : SymbolicTensor({dtype, sizes, row_major_strides(sizes), 0}), memory(std::move(memory)) {}

TensorStandIn& tensor_of(const Value& value) {
  if (TensorStandIn* tensor = tensor_in(value)) return *tensor;
  require_expressible(value);
  const auto* capsule = value.capsule<Capsule>();
  cannot_export("expected a tensor, found {}", capsule ? capsule->describe() : to_string(value.kind()));
}

const RuntimeItems* runtime_items_of(const Value& value) {
  const Value* item = only_item(value);
  return item ? item->capsule<RuntimeItems>() : nullptr;
}

const Inexpressible* inexpressible_in(const Value& value) {
  const Value* item = only_item(value);
  const auto* found = (item ? *item : value).capsule<Inexpressible>();
  return found && (!item || found->is_whole) ? found : nullptr;
}

void require_expressible(const Value& value) {
  if (const Inexpressible* found = inexpressible_in(value)) throw found->refusal;
}

void for_each_part(const Value& value, FunctionRef<void(const Value&)> visit) {
  visit(value);
  if (value.is_sequence()) {
    for (const Value& item : value.items()) for_each_part(item, visit);
  } else if (value.is_dict()) {
    for (const Dict::Entry& entry : value.dict().entries()) for_each_part(entry.second, visit);
  }
}

std::optional<DType> number_dtype(const Value& value) {
  switch (ir::kind_of(value)) {
    case Value::Kind::Bool: return DType::Bool;
    case Value::Kind::Int: return DType::Int64;
    case Value::Kind::Float: return DType::Float64;
    default: return std::nullopt;
  }
}

bool is_same_value(const Value& a, const Value& b) {
  const auto* first = a.capsule<ir::SymbolicInt>();
  const auto* second = b.capsule<ir::SymbolicInt>();
  if (first && second) return first->dim.same_as(second->dim);
  return a.is_sequence() ? a.identity() == b.identity() : identical(a, b);
}

}  // namespace rl::layers
