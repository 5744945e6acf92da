// Values and types as Python.
#pragma once

#include "export/pytorch/syntax.h"
#include "ir/type.h"

namespace rl::pytorch {

// Spells a tensor or an object, which have no literals.
using SpellOther = FunctionRef<ExprPtr(const Value&)>;

ExprPtr literal_of(const Value& value, SpellOther other);
// Throws at a tensor or an object.
ExprPtr literal_of(const Value& value);
ExprPtr dtype_literal(int64_t code);
// torch.tensor(...) with all the elements. Throws if there are too many.
ExprPtr tensor_literal(const Tensor& tensor);
// A tensor with the same dtype, sizes and order of dimensions, whose elements are yet to be loaded.
ExprPtr blank_like(const Tensor& tensor);

// Null for a type that names a class.
ExprPtr annotation_of(const ir::Type& type);

}  // namespace rl::pytorch
