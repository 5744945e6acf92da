#include "lazy/parameters.h"

namespace rl::lazy {

bool is_same_view(const Tensor& a, const Tensor& b) {
  return &a.storage() == &b.storage() && a.offset() == b.offset() && a.dtype() == b.dtype() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

Variable* Parameters::find(const Tensor& tensor) const {
  for (auto [entry, end] = bindings_.equal_range(&tensor.storage()); entry != end; ++entry) {
    const Binding& binding = entry->second;
    if (binding.version == tensor.storage().version() && is_same_view(binding.view, tensor))
      return binding.variable;
  }
  return nullptr;
}

void Parameters::bind(const Tensor& tensor, Variable& variable) {
  const Storage* storage = &tensor.storage();
  variable.is_parameter = true;
  for (auto [entry, end] = bindings_.equal_range(storage); entry != end; ++entry) {
    Binding& binding = entry->second;
    if (binding.variable != &variable || !is_same_view(binding.view, tensor)) continue;
    binding.version = storage->version();
    return;
  }
  const Tensor view = tensor.view(tensor.sizes(), tensor.strides(), tensor.offset());
  bindings_.emplace(storage, Binding{view, storage->version(), &variable});
  storages_.emplace(&variable, storage);
}

void Parameters::forget(const Variable& variable) {
  for (auto [known, last] = storages_.equal_range(&variable); known != last; ++known) {
    for (auto [entry, end] = bindings_.equal_range(known->second); entry != end;)
      entry = entry->second.variable == &variable ? bindings_.erase(entry) : std::next(entry);
  }
  storages_.erase(&variable);
}

}  // namespace rl::lazy
