#include "frontend/pt2/assumptions.h"

#include <algorithm>
#include <cmath>

namespace rl::pt2 {
namespace {

using script::Expr;

constexpr std::string_view kAsExported = ", as when the program was exported, got ";

// The part of the arguments that an expression such as L['x'][0] names, or null.
const Tree* argument_named(const Expr& part, const Tree& arguments) {
  if (part.is(Expr::Kind::Name)) return part.name == "L" ? &arguments : nullptr;
  const bool is_field = part.is(Expr::Kind::Attribute);
  if (!is_field && !part.is(Expr::Kind::Subscript)) return nullptr;
  const Tree* owner = argument_named(part.parts[0], arguments);
  if (!owner) return nullptr;
  const Tree* child = owner->child(is_field ? Value(std::string(part.name)) : part.parts[1].value);
  // The file does not say what `**kwargs` was called. Its keys are among the parameters.
  return !child && part.parts[0].is(Expr::Kind::Name) ? owner : child;
}

// Emits the parts of a guard that read an argument.
struct GuardLeaves {
  Var* leaf(const Expr& part) const {
    const Tree* tree = argument_named(part, arguments);
    return tree && tree->form == Tree::Form::Leaf ? leaves[tree->index].var : nullptr;
  }

  // The tensor, if the part is like TENSOR.method().
  Var* receiver(const Expr& part, std::string_view method) const {
    const bool is_method = part.is(Expr::Kind::Call) && part.parts[0].is(Expr::Kind::Attribute);
    return is_method && part.parts[0].name == method ? leaf(part.parts[0].parts[0]) : nullptr;
  }

  Var* operator()(const Expr& part) const {
    if (Var* argument = leaf(part)) return argument;
    if (Var* tensor = receiver(part, "storage_offset"))
      return emitter.apply("aten::storage_offset", {tensor});
    if (!part.is(Expr::Kind::Subscript)) return nullptr;
    for (const std::string_view method : {"size", "stride"}) {
      Var* tensor = receiver(part.parts[0], method);
      if (tensor) return emitter.apply(text("aten::{}", method), {tensor, part.parts[1].value.to_int()});
    }
    return nullptr;
  }

  Emitter& emitter;
  const Tree& arguments;
  const std::vector<Leaf>& leaves;
};

}  // namespace

void Assumptions::expect_tensor(const Leaf& argument, const Json& meta) {
  const std::optional<DType> dtype = dtype_of(meta.at("dtype"));
  if (!dtype) fail("the exported program's argument {} has a dtype that is not supported", argument.name);
  const Json::array_t& sizes = list_of(meta.at("sizes"));
  Sizes fixed;
  for (const Json& size : sizes) fixed.push_back(size.value("as_int", int64_t{-1}));
  Var* shape = emitter_.constant(fixed, ir::Type::list(ir::Type::of(Kind::Int)));
  emitter_.apply("relight::__require_tensor", {argument.var, argument.name, *dtype, shape});
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].contains("as_int")) continue;
    Var* size = emitter_.apply("aten::size", {argument.var, axis});
    expect_int({text("dimension {} of {}", axis, argument.name), size}, sizes[axis]);
  }
}

void Assumptions::expect_int(const Leaf& argument, const Json& size) {
  if (const Json* fixed = find(size, "as_int")) return expect_constant(argument, fixed->get<int64_t>());
  sizes_.push_back({argument, Formula(string_of(size.at("as_expr").at("expr_str")))});
  if (const std::string symbol = symbol_name(sizes_.back().formula.root()); !symbol.empty()) {
    if (symbols_.try_emplace(symbol, argument).second) sizes_.pop_back();
  }
}

void Assumptions::expect_constant(const Leaf& argument, const Value& value) {
  if (value.is_none()) return;
  const bool is_nan = value.is_float() && std::isnan(value.to_float());
  Var* is_same = is_nan ? emitter_.apply("aten::isnan", {argument.var})
                        : emitter_.apply("aten::eq", {argument.var, value});
  emitter_.require(is_same, {argument.name + " must be ", value, std::string(kAsExported), argument.var});
}

