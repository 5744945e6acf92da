#include "frontend/pt2/modules.h"

#include <algorithm>
#include <set>

#include "frontend/pt2/origins.h"
#include "ir/opaque.h"

namespace rl::pt2 {
namespace {

using Role = ir::ClassType::Role;

// What is not in PyTorch's state dict is a plain attribute.
Role role_of(const Choice& input_spec) {
  if (input_spec.tag == "parameter") return Role::Parameter;
  return input_spec.tag == "buffer" && input_spec.value.value("persistent", true) ? Role::Buffer
                                                                                  : Role::Plain;
}

}  // namespace

const std::string* weight_path(const Choice& input_spec) {
  const Json* path = find(input_spec.value, text("{}_name", input_spec.tag));
  return path ? &string_of(*path) : nullptr;
}

std::pair<std::string, std::string> split_path(const std::string& path) {
  if (std::cmp_greater(std::ranges::count(path, '.'), kMaxDepth)) {
    malformed("modules nest more than {} deep", kMaxDepth);
  }
  const size_t dot = path.rfind('.');
  if (dot == std::string::npos) return {"", path};
  return {path.substr(0, dot), path.substr(dot + 1)};
}

ModuleTree::ModuleTree(ir::Unit& unit, const Package& package) : unit_(unit) {
  const Json& graph_module = package.program.at("graph_module");
  note_class_names(graph_module.at("graph"), 0);
  module_at("");
  for (const Json& entry : list_of(graph_module.at("module_call_graph")))
    module_at(string_of(entry.at("fqn")));
  std::set<std::string> added;
  for (const Json& json : list_of(graph_module.at("signature").at("input_specs"))) {
    const Choice spec(json);
    const std::string* path = weight_path(spec);
    if (!path || !added.insert(*path).second) continue;
    const auto found = package.weights.find(*path);
    if (found == package.weights.end()) malformed("the file lacks the weight {}", quote(*path));
    add_weight(*path, found->second, role_of(spec));
  }
}

void ModuleTree::Module::add(const std::string& name, const Value& value, Role role) const {
  const bool is_opaque = value.capsule<ir::OpaqueTensor>();
  type->add_field({name, is_opaque ? ir::Type::of(ir::Type::Kind::Tensor) : ir::type_of(value), role});
  object->slots.push_back(value);
}

// Only the modules that ran have left their classes' names.
void ModuleTree::note_class_names(const Json& graph, size_t depth) {
  if (depth > kMaxDepth) malformed("graphs nest more than {} deep", kMaxDepth);
  for (const Json& node : list_of(graph.at("nodes"))) {
    for (const ModuleCall& call : module_stack(node)) class_names_.emplace(call.path, call.class_name);
    for (const Json& input : list_of(node.at("inputs"))) {
      const Json* inner = find(input.at("arg"), "as_graph");
      if (inner) note_class_names(inner->at("graph"), depth + 1);
    }
  }
}

const ModuleTree::Module& ModuleTree::module_at(const std::string& path) {
  if (const auto found = modules_.find(path); found != modules_.end()) return found->second;
  const auto [parent_path, name] = split_path(path);
  const Module* parent = path.empty() ? nullptr : &module_at(parent_path);
  const auto known = class_names_.find(path);
  ir::ClassType& type = unit_.add_class(text("__torch__.___torch_mangle_{}.{}", modules_.size(),
                                             known == class_names_.end() ? "Module" : known->second),
                                        ir::ClassType::Flavor::Module);
  const Module& module = modules_[path] = {&type, make_ref<Object>(&type, Values())};
  module.add("training", false);
  if (parent) parent->add(name, Value(module.object));
  return module;
}

void ModuleTree::add_weight(const std::string& path, const Value& weight, Role role) {
  if (!weight.is_tensor() && !weight.capsule<ir::OpaqueTensor>()) {
    malformed("the weight {} is a {}; expected a tensor", quote(path), weight.kind());
  }
  const auto [owner, name] = split_path(path);
  module_at(owner).add(name, weight, role);
}

}  // namespace rl::pt2
