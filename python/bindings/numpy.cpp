#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "gil.h"

namespace relight::python {
namespace {

struct NumpyType {
  DType dtype;
  char kind;
  npy_intp size;
  int number;
};

constexpr NumpyType kNumpyTypes[] = {
    {DType::Float32, 'f', 4, NPY_FLOAT32},
    {DType::Int64, 'i', 8, NPY_INT64},
    {DType::Float64, 'f', 8, NPY_FLOAT64},
    {DType::Bool, 'b', 1, NPY_BOOL},
    {DType::Int32, 'i', 4, NPY_INT32},
    {DType::UInt8, 'u', 1, NPY_UINT8},
    {DType::Int8, 'i', 1, NPY_INT8},
    {DType::Int16, 'i', 2, NPY_INT16},
    {DType::Float16, 'f', 2, NPY_FLOAT16},
    {DType::Complex64, 'c', 8, NPY_COMPLEX64},
    {DType::Complex128, 'c', 16, NPY_COMPLEX128},
};

const NumpyType& type_of(PyArrayObject* array) {
  PyArray_Descr* descriptor = PyArray_DESCR(array);
  for (const NumpyType& type : kNumpyTypes) {
    const bool matches = type.kind == descriptor->kind && type.size == PyArray_ITEMSIZE(array);
    if (matches && !PyArray_ISUSERDEF(array)) return type;
  }
  throw Error("a model cannot take an array of " + printed(reinterpret_cast<PyObject*>(descriptor)) +
              ": a tensor holds bool, uint8, or signed integer, floating or complex numbers");
}

bool is_usable_stride(npy_intp stride, npy_intp element) {
  return stride >= 0 && (stride & (element - 1)) == 0;
}

bool can_borrow(PyArrayObject* array) {
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    const bool usable = is_usable_stride(PyArray_STRIDE(array, axis), PyArray_ITEMSIZE(array));
    if (!usable && PyArray_DIM(array, axis) > 1) return false;
  }
  return PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
}

Tensor borrowed(PyArrayObject* array, const NumpyType& type, bool writable) {
  const size_t rank = PyArray_NDIM(array);
  if (rank > kMaxRank) throw Error("an array has too many dimensions");
  std::array<int64_t, kMaxRank> shape;
  std::array<int64_t, kMaxRank> strides;
  for (size_t axis = 0; axis < rank; ++axis) {
    const npy_intp stride = PyArray_STRIDES(array)[axis];
    shape[axis] = PyArray_DIMS(array)[axis];
    strides[axis] = is_usable_stride(stride, type.size) ? stride / type.size : 1;
  }
  auto* object = reinterpret_cast<PyObject*>(array);
  const auto borrow = [&](auto* data) {
    return Tensor::borrow(data, type.dtype, std::span<const int64_t>(shape.data(), rank),
                          std::span<const int64_t>(strides.data(), rank), [object] { release(object); });
  };
  void* data = PyArray_DATA(array);
  const Tensor tensor = writable ? borrow(data) : borrow(static_cast<const void*>(data));
  Py_INCREF(object);
  return tensor;
}

}  // namespace

void release(PyObject* object) {
  if (!nb::is_alive()) return;
  const GilHeld gil;
  Py_DECREF(object);
}

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

std::optional<Tensor> from_numpy(nb::handle object) {
  if (!PyArray_Check(object.ptr())) return std::nullopt;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const NumpyType& type = type_of(array);
  if (can_borrow(array)) return borrowed(array, type, PyArray_ISWRITEABLE(array));
  // A write to the copy would be lost, so it is read-only.
  const nb::object copy = nb::steal(
      PyArray_FromArray(array, PyArray_DescrFromType(type.number), NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY));
  if (!copy) throw nb::python_error();
  return borrowed(reinterpret_cast<PyArrayObject*>(copy.ptr()), type, false);
}

bool is_numpy_scalar(nb::handle object) {
  return PyArray_IsScalar(object.ptr(), Number) || PyArray_IsScalar(object.ptr(), Bool);
}

nb::object to_numpy(const Tensor& tensor, bool writable) {
  const NumpyType* type = std::ranges::find(kNumpyTypes, tensor.dtype(), &NumpyType::dtype);
  if (type == std::end(kNumpyTypes)) return to_numpy(tensor.copy(DType::Float32), writable);
  const std::span<const int64_t> sizes = tensor.shape();
  std::array<npy_intp, kMaxRank> shape;
  std::array<npy_intp, kMaxRank> strides;
  std::ranges::copy(sizes, shape.begin());
  std::ranges::transform(tensor.strides(), strides.begin(),
                         [&](int64_t stride) { return stride * type->size; });
  void* data = writable ? tensor.mutable_raw_data() : const_cast<void*>(tensor.raw_data());
  nb::capsule keeper = keeper_of(tensor);
  nb::object array = nb::steal(
      PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(type->number), static_cast<int>(sizes.size()),
                           shape.data(), strides.data(), data, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array ||
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), keeper.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace relight::python