std::vector<std::string> Assumptions::unknown_symbols(const Formula& formula) const {
  std::vector<std::string> names = formula.symbols();
  std::erase_if(names, [&](const std::string& name) { return symbols_.contains(name); });
  return names;
}

Var* Assumptions::evaluate(const Formula& formula) {
  if (!unknown_symbols(formula).empty()) return nullptr;
  return formula.emit(emitter_, [&](const Expr& part) {
    const std::string symbol = symbol_name(part);
    return symbol.empty() ? nullptr : symbols_.at(symbol).var;
  });
}

Var* Assumptions::evaluate(const Json& size) {
  if (const Json* fixed = find(size, "as_int")) return emitter_.constant(fixed->get<int64_t>());
  return evaluate(Formula(string_of(size.at("as_expr").at("expr_str"))));
}

// A derived dimension is linear in its symbol. The size is checked afterwards, so any other is refused.
void Assumptions::solve(const Size& size, const std::string& symbol) {
  const auto value_at = [&](int64_t point) {
    symbols_[symbol] = {text("the n in {}", size.seen.name), emitter_.constant(point)};
    return evaluate(size.formula);
  };
  Var* offset = value_at(0);
  Var* factor = emitter_.apply("aten::sub", {value_at(1), offset});
  Var* scaled = emitter_.apply("aten::sub", {size.seen.var, offset});
  emitter_.require(
      emitter_.apply("aten::eq", {emitter_.apply("aten::remainder", {scaled, factor}), 0}),
      {size.seen.name + " must be of the form ", factor, " * n + ", offset, ", got ", size.seen.var});
  symbols_[symbol].var = emitter_.apply("aten::floordiv", {scaled, factor});
}

void Assumptions::check_size(const Size& size) {
  Var* expected = evaluate(size.formula);
  if (!expected) fail("the exported program gives {} a size that Relight cannot check", size.seen.name);
  const std::string sources = join(size.formula.symbols(), " and ",
                                   [&](const std::string& symbol) { return symbols_.at(symbol).name; });
  emitter_.require(
      emitter_.apply("aten::eq", {size.seen.var, expected}),
      {size.seen.name + " must be ", expected, text(" to go with {}, got ", sources), size.seen.var});
}

// The symbols of data-dependent sizes are checked by the graph's own nodes.
void Assumptions::check_range(const std::string& expression, const Json& range) {
  const Formula formula(expression);
  const std::vector<std::string> symbols = formula.symbols();
  Var* value = symbols.empty() ? nullptr : evaluate(formula);
  if (!value) return;
  const Leaf& source = symbols_.at(symbols[0]);
  const std::string name =
      value == source.var ? source.name : text("{}, where {} is {},", expression, symbols[0], source.name);
  // Export reasons as if no size were 0 or 1, but lets those through.
  if (const Json* least = find(range, "min_val"); least && least->get<int64_t>() > 2) {
    emitter_.require(emitter_.apply("aten::ge", {value, least->get<int64_t>()}),
                     {text("{} must be at least {}, got ", name, least->get<int64_t>()), value});
  }
  if (const Json* most = find(range, "max_val")) {
    emitter_.require(emitter_.apply("aten::le", {value, most->get<int64_t>()}),
                     {text("{} must be at most {}, got ", name, most->get<int64_t>()), value});
  }
}

void Assumptions::check_sizes(const Json& range_constraints) {
  for (const Size& size : sizes_) {
    const std::vector<std::string> unknown = unknown_symbols(size.formula);
    if (unknown.size() == 1) solve(size, unknown[0]);
  }
  for (const Size& size : sizes_) check_size(size);
  for (const auto& [expression, range] : range_constraints.get_ref<const Json::object_t&>()) {
    check_range(expression, range);
  }
}

void Assumptions::check_guard(const std::string& guard, const Tree& arguments,
                              const std::vector<Leaf>& leaves) {
  Var* holds = Formula(guard).emit(emitter_, GuardLeaves{emitter_, arguments, leaves});
  emitter_.require(holds, {"the arguments break a condition under which the program was exported: " + guard});
}

}  // namespace rl::pt2
