#include "inspect/state_changes.h"

#include <algorithm>
#include <set>

#include "inspect/subject.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::inspect {
namespace {

namespace prim = ir::prim;
using Kind = ir::Type::Kind;
using Paths = std::set<std::string>;

// What a loop's trip binds is seen by the next, so a loop takes more than one round.
constexpr int kMostRounds = 4;

bool is_container(const ir::Type& type) {
  if (type.is(Kind::Union))
    return std::ranges::any_of(type.elements(), [](auto& each) { return is_container(*each); });
  return !type.elements().empty() || type.is(Kind::Class) || type.is(Kind::Any);
}

bool is_mutable(const ir::Type& type) {
  return is_container(type) || type.is(Kind::Tensor) || type.is(Kind::Union);
}

// What is known of a var.
struct Facts {
  Paths is;                     // the attributes that it may be, or be a part or a view of
  Paths holds;                  // those that it may contain, as a new list does
  std::optional<bool> in_eval;  // its value when no module is training
};

class Finder {
 public:
  Finder(const ir::Graph& graph, const std::string& path) : facts_(graph.var_count()) {
    if (graph.body().inputs.empty()) return;
    of(graph.body().inputs[0]).is = {path};
    for (int round = 0; round < kMostRounds && std::exchange(loop_learned_, false); ++round) {
      changes.clear();
      visit(graph.body(), false);
    }
  }

  std::vector<StateChange> changes;

 private:
  Facts& of(const ir::Var* var) { return facts_[var->id]; }

  // Returns whether that was news.
  bool flow(const ir::Var* from, const ir::Var* to) {
    Facts& target = of(to);
    const size_t before = target.is.size() + target.holds.size();
    target.is.merge(Paths(of(from).is));
    target.holds.merge(Paths(of(from).holds));
    return target.is.size() + target.holds.size() > before;
  }

  Paths reach(const ir::Var* var) {
    Paths paths = of(var).is;
    paths.merge(Paths(of(var).holds));
    return paths;
  }

  void take_part(const ir::Var* whole, const ir::Var* part) {
    if (is_mutable(*part->type)) of(part).is.merge(reach(whole));
  }

  void report(const Paths& paths, bool is_in_place, bool only_in_training, const ir::Node& node) {
    for (const std::string& path : paths)
      changes.push_back({path, is_in_place, only_in_training, node.origin});
  }

  Paths attribute_paths(const ir::Node& node) {
    Paths paths;
    for (const std::string& owner : of(node.inputs[0]).is)
      paths.insert(joined_path(owner, node.value(ir::attr::name).string()));
    return paths;
  }

  void visit(const ir::Block& block, bool in_training) {
    for (const ir::Node* node : block.nodes) {
      if (node->kind == prim::If) {
        visit_if(*node, in_training);
      } else if (node->kind == prim::Loop) {
        visit_loop(*node, in_training);
      } else if (node->kind == prim::SetAttr) {
        report(attribute_paths(*node), false, in_training, *node);
        of(node->inputs[0]).holds.merge(of(node->inputs[0]).is.empty() ? reach(node->inputs[1]) : Paths());
      } else if (const ops::Operator* op = ops::operator_of(*node)) {
        visit_operator(*node, *op, in_training);
      } else {
        visit_language(*node);
      }
    }
  }

  void visit_if(const ir::Node& node, bool in_training) {
    const std::optional<bool> condition = of(node.inputs[0]).in_eval;
    for (size_t branch = 0; branch < 2; ++branch) {
      const ir::Block& block = *node.blocks[branch];
      const bool is_taken_in_eval = condition == (branch == 0);
      if (!is_taken_in_eval && ir::constant_of(node.inputs[0])) continue;
      visit(block, in_training || (condition && !is_taken_in_eval));
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        flow(block.outputs[i], node.outputs[i]);
        if (is_taken_in_eval) of(node.outputs[i]).in_eval = of(block.outputs[i]).in_eval;
      }
    }
  }

