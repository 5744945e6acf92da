#include "autodiff/rule.h"

#include "autodiff/rule_table.h"
#include "ops/table.h"

namespace rl::autodiff {
namespace {

using ir::TensorSpec;
using Kind = BoundFormula::Operand::Kind;

Value sizes_of(const Value& value) {
  return value.is_list() ? map_items(value, &sizes_of) : ir::to_value(ir::spec_of(value).sizes);
}

bool is_complex_tensor(const Value& value) {
  if (value.is_list()) return std::ranges::any_of(value.items(), is_complex_tensor);
  return ir::kind_of(value) == Value::Kind::Tensor && is_complex(ir::spec_of(value).dtype);
}

Value summed_to(const Value& gradient, const ir::Shape& given, const ir::Shape& wanted, Apply apply) {
  static const ops::Operator& sum = ops::table().get("aten::sum.dim_IntList");
  static const ops::Operator& reshape = ops::table().get("aten::reshape");
  const int64_t added = std::ssize(given) - std::ssize(wanted);
  RL_ASSERT(added >= 0);
  Sizes axes;
  for (int64_t axis = 0; axis < std::ssize(given); ++axis) {
    const ir::Dim size = axis < added ? 1 : wanted[axis - added];
    // Summing an axis that happens to have size 1 changes nothing, and saves a guard.
    if (size.same_as(1) ? given[axis].same_as(1) : given[axis] == size) continue;
    RL_ASSERT(size == 1);
    axes.push_back(axis);
  }
  const Value total = axes.empty() ? gradient : apply(sum, {gradient, axes, true, Value()});
  return added ? apply(reshape, {total, ir::to_value(wanted)}) : total;
}

// Undoes what broadcasting and promotion did to the argument.
Value fitted(const Value& gradient, const Value& argument, Apply apply) {
  static const ops::Operator& to = ops::table().get("relight::to");
  if (argument.is_list()) {
    auto item = argument.items().begin();
    return map_items(gradient, [&](const Value& each) { return fitted(each, *item++, apply); });
  }
  if (argument.is_none()) return {};
  const TensorSpec given = ir::spec_of(gradient);
  const TensorSpec wanted = ir::spec_of(argument);
  if (!can_have_gradient(wanted.dtype)) return {};
  const Value total = summed_to(gradient, given.sizes, wanted.sizes, apply);
  return given.dtype == wanted.dtype ? total : apply(to, {total, wanted.dtype, false, Value()});
}

Values operands_of(const BoundFormula& formula, const Call& call, std::span<const Value> result_gradients) {
  Values operands;
  operands.reserve(formula.operands.size());
  for (const auto& [kind, index] : formula.operands) {
    switch (kind) {
      case Kind::Argument: operands.push_back(call.arguments[index]); break;
      case Kind::Sizes: operands.push_back(sizes_of(call.arguments[index])); break;
      case Kind::Result: operands.push_back(call.results[index]); break;
      case Kind::Gradient: operands.push_back(result_gradients[index]); break;
    }
  }
  return operands;
}

const OperatorRule& checked_rule(const Call& call, Mask wanted) {
  if (!has_rule(call.op)) fail("a gradient cannot be taken through this operator: it has no rule");
  const OperatorRule& rule = *rule_table().find(call.op);
  if (std::ranges::any_of(call.arguments, is_complex_tensor) ||
      std::ranges::any_of(call.results, is_complex_tensor)) {
    fail("a gradient cannot be taken through complex tensors");
  }
  for (const BoundFormula& formula : rule.formulas) wanted &= ~formula.targets;
  for (size_t i = 0; i < call.op.parameters.size(); ++i) {
    if (wanted & bit(i)) fail("a gradient cannot be taken with respect to '{}'", call.op.parameters[i].name);
  }
  return rule;
}

}  // namespace

Mask differentiable_arguments(const ops::Operator& op) {
  const OperatorRule* rule = rule_table().find(op);
  return rule && rule->is_constant ? 0 : ~Mask{0};
}

bool has_rule(const ops::Operator& op) {
  const OperatorRule* rule = rule_table().find(op);
  return rule && !rule->decomposition;
}

const ops::Operator* differentiable_form(const ops::Operator& op) {
  const OperatorRule* rule = rule_table().find(op);
  return rule && rule->decomposition ? &*rule->decomposition : nullptr;
}

Reads reads(const ops::Operator& op, Mask wanted) {
  Reads all;
  const OperatorRule* rule = rule_table().find(op);
  if (!rule) return all;
  for (const BoundFormula& formula : rule->formulas) {
    if (!(formula.targets & wanted)) continue;
    all.arguments |= formula.reads.arguments;
    all.results |= formula.reads.results;
  }
  return all;
}

Values gradients(const Call& call, std::span<const Value> result_gradients, Mask wanted, Apply apply) {
  Values found(call.arguments.size());
  wanted &= differentiable_arguments(call.op);
  if (!wanted || std::ranges::all_of(result_gradients, &Value::is_none)) return found;
  for (const BoundFormula& formula : checked_rule(call, wanted).formulas) {
    if (!(formula.targets & wanted) || formula.composite.body.empty()) continue;
    const Value returned = apply(formula.composite, operands_of(formula, call, result_gradients));
    for (size_t i = 0; i < formula.parameters.size(); ++i) {
      const size_t index = formula.parameters[i];
      const Value& gradient = formula.parameters.size() == 1 ? returned : returned.items()[i];
      if (wanted & bit(index)) found[index] = fitted(gradient, call.arguments[index], apply);
    }
  }
  return found;
}

Value accumulated(const Value& total, const Value& gradient, Apply apply) {
  static const ops::Operator& add = ops::table().get("aten::add.Tensor");
  if (total.is_none() || gradient.is_none()) return total.is_none() ? gradient : total;
  return apply(add, {total, gradient, 1});
}

}  // namespace rl::autodiff
