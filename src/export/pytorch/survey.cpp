#include "export/pytorch/survey.h"

#include "base/error.h"
#include "export/pytorch/names.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

namespace prim = ir::prim;

constexpr size_t kMaxDepth = 64;
constexpr std::string_view kChangeMetadata =
    "as_strided_ detach_ requires_grad_ resize_ resize_as_ set_ squeeze_ store swapaxes_ swapdims_ t_ transpose_ "
    "unsqueeze_";

// The value that a view, an item or the result of a write is part of.
const ir::Var* base_of(const ir::Var* var) {
  for (var = without_casts(var); var->node && var->node->schema && !var->node->inputs.empty();) {
    const std::vector<ir::Parameter>& parameters = var->node->schema->parameters;
    if (parameters.empty() || !(parameters[0].aliased || var->node->kind.unqualified() == "TupleIndex" ||
                                parameters[0].type->is(ir::Type::Kind::Dict))) {
      break;
    }
    var = without_casts(var->node->inputs[0]);
  }
  return var;
}

class Surveyor {
 public:
  Surveyor(ir::Unit& unit, Survey& survey) : unit_(unit), survey_(survey) {}

  void add_module(const Object& module, const std::string& path, size_t depth) {
    if (depth > kMaxDepth) fail("modules nest more than {} deep", kMaxDepth);
    if (!seen_.insert(&module).second) return;
    const ir::ClassType& type = ir::class_of(module);
    survey_.instances[&type].push_back(&module);
    survey_.paths.try_emplace(&type, path);
    add_class(type);
    for (size_t slot = 0; slot < module.slots.size(); ++slot) {
      const std::string& name = type.fields().at(slot).name;
      if (const Object* child = module_in(module.slots[slot])) {
        add_module(*child, path.empty() ? name : text("{}.{}", path, name), depth + 1);
      }
    }
  }

  void read_code() {
    while (!work_.empty()) {
      const auto [owner, function] = work_.back();
      work_.pop_back();
      const ir::Graph* graph = nullptr;
      try {
        graph = &function->graph();
      } catch (const Error&) {
        continue;  // it is reported if the function turns out to be needed
      }
      owner_ = owner;
      ir::for_each_node(graph->body(), [&](const ir::Node& node) { add_node(node); });
    }
  }

 private:
  void add_class(const ir::ClassType& type) {
    if (!seen_.insert(&type).second) return;
    for (const auto& method : type.methods()) {
      if (!is_among(method->name(), "__getstate__ __setstate__")) work_.emplace_back(&type, method.get());
    }
  }

  void add_node(const ir::Node& node) {
    if (node.schema) return add_operator(node);
    if (node.kind == prim::CallFunction) {
      const ir::Function* callee = unit_.find_function(name_of(node));
      if (callee && seen_.insert(callee).second) work_.emplace_back(nullptr, callee);
    }
    if (node.kind != prim::GetAttr && node.kind != prim::SetAttr && node.kind != prim::CallMethod) return;
    const ir::ClassType* type = node.inputs[0]->type->class_type();
    if (!type) return;
    add_class(*type);
    if (node.kind == prim::SetAttr) survey_.assigned.insert({type, name_of(node)});
    if (type == owner_ || (owner_ && is_from_torch_nn(*owner_))) return;
    survey_.used_from_outside.insert(
        {type->flavor == ir::ClassType::Flavor::Interface ? nullptr : type, name_of(node)});
  }

  void add_operator(const ir::Node& node) {
    const std::string_view name = node.kind.unqualified();
    survey_.changes_metadata |= is_among(name, kChangeMetadata);
    survey_.has_traced_code |= is_among(name, "NumToTensor _convolution");
    for (size_t i = 0; i < node.schema->parameters.size(); ++i) {
      const ir::Parameter& parameter = node.schema->parameters[i];
      const Value* known = ir::constant_of(node.inputs[i]);
      survey_.has_traced_code |= is_among(parameter.name, "pin_memory layout") && known && !known->is_none();
      if (parameter.written) add_write(node.inputs[i]);
    }
  }

  void add_write(const ir::Var* target) {
    const ir::Node* maker = base_of(target)->node;
    const bool is_counter = maker && maker->kind == prim::GetAttr && name_of(*maker) == "num_batches_tracked";
    survey_.writes_tensors |= target->type->is(ir::Type::Kind::Tensor) && !is_counter;
    if (maker && maker->kind == prim::GetAttr) {
      survey_.changed_in_place.insert(name_of(*maker));
      survey_.changes_attribute_containers |= !target->type->is(ir::Type::Kind::Tensor);
    } else if (!target->type->is(ir::Type::Kind::Tensor)) {
      maker = without_casts(target)->node;
      const bool is_new = maker && (maker->kind == prim::ListConstruct || maker->kind == prim::DictConstruct);
      survey_.changes_unknown_containers |= !is_new;
    }
  }

  ir::Unit& unit_;
  Survey& survey_;
  std::set<const void*> seen_;
  std::vector<std::pair<const ir::ClassType*, const ir::Function*>> work_;
  const ir::ClassType* owner_ = nullptr;
};

}  // namespace

Survey::Survey(ir::Unit& unit, const Object& root) {
  Surveyor surveyor(unit, *this);
  surveyor.add_module(root, "", 0);
  surveyor.read_code();
}

const ir::Var* without_casts(const ir::Var* var) {
  while (var->node && var->node->kind == prim::UncheckedCast) var = var->node->inputs[0];
  return var;
}

bool holds(const ir::Var* var, const Value& constant) {
  const Value* known = ir::constant_of(var);
  return known && identical(*known, constant);
}

const std::string& name_of(const ir::Node& node) { return node.value(ir::attr::name).string(); }

const Object* module_in(const Value& value) {
  return value.is_object() && ir::class_of(value.object()).is_module() ? &value.object() : nullptr;
}

bool is_from_torch_nn(const ir::ClassType& type) {
  return type.name().starts_with("__torch__.torch.nn.modules.");
}

}  // namespace rl::pytorch
