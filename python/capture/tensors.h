// Reads torch's tensors and lazy arrays through their Python attributes, so that neither library is linked.
#pragma once

#include "program.h"

namespace relight::python::capture {

// Exactly Tensor, Parameter or lazy.Array: a subclass may give operators another meaning.
bool is_tensor_type(PyTypeObject* type);
bool is_lazy(PyTypeObject* type);

// Nothing for a tensor that a graph cannot read where it lies.
std::optional<Form> form_of(const Py& tensor);
bool has_form(const Py& tensor, const Form& form);
void* address_of(const Py& tensor);
// PyTorch's count of the writes to it, which misses those through .data. Not for an inference tensor.
int64_t version_of(const Py& tensor);
// The caller keeps the torch tensor alive.
Tensor borrow(const Py& tensor, const Form& form);

}  // namespace relight::python::capture
