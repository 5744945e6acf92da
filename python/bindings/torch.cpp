#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

#include "arrays.h"
#include "relight/gradients.h"

namespace relight::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct DLPackType {
  DType dtype;
  Code code;
  uint8_t bits;

  nb::dlpack::dtype described() const { return {static_cast<uint8_t>(code), bits, 1}; }
};

constexpr DLPackType kDLPackTypes[] = {
    {DType::Float32, Code::Float, 32},     {DType::Int64, Code::Int, 64},
    {DType::Float64, Code::Float, 64},     {DType::Bool, Code::Bool, 8},
    {DType::Int32, Code::Int, 32},         {DType::UInt8, Code::UInt, 8},
    {DType::Int8, Code::Int, 8},           {DType::Int16, Code::Int, 16},
    {DType::Float16, Code::Float, 16},     {DType::BFloat16, Code::Bfloat, 16},
    {DType::Complex64, Code::Complex, 64}, {DType::Complex128, Code::Complex, 128},
};

// What a call needs from torch, looked up once.
struct Torch {
  explicit Torch(nb::handle torch)
      : module(nb::borrow(torch)),
        tensor_class(torch.attr("Tensor")),
        to_dlpack(torch.attr("utils").attr("dlpack").attr("to_dlpack")),
        from_dlpack(torch.attr("from_dlpack")),
        is_neg(tensor_class.attr("is_neg")),
        is_conj(tensor_class.attr("is_conj")) {}

  nb::object module;
  nb::object tensor_class;
  nb::object to_dlpack;
  nb::object from_dlpack;
  nb::object is_neg;
  nb::object is_conj;
  nb::object requires_grad = nb::steal(PyUnicode_InternFromString("requires_grad"));
};

// Null unless the program has imported torch. Never freed, since Python may be gone by then.
const Torch* imported_torch() {
  static const Torch* torch = nullptr;
  if (torch) return torch;
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (module && nb::hasattr(module, "Tensor")) torch = new Torch(module);
  return torch;
}

nb::ndarray<> exported(const Torch& torch, nb::handle tensor) {
  nb::ndarray<> array;
  try {
    array = nb::cast<nb::ndarray<>>(torch.to_dlpack(tensor), false);
  } catch (const nb::python_error& error) {
    throw Error("a model takes only dense tensors on the CPU: " + printed(error.value()));
  }
  if (array.device_type() != nb::device::cpu::value) {
    throw Error("a model takes only tensors on the CPU, got one on " + printed(tensor.attr("device")));
  }
  return array;
}

Tensor borrowed(const Torch& torch, nb::handle tensor, bool writable) {
  const nb::ndarray<> array = exported(torch, tensor);
  const DLPackType* type = std::ranges::find(kDLPackTypes, array.dtype(), &DLPackType::described);
  if (type == std::end(kDLPackTypes)) {
    throw Error("a model cannot take a tensor of " + printed(tensor.attr("dtype")));
  }
  const auto borrow = [&](auto* data) {
    // The array takes the GIL by itself when its last copy goes.
    return Tensor::borrow(data, type->dtype, std::span(array.shape_ptr(), array.ndim()),
                          std::span(array.stride_ptr(), array.ndim()), [array] {});
  };
  const Tensor elements = writable ? borrow(array.data()) : borrow(static_cast<const void*>(array.data()));
  return nb::getattr(tensor, torch.requires_grad).is(Py_True) ? requires_grad(elements) : elements;
}

}  // namespace

std::optional<Tensor> from_torch(nb::handle object) {
  const Torch* torch = imported_torch();
  if (!torch ||
      !PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch->tensor_class.ptr()))) {
    return std::nullopt;
  }
  // PyTorch negates and conjugates lazily, and DLPack would hand over the elements as they were.
  if (torch->is_neg(object).is(Py_True) || torch->is_conj(object).is(Py_True)) {
    return borrowed(*torch, object.attr("resolve_neg")().attr("resolve_conj")(), false);
  }
  return borrowed(*torch, object, true);
}

std::optional<Value> from_torch_constant(nb::handle object) {
  const Torch* torch = imported_torch();
  if (!torch) return std::nullopt;
  if (nb::isinstance(object, torch->module.attr("device"))) return printed(object.attr("type"));
  for (const DLPackType& type : kDLPackTypes) {
    if (object.is(torch->module.attr(to_string(type.dtype).c_str()))) return static_cast<int>(type.dtype);
  }
  return std::nullopt;
}

nb::object to_torch(const Tensor& tensor) {
  std::array<size_t, kMaxRank> shape;
  std::ranges::copy(tensor.shape(), shape.begin());
  const DLPackType* type = std::ranges::find(kDLPackTypes, tensor.dtype(), &DLPackType::dtype);
  void* data = tensor.is_writable() ? tensor.mutable_raw_data() : const_cast<void*>(tensor.raw_data());
  nb::ndarray<> array(data, tensor.shape().size(), shape.data(), keeper_of(tensor), tensor.strides().data(),
                      type->described());
  return imported_torch()->from_dlpack(array.cast(nb::rv_policy::reference));
}

nb::object torch_device(const std::string& name) {
  return imported_torch()->module.attr("device")(name.c_str());
}

}  // namespace relight::python
