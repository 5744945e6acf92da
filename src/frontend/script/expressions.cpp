// Literals and operators.
#include <algorithm>

#include "frontend/script/lowerer.h"
#include "frontend/script/nesting.h"

namespace rl::script {
namespace {

using Kind = Expr::Kind;

struct BinaryOperator {
  std::string_view token;
  std::string_view method;    // of a class, without its underscores
  std::string_view kind;      // of the node
  std::string_view mirrored;  // with the operands exchanged, for a number on the left of a tensor
  std::string_view in_place;  // for `tensor op= value`
};

constexpr BinaryOperator kBinaryOperators[] = {
    {"+", "add", "aten::add", "aten::add", "aten::add_"},
    {"-", "sub", "aten::sub", "aten::rsub", "aten::sub_"},
    {"*", "mul", "aten::mul", "aten::mul", "aten::mul_"},
    {"/", "truediv", "aten::div", {}, "aten::div_"},
    {"//", "floordiv", "aten::floordiv", {}, "aten::floor_divide_"},
    {"%", "mod", "aten::remainder", {}, "aten::fmod_"},
    {"**", "pow", "aten::pow"},
    {"@", "matmul", "aten::matmul"},
    {"&", "and", "aten::__and__"},
    {"|", "or", "aten::__or__"},
    {"^", "xor", "aten::__xor__"},
    {"<<", "lshift", "aten::__lshift__"},
    {">>", "rshift", "aten::__rshift__"},
    {"==", "eq", "aten::eq", "aten::eq"},
    {"!=", "ne", "aten::ne", "aten::ne"},
    {"<", "lt", "aten::lt", "aten::gt"},
    {">", "gt", "aten::gt", "aten::lt"},
    {"<=", "le", "aten::le", "aten::ge"},
    {">=", "ge", "aten::ge", "aten::le"},
    {"is", {}, "aten::__is__"},
    {"is not", {}, "aten::__isnot__"},
};

const BinaryOperator& binary_operator(std::string_view token) {
  const auto* found = std::ranges::find(kBinaryOperators, token, &BinaryOperator::token);
  if (found == std::end(kBinaryOperators)) fail("unknown operator '{}'", token);
  return *found;
}

bool is_tensor(const Var* var) { return var->type->is(TypeKind::Tensor); }
bool is_number(const Var* var) { return ir::is_subtype(*var->type, *Type::of(TypeKind::Number)); }

bool is_constant_string(const Var* var) { return ir::constant_of(var) && var->type->is(TypeKind::String); }

// A complex constant is printed as a sum, such as 1.+2.j.
std::optional<Value> complex_literal(std::string_view op, const Var* left, const Var* right) {
  const Value* real = ir::constant_of(left);
  const Value* imaginary = ir::constant_of(right);
  if (!real || !imaginary || !real->is_number() || !imaginary->is_complex() || (op != "+" && op != "-")) {
    return std::nullopt;
  }
  const Complex a = real->to_complex();
  const Complex b = imaginary->to_complex();
  return op == "+" ? Complex{a.real + b.real, a.imag + b.imag} : Complex{a.real - b.real, a.imag - b.imag};
}

// The hinted type if all the items are of it, or else their own.
TypePtr element_type(const Vars& items, const TypePtr& hinted, TypeKind if_empty) {
  const auto fits = [&](const Var* item) {
    return conversion_cost(*item->type, item, *hinted) < cost::kImplicit;
  };
  if (hinted && std::ranges::all_of(items, fits)) return hinted;
  return items.empty() ? Type::of(if_empty) : unify_all(types_of(items));
}

}  // namespace

Var* Lowerer::expression(const Expr& expr, const TypePtr& hint) {
  const Nesting nesting;
  const Span outer = place(expr.span);
  Var* value = dispatch(expr, hint);
  place(outer);
  return value;
}

Var* Lowerer::dispatch(const Expr& expr, const TypePtr& hint) {
  switch (expr.kind) {
    case Kind::Name: return variable(expr.name);
    case Kind::Literal: return out_.constant(expr.value);
    case Kind::Attribute: return attribute_expression(expr);
    case Kind::Call: return call(expr, hint);
    case Kind::Subscript: return subscript(expr, hint);
    case Kind::Tuple: return tuple_literal(expr, hint);
    case Kind::List: return list_literal(expr, hint);
    case Kind::Dict: return dict_literal(expr, hint);
    case Kind::Unary: return unary(expr.name, expression(expr.parts[0]));
    case Kind::Binary: return binary_expression(expr, hint);
    case Kind::Chain: return comparison_chain(expression(expr.parts[0]), std::span(expr.parts).subspan(1));
    case Kind::Not:
    case Kind::And:
    case Kind::Or: return condition(expr).value;
    case Kind::Conditional: return conditional(expr, hint);
    case Kind::ListComprehension:
    case Kind::DictComprehension: return comprehension(expr, hint);
    case Kind::Starred: fail("'*' can only spread a tuple in a call, a tuple or a list");
    case Kind::Keyword: fail("the keyword argument '{}' is not allowed here", expr.name);
    default: fail("slices and '...' can only index a tensor, and a lone slice a list, a tuple or a string");
  }
}

Vars Lowerer::items(std::span<const Expr> exprs, FunctionRef<TypePtr(size_t)> hint) {
  Vars values;
  values.reserve(exprs.size());
  for (const Expr& expr : exprs) {
    if (expr.is(Kind::Starred)) {
      const Vars inner = spread(expr);
      values.insert(values.end(), inner.begin(), inner.end());
    } else {
      values.push_back(expression(expr, hint(values.size())));
    }
  }
  return values;
}

Vars Lowerer::spread(const Expr& starred) {
  Var* tuple = expression(starred.parts[0]);
  if (!ir::tuple_elements(*tuple->type))
    fail("'*' needs a tuple, whose length is known, not {}", *tuple->type);
  return out_.unpack_tuple(tuple);
}

Var* Lowerer::tuple_literal(const Expr& expr, const TypePtr& hint) {
  const Types hints = hint ? ir::tuple_elements(*without_none(hint)).value_or(Types()) : Types();
  return out_.tuple(items(expr.parts, [&](size_t i) { return i < hints.size() ? hints[i] : nullptr; }));
}

Var* Lowerer::list_literal(const Expr& expr, const TypePtr& hint) {
  const TypePtr list = member_of_kind(hint, TypeKind::List);
  const TypePtr hinted = list ? list->elements()[0] : nullptr;
  Vars values = items(expr.parts, [&](size_t) { return hinted; });
  const TypePtr element = element_type(values, hinted, TypeKind::Tensor);
  for (Var*& value : values) value = out_.convert(value, element, "a list's item");
  return out_.list(std::move(values), element);
}

Var* Lowerer::dict_literal(const Expr& expr, const TypePtr& hint) {
  const TypePtr dict = member_of_kind(hint, TypeKind::Dict);
  const auto hinted = [&](size_t i) { return dict ? dict->elements()[i % 2] : nullptr; };
  Vars entries = items(expr.parts, hinted);
  Vars columns[2];
  for (size_t i = 0; i < entries.size(); ++i) columns[i % 2].push_back(entries[i]);
  const Types types = {element_type(columns[0], hinted(0), TypeKind::String),
                       element_type(columns[1], hinted(1), TypeKind::Tensor)};
  for (size_t i = 0; i < entries.size(); ++i)
    entries[i] = out_.convert(entries[i], types[i % 2], "a dict's item");
  return out_.dict(std::move(entries), dict_type(types[0], types[1]));
}

Var* Lowerer::unary(std::string_view op, Var* operand) {
  if (op == "+") return operand;
  if (Var* result = call_special(operand, op == "-" ? "__neg__" : "__invert__", {})) return result;
  if (op == "~") {
    if (is_tensor(operand)) return out_.call("aten::bitwise_not", {operand});
    return out_.call("aten::sub",
                     {out_.constant(-1), out_.convert(operand, Type::of(TypeKind::Int), "the operand of ~")});
  }
  const Value* known = ir::constant_of(operand);
  if (known && known->is_float()) return out_.constant(-known->to_float());
  return out_.call("aten::neg", {operand});
}

Var* Lowerer::binary_expression(const Expr& expr, const TypePtr& hint) {
  const bool tests_none = expr.name.starts_with("is") && (expr.parts[0].is_none() || expr.parts[1].is_none());
  if (tests_none) return condition(expr).value;
  // In `[None] * n` and `a + []`, the list takes its type from around it.
  const TypePtr list = expr.name == "*" || expr.name == "+" ? member_of_kind(hint, TypeKind::List) : nullptr;
  Var* left = expression(expr.parts[0], list);
  return binary(expr.name, left, expression(expr.parts[1], list));
}

Var* Lowerer::binary(std::string_view op, Var* left, Var* right) {
  if (op == "in") return contains(right, left);
  if (op == "not in") return out_.call("aten::__not__", {contains(right, left)});
  const BinaryOperator& found = binary_operator(op);
  if (left->type->is(TypeKind::Class)) {
    if (Var* result = call_special(left, text("__{}__", found.method), {right})) return result;
  }
  if (const std::optional<Value> literal = complex_literal(op, left, right)) return out_.constant(*literal);
  if (op == "==" && is_constant_string(left) && is_constant_string(right)) {
    return out_.constant(identical(*ir::constant_of(left), *ir::constant_of(right)));
  }
  if (is_number(left) && is_tensor(right)) {
    if (!found.mirrored.empty()) return out_.call(found.mirrored, {right, left});
    if (op == "/") return out_.call("aten::mul", {out_.call("aten::reciprocal", {right}), left});
  }
  if (op == "//" && is_tensor(left)) return out_.call("aten::floor_divide", {left, right});
  if (op == "%" && left->type->is(TypeKind::String))
    return call_operator("aten::percentFormat", {{left}, {right}});
  if (op == "+" && left->type->is(TypeKind::Tuple) && right->type->is(TypeKind::Tuple)) {
    Vars joined = out_.unpack_tuple(left);
    for (Var* item : out_.unpack_tuple(right)) joined.push_back(item);
    return out_.tuple(std::move(joined));
  }
  return call_operator(found.kind, {{left}, {right}});
}

Var* Lowerer::contains(Var* container, Var* item) {
  if (Var* result = call_special(container, "__contains__", {item})) return result;
  if (container->type->is(TypeKind::String)) {
    return out_.call("aten::ne", {out_.call("aten::find", {container, item}), out_.constant(-1)});
  }
  return out_.call("aten::__contains__", {container, item});
}

Var* Lowerer::update(std::string_view op, Var* left, Var* right) {
  const BinaryOperator& found = binary_operator(op);
  if (Var* result = call_special(left, text("__i{}__", found.method), {right})) return result;
  const bool is_mutable = is_tensor(left) || left->type->is(TypeKind::List);
  if (is_mutable && !found.in_place.empty()) return call_operator(found.in_place, {{left}, {right}});
  // TorchScript's `%=` is C's fmod, unlike its `%`.
  if (op == "%" && is_number(left)) return out_.call("aten::fmod", {left, right});
  return binary(op, left, right);
}

}  // namespace rl::script
