// Between numbers and the elements of tensors.
#pragma once

#include "base/value.h"

namespace rl::ops {

// The element `offset` elements after the tensor's first, as a bool, an int, a float or a complex.
Value element_at(const Tensor& tensor, int64_t offset);
// Throws unless the tensor has exactly one element.
Value only_element(const Tensor& tensor);
bool is_nonzero(const Value& number);
// Drops a float's fraction. Throws if the rest is no int.
int64_t truncate_to_int(const Value& number);

// What torch.tensor() makes of a number of this kind: float32 for a float.
DType default_dtype(Value::Kind kind);
// Throws if the number is out of the dtype's range.
void store_number(const Value& number, DType dtype, std::byte* element);
Tensor scalar_tensor(const Value& number, DType dtype);

// Python's == and < on what lists hold. Both take stand-ins for anything but a tensor.
bool values_equal(const Value& a, const Value& b);
bool value_less(const Value& a, const Value& b);

}  // namespace rl::ops
