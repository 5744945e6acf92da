#include "ops/args.h"

#include "ir/shape_context.h"

namespace rl::ops {
namespace {

const Value& pinned_scalar(const Value& value) {
  const auto* slot = value.capsule<ir::SymbolicSlot>();
  return slot ? slot->context.pin(slot->slot) : value;
}

}  // namespace

std::vector<TensorSpec> Args::specs(size_t index) const {
  std::vector<TensorSpec> specs;
  specs.reserve(values_[index].items().size());
  for (const Value& item : values_[index].items()) specs.push_back(ir::spec_of(item));
  return specs;
}

Shape Args::shape(size_t index) const {
  Shape shape;
  for (const Value& item : values_[index].items()) shape.push_back(ir::dim_of(item));
  return shape;
}

Sizes Args::integers(size_t index) const {
  Sizes integers;
  for (const Value& item : values_[index].items()) integers.push_back(ir::dim_of(item).pin());
  return integers;
}

double Args::real(size_t index) const { return concrete(index).to_float(); }
const std::string& Args::string(size_t index) const { return pinned_scalar(values_[index]).string(); }

DType Args::dtype_or(size_t index, DType otherwise) const {
  return has(index) ? dtype_from_code(integer(index)) : otherwise;
}

std::vector<Tensor> Args::tensors(size_t index) const {
  std::vector<Tensor> tensors;
  tensors.reserve(values_[index].items().size());
  for (const Value& item : values_[index].items()) tensors.push_back(item.tensor());
  return tensors;
}

}  // namespace rl::ops
