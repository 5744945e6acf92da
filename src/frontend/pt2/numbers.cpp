#include "frontend/pt2/numbers.h"

#include <algorithm>

#include "frontend/pt2/json.h"
#include "frontend/script/parser.h"

namespace rl::pt2 {
namespace {

using script::Expr;

struct Function {
  std::string_view kind;
  std::string_view names;  // each between spaces
};

constexpr Function kUnary[] = {
    {"aten::neg", " - _operator.neg "},
    {"aten::__not__", " not torch.sym_not "},
    {"prim::abs", " abs _operator.abs Abs "},
    {"aten::Float", " torch.sym_float ToFloat "},
    {"aten::Int", " torch.sym_int math.trunc TruncToInt cast_symbool_to_symint_guardless "},
    {"aten::floor", " math.floor floor FloorToInt "},
    {"aten::ceil", " math.ceil ceiling CeilToInt "},
    {"aten::sqrt", " math.sqrt torch._sym_sqrt torch.sym_sqrt "},
    {"aten::round", " round builtins.round "},
};

// These also take more than two operands, from the left.
constexpr Function kBinary[] = {
    {"aten::add", " + _operator.add Add "},
    {"aten::sub", " - _operator.sub "},
    {"aten::mul", " * _operator.mul Mul "},
    {"aten::div", " / _operator.truediv IntTrueDiv FloatTrueDiv "},
    {"aten::floordiv", " // _operator.floordiv FloorDiv CleanDiv "},
    {"aten::remainder", " % _operator.mod Mod PythonMod "},
    {"aten::pow", " ** _operator.pow Pow PowByNatural FloatPow "},
    {"prim::max", " max torch.sym_max Max "},
    {"prim::min", " min torch.sym_min Min "},
    {"aten::eq", " == _operator.eq "},
    {"aten::ne", " != _operator.ne "},
    {"aten::lt", " < _operator.lt "},
    {"aten::le", " <= _operator.le "},
    {"aten::gt", " > _operator.gt "},
    {"aten::ge", " >= _operator.ge "},
    {"aten::__and__", " & _operator.and_ "},
    {"aten::__or__", " | _operator.or_ "},
    {"aten::__xor__", " ^ _operator.xor "},
    {"aten::__lshift__", " << _operator.lshift "},
    {"aten::__rshift__", " >> _operator.rshift "},
};

std::string_view kind_named(std::span<const Function> functions, std::string_view name) {
  const std::string word = text(" {} ", name);
  for (const auto& [kind, names] : functions) {
    if (names.find(word) != std::string_view::npos) return kind;
  }
  return {};
}

Var* apply_unary(Emitter& emitter, std::string_view kind, Var* a) {
  const bool rounds = kind == "aten::round";
  if (a->type->is(Kind::Int) && (rounds || kind == "aten::Int")) return a;
  if (a->type->is(Kind::Float) && kind == "aten::Float") return a;
  Var* result = emitter.apply(kind, {a});
  // TorchScript rounds to a float.
  return rounds ? emitter.apply("aten::Int", {result}) : result;
}

Var* apply_binary(Emitter& emitter, std::string_view kind, Var* a, Var* b) {
  const bool on_ints = a->type->is(Kind::Int) && b->type->is(Kind::Int);
  Var* result = emitter.apply(kind, {a, b});
  // TorchScript's power of two ints is a float. Export admits no negative exponent there.
  return on_ints && kind == "aten::pow" ? emitter.apply("aten::Int", {result}) : result;
}

void collect_symbols(const Expr& part, std::vector<std::string>& names) {
  if (std::string name = symbol_name(part); !name.empty()) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(std::move(name));
    return;
  }
  for (size_t i = part.is(Expr::Kind::Call) ? 1 : 0; i < part.parts.size(); ++i) {
    collect_symbols(part.parts[i], names);
  }
}

}  // namespace

Var* apply_to_numbers(Emitter& emitter, std::string_view name, const Vars& operands) {
  if (operands.size() == 1) {
    if (name == "+" || name == "_operator.pos" || name == "Integer") return operands[0];
    const std::string_view kind = kind_named(kUnary, name);
    return kind.empty() ? nullptr : apply_unary(emitter, kind, operands[0]);
  }
  if (name == "torch.sym_ite" && operands.size() == 3) {
    return emitter.branch(
        operands[0], [&] { return Vars{operands[1]}; }, [&] { return Vars{operands[2]}; })[0];
  }
  const std::string_view kind = kind_named(kBinary, name);
  if (kind.empty() || operands.empty()) return nullptr;
  Var* result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = apply_binary(emitter, kind, result, operands[i]);
  return result;
}

std::string symbol_name(const Expr& part) {
  if (part.is(Expr::Kind::Name)) return std::string(part.name);
  const bool is_symbol = part.is(Expr::Kind::Call) && part.parts.size() > 1 && part.parts[0].name == "Symbol";
  return is_symbol ? part.parts[1].value.string() : std::string();
}

Formula::Formula(const std::string& source)
    : source_(std::make_shared<const ir::Source>(ir::Source{.name = "<shape>", .text = source})),
      root_(script::parse_expression(source_)) {}

std::vector<std::string> Formula::symbols() const {
  std::vector<std::string> names;
  collect_symbols(root_, names);
  return names;
}

// Empty unless the part applies an operator or a function.
std::string_view Formula::function_of(const Expr& part) const {
  if (part.is(Expr::Kind::Not)) return "not";
  if (part.is(Expr::Kind::Unary) || part.is(Expr::Kind::Binary)) return part.name;
  if (!part.is(Expr::Kind::Call)) return {};
  const script::Span callee = part.parts[0].span;
  return std::string_view(source_->text).substr(callee.begin, callee.end - callee.begin);
}

// `and`, `or` and `if` skip what they do not need, which may divide by zero.
Var* Formula::emit_choice(const Expr& part, Emitter& emitter, Leaves leaves) const {
  const bool is_conditional = part.is(Expr::Kind::Conditional);
  Var* condition = emit(part.parts[is_conditional ? 1 : 0], emitter, leaves);
  const auto when = [&](bool holds) {
    if (is_conditional) return Vars{emit(part.parts[holds ? 0 : 2], emitter, leaves)};
    return Vars{holds == part.is(Expr::Kind::And) ? emit(part.parts[1], emitter, leaves) : condition};
  };
  return emitter.branch(condition, [&] { return when(true); }, [&] { return when(false); })[0];
}

Var* Formula::emit(const Expr& part, Emitter& emitter, Leaves leaves) const {
  if (part.is(Expr::Kind::Literal)) return emitter.constant(part.value);
  if (Var* leaf = leaves(part)) return leaf;
  if (part.is(Expr::Kind::And) || part.is(Expr::Kind::Or) || part.is(Expr::Kind::Conditional)) {
    return emit_choice(part, emitter, leaves);
  }
  const std::string_view function = function_of(part);
  Vars operands;
  for (size_t i = part.is(Expr::Kind::Call) ? 1 : 0; !function.empty() && i < part.parts.size(); ++i) {
    operands.push_back(emit(part.parts[i], emitter, leaves));
  }
  if (Var* result = apply_to_numbers(emitter, function, operands)) return result;
  fail("the exported program has a condition on its arguments that Relight cannot check: {}",
       quote(std::string_view(source_->text).substr(part.span.begin)));
}

}  // namespace rl::pt2
