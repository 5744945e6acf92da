// Tensors to and from NumPy and PyTorch, without copies.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "relight/relight.h"

namespace relight::python {

namespace nb = nanobind;

void import_numpy();

// Drops a reference, on any thread, and even after the interpreter has gone.
void release(PyObject* object);

// Nothing unless the object is an array.
std::optional<Tensor> from_numpy(nb::handle object);
bool is_numpy_scalar(nb::handle object);
// NumPy has no bfloat16, so that becomes float32, which holds it exactly.
nb::object to_numpy(const Tensor& tensor, bool writable);

// Nothing unless the object is a torch.Tensor. It never imports torch.
std::optional<Tensor> from_torch(nb::handle object);
// What a method expects for a torch.dtype or a torch.device, if the object is one.
std::optional<Value> from_torch_constant(nb::handle object);
// Only once torch is imported. PyTorch has no read-only tensors, so it is trusted not to write to one.
nb::object to_torch(const Tensor& tensor);
nb::object torch_device(const std::string& name);

inline std::string printed(nb::handle object) { return nb::str(object).c_str(); }

// A capsule that keeps the tensor's elements alive.
inline nb::capsule keeper_of(const Tensor& tensor) {
  return {new Tensor(tensor), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); }};
}

inline constexpr size_t kMaxRank = 64;

}  // namespace relight::python
