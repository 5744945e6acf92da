#include "inspect/survey.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "interp/unsupported.h"
#include "ir/inline.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::inspect {
namespace {

std::optional<Sizes> literal_sizes(const ir::Var* var) {
  Values items;
  if (const Value* constant = ir::constant_of(var)) {
    items = constant->is_sequence() ? constant->items() : Values{*constant};
  } else if (var->node && var->node->kind == ir::prim::ListConstruct) {
    for (const ir::Var* item : var->node->inputs)
      items.push_back(ir::constant_of(item) ? *ir::constant_of(item) : Value());
  }
  if (items.empty() || !std::ranges::all_of(items, &Value::is_int)) return std::nullopt;
  Sizes sizes;
  for (const Value& item : items) sizes.push_back(item.to_int());
  return sizes;
}

bool is_shape(const ir::Node& node, const ir::Parameter& parameter) {
  if (parameter.name == "output_size") return node.kind.unqualified().starts_with("upsample");
  if (parameter.name == "end") return node.kind.unqualified() == "arange";
  const bool is_named_so = parameter.name == "shape" || parameter.name == "size" || parameter.name == "sizes";
  return is_named_so && parameter.type->is(ir::Type::Kind::List);
}

std::string shape_pattern(const Sizes& sizes) {
  return text("[{}]", join(sizes, ", ", [](int64_t size) { return size < 0 ? "*" : std::to_string(size); }));
}

class Surveyor {
 public:
  // Whether another method's graph had it inlined.
  bool has_seen(const ir::Function& method, const std::string& path) const {
    return read_methods_.contains({path, method.name()});
  }

  void read(const ir::Function& method, const std::string& path) {
    const std::string name = joined_path(path, method.name());
    std::unique_ptr<ir::Graph> graph;
    try {
      graph = ir::inline_calls(method, path);
    } catch (const Error& error) {
      return add_error(error, name, path);
    }
    is_exported_ = !method.definition.source && method.name() == "forward";
    frames_.clear();
    ir::for_each_node(graph->body(), [&](const ir::Node& node) { read(node, method.unit()); });
    for (const ir::Node* node : interp::unsupported_nodes(interp::Program(*graph))) {
      add(survey_.unsupported, {interp::unsupported_name(*node), "", node->origin});
    }
    if (method.name() == "__setstate__") return;
    std::set<std::tuple<std::string, bool, bool>> known;
    for (const StateChange& change : find_state_changes(*graph, path)) {
      if (known.emplace(change.attribute, change.is_in_place, change.only_in_training).second) {
        survey_.state.push_back({change, name});
      }
    }
  }

  Survey finish() {
    survey_.constants = holdings_of(constants_);
    return std::move(survey_);
  }

 private:
  // Two methods may share a callee.
  void add(std::vector<Finding>& findings, Finding finding) {
    const ir::SourceRange& range = finding.origin.range;
    const size_t offset = range.begin;
    if (found_.emplace(finding.what + finding.user, finding.origin.scope(), range.source.get(), offset)
            .second) {
      findings.push_back(std::move(finding));
    }
  }

  void add_error(const Error& error, const std::string& method, const std::string& path) {
    add(survey_.errors, {error.what(), method, {std::make_shared<const ir::Frame>(ir::Frame{.path = path})}});
  }

  void note_frame(const ir::Frame* frame) {
    if (!frame || !frames_.insert(frame).second) return;
    note_frame(frame->caller.get());
    if (frame->class_name.empty()) return;
    read_methods_.emplace(frame->path, frame->method);
    if (called_.insert(frame->path).second) survey_.called.emplace_back(frame->path, frame->class_name);
  }

  void read(const ir::Node& node, ir::Unit& unit) {
    note_frame(node.origin.frame.get());
    if (node.kind == ir::prim::Constant) constants_.push_back(node.value(ir::attr::value));
    if (node.kind == ir::prim::CallMethod || node.kind == ir::prim::CallFunction) read_call(node, unit);
    read_devices(node);
    if (const ops::Operator* op = ops::operator_of(node)) read_shapes(node, *op);
  }

  // A call that the inliner left. A module's methods are read in their turn.
  void read_call(const ir::Node& node, ir::Unit& unit) {
    using Flavor = ir::ClassType::Flavor;
    const std::string& name = node.value(ir::attr::name).string();
    const bool is_method = node.kind == ir::prim::CallMethod;
    const ir::ClassType* owner = is_method ? node.inputs[0]->type->class_type() : nullptr;
    if (is_method && (!owner || owner->is_module() || owner->flavor == Flavor::Interface)) return;
    const std::string shown = ir::strip_mangling(owner ? owner->name() + "." + name : name);
    try {
      const ir::Function* callee = owner ? owner->find_method(name) : unit.find_function(name);
      if (!callee) return add(survey_.unsupported, {shown, "", node.origin});
      callee->graph();
    } catch (const Error& error) {
      add_error(error, shown, node.origin.scope());
    }
  }

  void read_devices(const ir::Node& node) {
    for (const ir::Var* input : node.inputs) {
      const bool is_named = input->node && input->node->kind.str() == "aten::device";
      const Value* device = input->type->is(ir::Type::Kind::Device)
                                ? ir::constant_of(is_named ? input->node->inputs[0] : input)
                                : nullptr;
      if (!device || node.kind.str() == "aten::_assert_tensor_metadata") continue;
      add(survey_.devices, {is_named ? device->string() : std::string(device->device_name()),
                            to_string(node.kind), node.origin});
    }
  }

  // In scripted code a literal shape is the author's choice. Without debug records there is no telling.
  bool may_be_traced(const ir::SourceRange& range) const {
    return is_exported_ || !range.source || range.authored().source->is_traced ||
           (!range.source->authored_at && range.source->name.starts_with("code/"));
  }

  void read_shapes(const ir::Node& node, const ops::Operator& op) {
    if (node.kind.str() == "relight::__require_tensor") {
      const std::optional<Sizes> sizes = literal_sizes(node.inputs[3]);
      const Value* name = ir::constant_of(node.inputs[1]);
      if (sizes && name)
        add(survey_.shapes, {shape_pattern(*sizes), "argument " + name->string(), node.origin});
      return;
    }
    for (size_t i = 0; i < std::min(node.inputs.size(), op.parameters.size()); ++i) {
      const std::optional<Sizes> sizes =
          is_shape(node, op.parameters[i]) ? literal_sizes(node.inputs[i]) : std::nullopt;
      if (!sizes || std::ranges::max(*sizes) <= 1 || !may_be_traced(node.origin.range)) continue;
      add(survey_.shapes, {to_string(*sizes), to_string(node.kind), node.origin});
    }
  }

  Survey survey_;
  Values constants_;
  bool is_exported_ = false;
  std::set<std::pair<std::string, std::string>> read_methods_;  // by path and name
  std::set<std::tuple<std::string, std::string, const ir::Source*, size_t>> found_;
  std::unordered_set<const ir::Frame*> frames_;
  std::unordered_set<std::string> called_;
};

}  // namespace

Survey survey_code(const std::vector<ModuleEntry>& modules) {
  Surveyor surveyor;
  for (const ModuleEntry& module : modules) {
    const ir::ClassType& type = ir::class_of(*module.object);
    // Forward comes first, since most other methods are only its helpers.
    for (const bool is_forward : {true, false}) {
      for (const auto& method : type.methods()) {
        if ((method->name() == "forward") != is_forward) continue;
        if (module.depth == 0 || !surveyor.has_seen(*method, module.path))
          surveyor.read(*method, module.path);
      }
    }
  }
  return surveyor.finish();
}

}  // namespace rl::inspect
