// A module's submodules, parameters and buffers.
#include <algorithm>
#include <set>

#include "api/copies.h"
#include "api/handles.h"
#include "base/convert.h"

namespace rl::api {
namespace {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

struct Named {
  std::string name;  // counted from where the walk began
  Owner module;
};

bool is_module(const Value& value) { return value.is_object() && ir::class_of(value.object()).is_module(); }

std::string joined_name(const std::string& prefix, const std::string& name) {
  return prefix.empty() ? name : prefix + "." + name;
}

// A module that is held in two places is listed under both names.
void list_modules(const Named& parent, int depth, std::vector<Named>& modules) {
  constexpr int kMaxDepth = 200;
  constexpr size_t kMaxModules = size_t{1} << 18;
  if (depth > kMaxDepth) fail("modules are nested more than {} levels deep", kMaxDepth);
  if (modules.size() == kMaxModules) fail("the model has more than {} submodules", kMaxModules);
  modules.push_back(parent);
  const Values& slots = parent.module->object.object().slots;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (!is_module(slots[slot])) continue;
    const std::string& name = parent.module->type().fields().at(slot).name;
    list_modules({joined_name(parent.name, name), child_of(*parent.module, name, slots[slot])}, depth + 1,
                 modules);
  }
}

std::vector<Named> modules_under(const Owner& root) {
  std::vector<Named> modules;
  list_modules({"", root}, 0, modules);
  return modules;
}

// In PyTorch's order: each module's parameters, then its buffers.
NamedTensors tensors_under(const Owner& root) {
  NamedTensors tensors;
  for (const auto& [name, module] : modules_under(root)) {
    const Values& slots = module->object.object().slots;
    for (const auto role : {ir::ClassType::Role::Parameter, ir::ClassType::Role::Buffer}) {
      for (size_t slot = 0; slot < slots.size(); ++slot) {
        const ir::ClassType::Field& field = module->type().fields().at(slot);
        if (field.role != role || !slots[slot].is_tensor()) continue;
        tensors.emplace_back(joined_name(name, field.name), slots[slot].tensor());
      }
    }
  }
  return tensors;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kShown = 5;
  const std::string shown =
      join(std::span(names).first(std::min(names.size(), kShown)), ", ", std::identity());
  return names.size() > kShown ? text("{} and {} more", shown, names.size() - kShown) : shown;
}

using Targets = std::map<std::string, Tensor>;

void check_keys(const Targets& targets, const relight::StateDict& state, bool strict) {
  std::set<std::string> given;
  std::vector<std::string> unknown;
  std::vector<std::string> missing;
  for (const auto& entry : state) {
    given.insert(entry.first);
    if (!targets.contains(entry.first)) unknown.push_back(entry.first);
  }
  for (const auto& entry : targets) {
    if (strict && !given.contains(entry.first)) missing.push_back(entry.first);
  }
  std::vector<std::string> faults;
  if (!missing.empty()) faults.push_back("lacks " + some_of(missing));
  if (!unknown.empty()) faults.push_back("has keys that the module lacks: " + some_of(unknown));
  if (!faults.empty()) fail("the state dict {}", join(faults, "; it ", std::identity()));
}

void check_fit(const std::string& name, const Tensor& source, const Tensor& target) {
  if (source.sizes() == target.sizes() && can_cast(source.dtype(), target.dtype())) return;
  fail("{} must be {}{}, got {}{}", name, target.dtype(), target.sizes(), source.dtype(), source.sizes());
}

// Writes in place, so that tied weights and the lists that hold a parameter all see the change.
void overwrite(const Tensor& source, const Tensor& target) {
  if (target.storage().is_foreign()) {  // the model kept an argument, whose memory is the caller's
    target.become(converted(source, target.dtype()));
  } else {
    copy_elements(may_overlap(source, target) ? converted(source, source.dtype()) : source, target);
  }
  target.storage().mark_as_weight();
}

}  // namespace
}  // namespace rl::api

namespace relight {

using detail::Access;
using rl::api::guarded;

Module Module::train(bool training) const {
  guarded([&] {
    const auto lock = Access::owner(*this)->lock();
    for (const auto& [name, module] : rl::api::modules_under(Access::owner(*this))) {
      if (const auto slot = module->type().find_field("training")) {
        module->object.object().slots.at(*slot) = training;
      }
    }
  });
  return *this;
}

Module Module::submodule(std::string_view path) const {
  if (path.empty()) return *this;
  const size_t dot = path.find('.');
  const std::string_view name = path.substr(0, dot);
  const Value value = attribute(name);
  if (!rl::api::is_module(Access::open(value).value)) {
    throw Error(rl::text("attribute '{}' is not a module", name));
  }
  const Module child(value.to_object());
  return dot == std::string_view::npos ? child : child.submodule(path.substr(dot + 1));
}

std::vector<std::pair<std::string, Module>> Module::named_modules() const {
  return guarded([&] {
    const auto lock = Access::owner(*this)->lock();
    std::vector<std::pair<std::string, Module>> modules;
    std::set<const void*> seen;
    for (const auto& [name, module] : rl::api::modules_under(Access::owner(*this))) {
      if (seen.insert(module->object.identity()).second) modules.emplace_back(name, Access::object(module));
    }
    return modules;
  });
}

StateDict Module::state_dict() const {
  return guarded([&] {
    const auto lock = Access::owner(*this)->lock();
    StateDict state;
    for (const auto& [name, tensor] : rl::api::tensors_under(Access::owner(*this))) {
      state.emplace_back(name, Access::tensor(rl::api::snapshot(tensor)));
    }
    return state;
  });
}

void Module::load_state_dict(const StateDict& state, bool strict) const {
  guarded([&] {
    const auto lock = Access::owner(*this)->lock();
    const rl::api::NamedTensors tensors = rl::api::tensors_under(Access::owner(*this));
    const rl::api::Targets targets(tensors.begin(), tensors.end());
    rl::api::check_keys(targets, state, strict);
    for (const auto& [name, source] : state) rl::api::check_fit(name, Access::open(source), targets.at(name));
    for (const auto& [name, source] : state) rl::api::overwrite(Access::open(source), targets.at(name));
  });
}

}  // namespace relight
