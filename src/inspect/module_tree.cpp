#include "inspect/module_tree.h"

#include <unordered_map>
#include <unordered_set>

#include "base/dict.h"
#include "base/error.h"
#include "ir/opaque.h"
#include "ir/quantized.h"

namespace rl::inspect {
namespace {

using Role = ir::ClassType::Role;

constexpr size_t kMaxTreeDepth = 200;

class TensorSet {
 public:
  // Leaves out modules, which have sets of their own.
  void add(const Value& value, Role role, size_t depth = 0) {
    if (value.is_tensor()) return add(value.tensor(), role, element_size(value.tensor().dtype()));
    if (ir::is_quantized(value)) return add(ir::quantized_of(value).levels.tensor(), role, 1);
    if (depth > kMaxTreeDepth || !value.identity() || is_module(value) ||
        !seen_.insert(value.identity()).second)
      return;
    for (const Value& part : parts_of(value)) add(part, role, depth + 1);
  }

  void merge(const TensorSet& other) { held_.insert(other.held_.begin(), other.held_.end()); }

  Holdings holdings() const {
    Holdings sum{.tensors = std::ssize(held_)};
    for (const auto& [key, held] : held_) {
      const int64_t elements = std::get<2>(key);
      if (held.role == Role::Parameter) sum.parameters += elements;
      if (held.role == Role::Buffer) sum.buffers += elements;
      sum.bytes += held.bytes;
    }
    return sum;
  }

 private:
  struct Held {
    Role role;
    int64_t bytes;
  };

  static Values parts_of(const Value& value) {
    if (value.is_sequence()) return value.items();
    if (value.is_object()) return value.object().slots;
    if (const auto* native = value.capsule<ir::NativeObject>()) return {native->state};
    Values parts;
    if (value.is_dict()) {
      for (const Dict::Entry& entry : value.dict().entries()) parts.push_back(entry.second);
    }
    return parts;
  }

  void add(const Tensor& tensor, Role role, int64_t element_bytes) {
    const auto stored =
        static_cast<int64_t>(tensor.storage().size()) / element_bytes;  // fewer, if it is expanded
    Held& held = held_[{&tensor.storage(), tensor.offset(), tensor.numel()}];
    held = {held.role == Role::Plain ? role : held.role, std::min(tensor.numel(), stored) * element_bytes};
  }

  std::map<std::tuple<const Storage*, int64_t, int64_t>, Held> held_;
  std::unordered_set<const void*> seen_;
};

class TreeWalker {
 public:
  explicit TreeWalker(const Subject& subject) {
    for (const auto& [object, state] : subject.archive.pending_states) states_[&object.object()] = state;
    visit(subject.archive.root.object(), subject.path, 0);
  }

  std::vector<ModuleEntry> modules;

 private:
  const TensorSet& visit(const Object& module, const std::string& path, size_t depth) {
    const auto [entry, is_new] = sets_.try_emplace(&module);
    TensorSet& tensors = entry->second;
    if (!is_new) return tensors;
    if (depth > kMaxTreeDepth) fail("modules are nested more than {} levels deep", kMaxTreeDepth);
    const ir::ClassType& type = ir::class_of(module);
    const size_t index = modules.size();
    modules.push_back({path, type.short_name(), depth, {}, &module});
    for (size_t slot = 0; slot < module.slots.size(); ++slot) {
      const Value& value = module.slots[slot];
      const ir::ClassType::Field& field = type.fields().at(slot);
      if (is_module(value)) tensors.merge(visit(value.object(), joined_path(path, field.name), depth + 1));
      tensors.add(value, field.role);
    }
    if (const auto state = states_.find(&module); state != states_.end())
      tensors.add(state->second, Role::Plain);
    modules[index].holdings = tensors.holdings();
    return tensors;
  }

  std::unordered_map<const Object*, Value> states_;
  std::unordered_map<const Object*, TensorSet> sets_;
};

}  // namespace

std::vector<ModuleEntry> list_modules(const Subject& subject) { return TreeWalker(subject).modules; }

Holdings holdings_of(const Values& values) {
  TensorSet tensors;
  for (const Value& value : values) tensors.add(value, Role::Plain);
  return tensors.holdings();
}

}  // namespace rl::inspect
