#include "tensors.h"

#include <algorithm>

#include "gil.h"

namespace relight::python::capture {
namespace {

Py get(const Py& object, const Py& name) { return checked(PyObject_GetAttr(object, name)); }
Py ask(const Py& object, const Py& name) {
  return checked(parking_at_exit([&] { return PyObject_CallMethodNoArgs(object, name); }));
}

std::vector<int64_t> integers(const Py& tuple) {
  std::vector<int64_t> values(tuple.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = tuple.at(i).to_int();
  return values;
}

Form lazy_form(const Py& array) {
  Form form{static_cast<DType>(get(array, NAME("_code")).to_int()), integers(get(array, NAME("shape")))};
  form.strides.resize(form.sizes.size(), 1);
  for (size_t axis = form.sizes.size(); axis-- > 1;) {
    form.strides[axis - 1] = form.strides[axis] * std::max<int64_t>(form.sizes[axis], 1);
  }
  return form;
}

std::optional<Form> torch_form(const Py& tensor) {
  const Py code = dict_item(GLUE("DTYPE_CODES"), get(tensor, NAME("dtype")));
  if (!code || !get(tensor, NAME("is_cpu")).to_bool() || get(tensor, NAME("is_sparse")).to_bool())
    return std::nullopt;
  Form form{static_cast<DType>(code.to_int()), integers(get(tensor, NAME("shape"))),
            integers(ask(tensor, NAME("stride"))), get(tensor, NAME("requires_grad")).to_bool()};
  // PyTorch negates and conjugates lazily.
  const bool is_complex = form.dtype == DType::Complex64 || form.dtype == DType::Complex128;
  if (ask(tensor, NAME("is_neg")).to_bool() || (is_complex && ask(tensor, NAME("is_conj")).to_bool()))
    return std::nullopt;
  return form;
}

}  // namespace

bool is_tensor_type(PyTypeObject* type) { return checked(PySet_Contains(GLUE("TENSOR_TYPES"), Py(type))); }
bool is_lazy(PyTypeObject* type) { return checked(PySet_Contains(GLUE("LAZY_TYPES"), Py(type))); }

std::optional<Form> form_of(const Py& tensor) {
  try {
    return is_lazy(tensor.type()) ? lazy_form(tensor) : torch_form(tensor);
  } catch (const Raised& raised) {
    if (!raised.matches(PyExc_Exception)) throw;
    return std::nullopt;  // a nested tensor has no shape, and a compressed one no strides
  }
}

bool has_form(const Py& tensor, const Form& form) { return form_of(tensor) == form; }

void* address_of(const Py& tensor) { return PyLong_AsVoidPtr(ask(tensor, NAME("data_ptr"))); }

int64_t version_of(const Py& tensor) { return get(tensor, NAME("_version")).to_int(); }

Tensor borrow(const Py& tensor, const Form& form) {
  void* address = address_of(tensor);
  if (!address && std::ranges::count(form.sizes, 0) == 0) throw Error("a tensor has no memory");
  return Tensor::borrow(address, form.dtype, form.sizes, form.strides);
}

}  // namespace relight::python::capture
