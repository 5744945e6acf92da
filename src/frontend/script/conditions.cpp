// Tests, and what they tell about types.
#include <algorithm>

#include "frontend/script/lowerer.h"
#include "frontend/script/nesting.h"
#include "ir/prim.h"

namespace rl::script {
namespace {

using Kind = Expr::Kind;

// What holds if both do.
Refinements both(Refinements a, const Refinements& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// What holds if either does.
Refinements either(const Refinements& a, const Refinements& b) {
  Refinements common;
  for (const auto& [name, type] : a) {
    const auto other = std::ranges::find(b.rbegin(), b.rend(), name, &Refinements::value_type::first);
    if (other != b.rend()) common.emplace_back(name, Type::union_of({type, other->second}));
  }
  return common;
}

Condition swapped(Condition condition) {
  std::swap(condition.if_true, condition.if_false);
  if (condition.known) condition.known = !*condition.known;
  return condition;
}

// A bare `list`, `tuple` or `dict` in isinstance stands for any type of that kind.
void add_tested_types(const Context& context, const Expr& expr, const TypePtr& operand, Types& types) {
  if (expr.is(Kind::Tuple)) {
    for (const Expr& part : expr.parts) add_tested_types(context, part, operand, types);
    return;
  }
  const std::string_view name = expr.is(Kind::Name) ? expr.name : "";
  if (name != "list" && name != "tuple" && name != "dict")
    return types.push_back(annotated_type(context, expr));
  for (const TypePtr& member : members_of(operand)) {
    if (member->is(TypeKind::Any) && name == "tuple")
      fail("isinstance of Any needs the tuple's element types");
    if (member->is(TypeKind::Any))
      types.push_back(name == "list" ? Type::list(member) : Type::dict(member, member));
    const TypeKind kind = name == "list" ? TypeKind::List : TypeKind::Dict;
    if (name == "tuple" ? ir::tuple_elements(*member).has_value() : member->is(kind)) types.push_back(member);
  }
}

// The members of a type that pass an isinstance test, and those that may fail it.
std::pair<Types, Types> split_members(const TypePtr& type, const Types& tested) {
  Types passing;
  Types failing;
  for (const TypePtr& member : members_of(type)) {
    const auto covers = [&](const TypePtr& test) { return ir::is_subtype(*member, *test); };
    if (!member->is(TypeKind::Unknown) && std::ranges::any_of(tested, covers)) {
      passing.push_back(member);
      continue;
    }
    failing.push_back(member);
    for (const TypePtr& test : tested) {
      if (ir::is_subtype(*test, *member)) passing.push_back(test);
    }
  }
  return {passing, failing};
}

}  // namespace

Condition Lowerer::condition(const Expr& expr) {
  const Nesting nesting;
  const Span outer = place(expr.span);
  const auto lower = [&]() -> Condition {
    if (expr.is(Kind::Not)) return negate(condition(expr.parts[0]));
    if (expr.is(Kind::And) || expr.is(Kind::Or)) return logical(expr);
    if (expr.is(Kind::Binary) && expr.name.starts_with("is") &&
        (expr.parts[0].is_none() || expr.parts[1].is_none())) {
      return is_none(expr.parts[expr.parts[1].is_none() ? 0 : 1], expr.name == "is");
    }
    if (expr.is(Kind::Call) && is_type_test(global_name(expr.parts[0], true))) return is_instance(expr);
    Var* value = expression(expr);
    Var* special = call_special(value, "__bool__", {});
    value = out_.truth(special ? special : value);
    // A variable that happens to hold a constant still has both branches checked, except in the library.
    const Value* known = expr.is(Kind::Name) && context_.unit ? nullptr : ir::constant_of(value);
    return {value, known ? std::optional(known->to_bool()) : std::nullopt};
  };
  Condition result = lower();
  place(outer);
  return result;
}

Condition Lowerer::negate(Condition condition) {
  condition.value =
      condition.known ? out_.constant(!*condition.known) : out_.call("aten::__not__", {condition.value});
  return swapped(std::move(condition));
}

// `a or b` is worked out as `not (not a and not b)`.
Condition Lowerer::logical(const Expr& expr) {
  const bool is_and = expr.is(Kind::And);
  const auto view = [&](Condition condition) { return is_and ? condition : swapped(std::move(condition)); };
  const Condition first = view(condition(expr.parts[0]));
  if (first.known == false) return view(first);
  if (first.known) return condition(expr.parts[1]);
  Condition second{};
  const auto rest = [&] {
    return refined(first.if_true, [&] { return (second = view(condition(expr.parts[1]))).value; });
  };
  const auto decided = [&] { return out_.constant(!is_and); };
  Condition result{is_and ? out_.choose(first.value, rest, decided)
                          : out_.choose(first.value, decided, rest)};
  if (second.known == false) result.known = false;
  result.if_true = both(first.if_true, second.if_true);
  result.if_false = second.known == true ? first.if_false : either(first.if_false, second.if_false);
  return view(result);
}

Condition Lowerer::is_none(const Expr& operand, bool expected) {
  Var* value = expression(operand);
  const TypePtr type = value->type;
  if (type->is(TypeKind::None)) return known_condition(expected);
  if (!ir::is_subtype(*Type::of(TypeKind::None), *type)) return known_condition(!expected);
  Condition result{out_.call(expected ? "aten::__is__" : "aten::__isnot__", {value, out_.none()})};
  if (operand.is(Kind::Name)) {
    (expected ? result.if_false : result.if_true).emplace_back(operand.name, without_none(type));
  }
  return result;
}

bool Lowerer::is_type_test(const std::optional<std::string>& name) {
  return name == "isinstance" || name == "torch.jit.isinstance" || name == "torch.is_tensor";
}

Condition Lowerer::is_instance(const Expr& call) {
  const bool is_tensor = call.parts[0].name == "is_tensor";
  expect_arguments(call, is_tensor ? 1 : 2);
  const Expr& operand = call.parts[1];
  Var* value = expression(operand);
  Types tested;
  if (is_tensor) {
    tested.push_back(Type::of(TypeKind::Tensor));
  } else {
    add_tested_types(context_, call.parts[2], value->type, tested);
  }
  const auto [passing, failing] = split_members(value->type, tested);
  if (passing.empty() || failing.empty()) return known_condition(failing.empty());
  ir::Node* node = out_.add(ir::prim::IsInstance, {value}, {Type::of(TypeKind::Bool)});
  node->attributes.push_back({ir::attr::type, Type::union_of(passing)});
  Condition result{node->output()};
  if (operand.is(Kind::Name) && !context_.archive) {
    result.if_true.emplace_back(operand.name, Type::union_of(passing));
    result.if_false.emplace_back(operand.name, Type::union_of(failing));
  }
  return result;
}

void Lowerer::refine(const Refinements& refinements) {
  for (const auto& [name, type] : refinements) {
    const Binding* binding = scope_->find(name);
    if (!binding || !binding->value) continue;
    Var* narrowed = out_.cast(binding->value, type);
    narrowed->name = name;
    scope_->bind(name, {.value = narrowed, .depth = binding->depth}, false);
  }
}

Var* Lowerer::refined(const Refinements& refinements, FunctionRef<Var*()> emit) {
  Scope scope(scope_);
  Var* result = nullptr;
  in_scope(scope, out_.block, [&] {
    refine(refinements);
    result = emit();
  });
  return result;
}

Var* Lowerer::conditional(const Expr& expr, const TypePtr& hint) {
  const Condition test = condition(expr.parts[1]);
  const auto side = [&](bool taken) {
    return refined(taken ? test.if_true : test.if_false,
                   [&] { return expression(expr.parts[taken ? 0 : 2], hint); });
  };
  if (test.known) return side(*test.known);
  return out_.choose(test.value, [&] { return side(true); }, [&] { return side(false); }, hint);
}

Var* Lowerer::comparison_chain(Var* left, std::span<const Expr> links) {
  Var* right = expression(links[0].parts[0]);
  Var* holds = out_.truth(binary(links[0].name, left, right));
  if (links.size() == 1) return holds;
  return out_.choose(
      holds, [&] { return comparison_chain(right, links.subspan(1)); }, [&] { return out_.constant(false); });
}

}  // namespace rl::script
