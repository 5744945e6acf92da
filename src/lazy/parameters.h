#pragma once

#include <unordered_map>

#include "lazy/node.h"

namespace rl::lazy {

// Which held variables stand for modules' tensors. A write to the tensor ends that, as does the loss of the
// variable's last holder.
class Parameters {
 public:
  Variable* find(const Tensor& tensor) const;
  // The variable has the tensor's elements.
  void bind(const Tensor& tensor, Variable& variable);
  void forget(const Variable& variable);

 private:
  struct Binding {
    Tensor view;  // keeps the storage's address from being used again
    uint64_t version;
    Variable* variable;
  };

  std::unordered_multimap<const Storage*, Binding> bindings_;
  std::unordered_multimap<const Variable*, const Storage*> storages_;
};

// Whether two tensors are the same elements in the same arrangement.
bool is_same_view(const Tensor& a, const Tensor& b);

}  // namespace rl::lazy