  void visit_loop(const ir::Node& node, bool in_training) {
    const ir::Block& body = *node.blocks[0];
    for (size_t i = 0; i < node.outputs.size(); ++i) flow(node.inputs[i + 2], body.inputs[i + 1]);
    visit(body, in_training);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      loop_learned_ |= flow(body.outputs[i + 1], body.inputs[i + 1]);
      flow(body.inputs[i + 1], node.outputs[i]);
    }
  }

  void visit_language(const ir::Node& node) {
    if (node.kind == prim::Constant) {
      const Value& value = node.value(ir::attr::value);
      if (value.is_bool()) of(node.output()).in_eval = value.to_bool();
      if (value.is_tensor()) of(node.output()).is = {"(constant)"};
    } else if (node.kind == prim::GetAttr) {
      if (node.value(ir::attr::name).string() == "training") of(node.output()).in_eval = false;
      if (!is_mutable(*node.output()->type)) return;
      of(node.output()).is = attribute_paths(node);
      of(node.output()).is.merge(Paths(of(node.inputs[0]).holds));
    } else if (node.kind == prim::UncheckedCast) {
      flow(node.inputs[0], node.output());
    } else if (node.kind == prim::ListConstruct || node.kind == prim::TupleConstruct ||
               node.kind == prim::DictConstruct) {
      for (const ir::Var* input : node.inputs) of(node.output()).holds.merge(reach(input));
    } else if (node.kind == prim::ListUnpack || node.kind == prim::TupleUnpack) {
      for (size_t i = 0; i < node.outputs.size(); ++i) take_item(node.inputs[0], i, node.outputs[i]);
    }
  }

  void take_item(const ir::Var* sequence, size_t index, const ir::Var* item) {
    const ir::Node* maker = sequence->node;
    if (!maker || maker->kind != prim::TupleConstruct || index >= maker->inputs.size())
      return take_part(sequence, item);
    flow(maker->inputs[index], item);
  }

  void visit_operator(const ir::Node& node, const ops::Operator& op, bool in_training) {
    const std::string_view name = node.kind.unqualified();
    if (name == "__not__" && of(node.inputs[0]).in_eval)
      of(node.output()).in_eval = !*of(node.inputs[0]).in_eval;
    if (name == "TupleIndex") {
      const Value* index = ir::constant_of(node.inputs[1]);
      return take_item(node.inputs[0], index && index->is_int() ? index->to_int() : SIZE_MAX, node.output());
    }
    for (size_t i = 0; i < std::min(node.inputs.size(), op.parameters.size()); ++i) {
      const ir::Parameter& parameter = op.parameters[i];
      if (parameter.written) report(of(node.inputs[i]).is, true, in_training, node);
      if (parameter.name == "training" || parameter.name == "use_input_stats")
        update_statistics(node, op, i, in_training);
      pass_on(node, op, i);
    }
  }

  // Where the operator's argument `index` may end up.
  void pass_on(const ir::Node& node, const ops::Operator& op, size_t index) {
    const ir::Var* input = node.inputs[index];
    const ir::Parameter& parameter = op.parameters[index];
    const bool is_stored = index > 0 && op.parameters[0].written && is_container(*node.inputs[0]->type);
    if (is_stored) return of(node.inputs[0]).holds.merge(reach(input));
    for (const ir::Var* output : node.outputs) {
      if (ir::same_type(*input->type, *output->type) && parameter.aliased) {
        flow(input, output);
      } else if (is_container(*output->type) && (parameter.aliased || is_container(*input->type))) {
        const bool is_item = parameter.aliased && is_container(*input->type);
        (is_item ? of(output).is : of(output).holds).merge(reach(input));
      } else if (parameter.aliased || parameter.type->is(Kind::Dict)) {
        take_part(input, output);
      }
    }
  }

  // Batch norm's schema does not say that it writes its running statistics.
  void update_statistics(const ir::Node& node, const ops::Operator& op, size_t flag, bool in_training) {
    const bool is_off_in_eval = of(node.inputs[flag]).in_eval == false;
    if (is_off_in_eval && ir::constant_of(node.inputs[flag])) return;
    for (size_t i = 0; i < flag; ++i) {
      if (!op.parameters[i].name.starts_with("running_")) continue;
      report(of(node.inputs[i]).is, true, in_training || is_off_in_eval, node);
    }
  }

  std::vector<Facts> facts_;
  bool loop_learned_ = true;
};

}  // namespace

std::vector<StateChange> find_state_changes(const ir::Graph& graph, const std::string& path) {
  return Finder(graph, path).changes;
}

}  // namespace rl::inspect
