#include "autodiff/rule_table.h"

#include <cctype>
#include <set>
#include <sstream>

#include "ops/custom.h"
#include "ops/table.h"

namespace rl::autodiff {
namespace {

using ir::Type;
using Kind = BoundFormula::Operand::Kind;

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

// The words of some code, but for those that follow a dot.
std::set<std::string> variables_in(std::string_view code) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  std::set<std::string> variables;
  for (auto next = code.begin(); next != code.end();) {
    const auto start = std::find_if(next, code.end(), is_letter);
    next = std::find_if_not(start, code.end(), is_letter);
    if (start == code.begin() || start[-1] != '.') variables.emplace(start, next);
  }
  return variables;
}

bool holds_tensors(const Type& type) {
  return type.is(Type::Kind::Tensor) ||
         std::ranges::any_of(type.elements(), [](const ir::TypePtr& part) { return holds_tensors(*part); });
}

class FormulaBinder {
 public:
  FormulaBinder(const ops::Operator& op, const Formula& formula)
      : op_(op), formula_(formula), variables_(variables_in(formula.text)) {}

  // Its targets are none if this overload has numbers in their place.
  BoundFormula bind() && {
    for (const std::string& name : words_of(formula_.parameters)) add_target(name);
    for (size_t i = 0; i < op_.parameters.size(); ++i) offer_parameter(i, op_.parameters[i].name);
    if (!index_of("self", /*exactly=*/true)) offer_parameter(0, "self");
    offer("grad", tensor_, {Kind::Gradient, 0});
    for (size_t i = 0; i < op_.results.size(); ++i) {
      offer(text("grad{}", i), Type::optional(tensor_), {Kind::Gradient, i});
      if (offer(i ? text("result{}", i) : "result", tensor_, {Kind::Result, i}))
        bound_.reads.results |= bit(i);
    }
    ops::Operator& composite = bound_.composite;
    composite.kind = Symbol(composite.name = text("gradient::of_{}", op_.kind.unqualified()));
    composite.form = ops::Operator::Form::Composite;
    const bool is_expression = !formula_.text.empty() && !variables_.contains("return");
    composite.body = is_expression ? "return " + formula_.text : formula_.text;
    return std::move(bound_);
  }

 private:
  std::optional<size_t> index_of(const std::string& name, bool exactly = false) const {
    const auto found = std::ranges::find(op_.parameters, name, &ir::Parameter::name);
    if (found != op_.parameters.end()) return found - op_.parameters.begin();
    return name == "self" && !exactly ? std::optional<size_t>(0) : std::nullopt;
  }

  void add_target(const std::string& name) {
    const std::optional<size_t> index = index_of(name);
    if (!index || !holds_tensors(*op_.parameters[*index].type)) return;
    const ir::TypePtr& type = op_.parameters[*index].type;
    bound_.parameters.push_back(*index);
    bound_.targets |= bit(*index);
    bound_.composite.results.push_back({.type = type->is(Type::Kind::List) ? type : tensor_});
  }

  void offer_parameter(size_t index, const std::string& name) {
    const ir::TypePtr& type = op_.parameters[index].type;
    if (offer(name, type, {Kind::Argument, index}) && holds_tensors(*type))
      bound_.reads.arguments |= bit(index);
    const ir::TypePtr sizes = Type::list(Type::of(Type::Kind::Int));
    offer(name + "_sizes", type->is(Type::Kind::List) ? Type::list(sizes) : sizes, {Kind::Sizes, index});
  }

  bool offer(const std::string& name, const ir::TypePtr& type, BoundFormula::Operand operand) {
    if (!variables_.contains(name)) return false;
    bound_.composite.parameters.push_back({name, type});
    bound_.operands.push_back(operand);
    return true;
  }

  const ops::Operator& op_;
  const Formula& formula_;
  const std::set<std::string> variables_;
  const ir::TypePtr& tensor_ = Type::of(Type::Kind::Tensor);
  BoundFormula bound_;
};

ops::Operator composite_like(const ops::Operator& op, const std::string& body) {
  ops::Operator composite;
  static_cast<ir::Schema&>(composite) = op;
  composite.kind = Symbol(composite.name = text("gradient::form_of_{}", op.kind.unqualified()));
  composite.form = ops::Operator::Form::Composite;
  composite.body = body;
  return composite;
}

}  // namespace

RuleTable::RuleTable() {
  for (const auto add :
       {add_activation_rules, add_elementwise_rules, add_indexing_rules, add_matrix_rules, add_product_rules,
        add_recurrent_rules, add_reduction_rules, add_view_rules, add_window_rules}) {
    add(*this);
  }
}

void RuleTable::rule(std::string_view names, std::vector<Formula> formulas) {
  declare(names, {.formulas = std::move(formulas)});
}

void RuleTable::constant(std::string_view names) { declare(names, {.is_constant = true}); }

void RuleTable::decomposition(std::string_view names, std::string body) {
  declare(names, {.decomposition = std::move(body)});
}

void RuleTable::helper(std::string_view schema, std::string_view body) {
  auto op = std::make_unique<ops::CustomOperator>();
  static_cast<ir::Schema&>(*op) = ir::parse_schema(text("gradient::{}", schema));
  op->kind = Symbol(op->name);
  op->form = ops::Operator::Form::Composite;
  op->body = body;
  ops::add_custom(std::move(op));
}

void RuleTable::declare(std::string_view names, const Declared& declared) {
  for (std::string name : words_of(names)) {
    if (name.find("::") == std::string::npos) name.insert(0, "aten::");
    const size_t dot = std::min(name.find('.'), name.size());
    const bool is_new =
        by_kind_[Symbol(name.substr(0, dot))].declared.emplace(name.substr(dot), declared).second;
    RL_ASSERT(is_new);
  }
}

void RuleTable::bind(Symbol kind, const Overloads& overloads) {
  for (const ops::Operator* op : ops::table().overloads(kind)) {
    auto found = overloads.declared.find("." + op->overload);
    if (found == overloads.declared.end()) found = overloads.declared.find("");
    if (found == overloads.declared.end() || op->form == ops::Operator::Form::Composite) continue;
    const Declared& declared = found->second;
    OperatorRule& rule = overloads.bound[op];
    rule.is_constant = declared.is_constant;
    if (!declared.decomposition.empty()) rule.decomposition = composite_like(*op, declared.decomposition);
    for (const Formula& formula : declared.formulas) {
      BoundFormula bound = FormulaBinder(*op, formula).bind();
      if (bound.targets) rule.formulas.push_back(std::move(bound));
    }
  }
}

const OperatorRule* RuleTable::find(const ops::Operator& op) const {
  const auto overloads = by_kind_.find(op.kind);
  if (overloads == by_kind_.end()) return nullptr;
  std::call_once(overloads->second.once, bind, op.kind, overloads->second);
  const auto found = overloads->second.bound.find(&op);
  return found == overloads->second.bound.end() ? nullptr : &found->second;
}

const RuleTable& rule_table() {
  // Never destroyed, since compiled composites are known by their addresses.
  static const RuleTable& instance = *new RuleTable;
  return instance;
}

}  // namespace rl::autodiff
