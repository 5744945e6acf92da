// Operators on numbers, strings and containers. Python's own are used only where they mean the same.
#include <limits>

#include "base/error.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/translator.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

constexpr size_t kMostSteps = 8;
// For some arguments TorchScript gives inf or nan, and Python raises.
constexpr std::string_view kPartial = "log log10 log1p sqrt";
constexpr std::string_view kTotal = "atan atan2 copysign erf erfc fabs gcd isfinite isinf isnan tanh";

bool is_real(const ir::Var* var) {
  return var->type->kind() >= TypeKind::Bool && var->type->kind() <= TypeKind::Number &&
         !var->type->is(TypeKind::Complex);
}
bool is_int(const ir::Var* var) { return var->type->is(TypeKind::Int); }

// Whether a number comes from sizes, settings and positive constants alone, so that it is no zero divisor and
// no negative root in a model that works.
bool is_tame(const ir::Var* var, size_t steps = kMostSteps) {
  const ir::Node* node = without_casts(var)->node;
  if (const Value* known = ir::constant_of(var)) return is_real(var) && known->to_float() > 0;
  if (!node || steps == 0) return false;
  const std::string_view name = node->kind.unqualified();
  if (is_among(name, "GetAttr dim numel size sym_size")) return true;
  if (name == "__getitem__") return is_tame(node->inputs[0], steps - 1);
  return is_among(name, "Float Int add div mul sqrt") &&
         std::ranges::all_of(node->inputs, [&](const ir::Var* input) { return is_tame(input, steps - 1); });
}

bool mentions(const ir::Type& type, TypeKind kind) {
  return type.is(kind) ||
         std::ranges::any_of(type.elements(), [&](const ir::TypePtr& part) { return mentions(*part, kind); });
}

ExprPtr format_piece(std::string_view piece) {
  std::string doubled;
  for (const char c : escaped(piece)) doubled.append(c == '{' || c == '}' ? 2 : 1, c);
  return literal(doubled);
}

}  // namespace

// Whether the string is only shown to a person, so that its numbers may look as Python's do.
bool Translator::is_message(const ir::Var* var) const {
  return std::ranges::all_of(uses(var), [&](const Use& use) {
    const std::string_view name = use.node ? use.node->kind.unqualified() : "";
    return is_among(name, "Print RaiseException warn") ||
           (is_among(name, "add format str") && is_message(use.node->output()));
  });
}

ExprPtr Translator::as_text(const ir::Var* var, bool is_for_people) {
  const ir::Type& type = *var->type;
  if (is_for_people) return is_dtype(var) ? dtype(var) : value(var);
  if (is_tensor(var)) return with_effect(call("tensor_str", {value(var)}), Effect::Reads);
  for (const TypeKind kind : {TypeKind::Tensor, TypeKind::Class, TypeKind::Complex, TypeKind::Any}) {
    if (mentions(type, kind)) fail("Python does not turn {} into the text that TorchScript does", type);
  }
  const bool is_alike =
      type.kind() <= TypeKind::Int || type.is(TypeKind::String) || type.is(TypeKind::Device);
  return is_alike ? value(var) : call("script_str", {value(var)});
}

// For format(), and for the checks of an exported program, whose message is its arguments after the first.
ExprPtr Translator::formatted(const ir::Node& node) {
  const bool is_check = node.outputs.empty();
  const Value* known = ir::constant_of(node.inputs[0]);
  if (!is_check && !known) {
    Exprs given;
    for (const ir::Var* var : std::span(node.inputs).subspan(1))
      given.push_back(as_text(var, is_message(node.output())));
    return method_call(value(node.inputs[0]), "format", std::move(given));
  }
  std::string_view rest = is_check ? std::string_view() : known->string();
  std::string piece;
  Exprs parts;
  for (const ir::Var* var : std::span(node.inputs).subspan(1)) {
    const size_t gap = is_check ? 0 : rest.find("{}");
    if (gap == std::string_view::npos) break;
    piece += rest.substr(0, gap);
    rest.remove_prefix(is_check ? 0 : gap + 2);
    if (const Value* fixed = ir::constant_of(var); fixed && (fixed->is_string() || fixed->is_int())) {
      piece += fixed->is_string() ? fixed->string() : std::to_string(fixed->to_int());
      continue;
    }
    parts.push_back(format_piece(std::exchange(piece, "")));
    parts.push_back(as_text(var, is_check || is_message(node.output())));
  }
  if (rest.find("{}") != std::string_view::npos) fail("a format string has more fields than arguments");
  piece += rest;
  if (parts.empty()) return literal_of(piece);
  parts.push_back(format_piece(piece));
  return make({Expr::Kind::Format, "", std::move(parts)});
}

// Only for fields without flags, of which %s alone differs from Python's.
ExprPtr Translator::percent_formatted(const ir::Node& node) {
  const Value* pattern = ir::constant_of(node.inputs[0]);
  if (!pattern) return nullptr;
  const std::string& fields = pattern->string();
  Exprs given;
  for (size_t at = fields.find('%'); at != std::string::npos; at = fields.find('%', at + 2)) {
    const std::string letter = fields.substr(at + 1, 1);
    if (letter == "%") continue;
    if (given.size() + 1 == node.inputs.size() || !is_among(letter, "E d e f i s")) return nullptr;
    const ir::Var* var = node.inputs[given.size() + 1];
    given.push_back(letter == "s" ? as_text(var, is_message(node.output())) : value(var));
  }
  return binary(value(node.inputs[0]), "%", tuple_of(std::move(given)));
}

ExprPtr Translator::comparison(const ir::Node& node) {
  const std::string_view name = node.kind.unqualified();
  const ir::Var* left = node.inputs[0];
  const ir::Var* right = node.inputs[1];
  if (is_among(name, "__is__ __isnot__")) {
    const bool by_value = left->type->kind() <= TypeKind::Device && !holds(right, {}) && !holds(left, {});
    const ExprPtr same = binary(value(left), by_value ? "==" : "is", value(right));
    if (same->parts[0]->is(Expr::Kind::Literal) && holds(right, {}))
      return literal_of((same->parts[0]->text == "None") == (name == "__is__"));
    return name == "__is__" ? same : negated(same);
  }
  if (mentions(*left->type, TypeKind::Tensor)) return nullptr;
  const auto is_code = [](const ir::Var* var) {
    const Value* known = ir::constant_of(var);
    return is_dtype(var) || (known && known->is_int() && std::ranges::any_of(kAllDTypes, [&](DType each) {
                               return identical(each, *known);
                             }));
  };
  const bool as_dtypes =
      is_among(name, "eq ne") && (is_dtype(left) || is_dtype(right)) && is_code(left) && is_code(right);
  if (as_dtypes) return binary(dtype(left), infix_symbol(name), dtype(right));
  const ExprPtr test = binary(value(left), infix_symbol(name), value(right));
  return is_int(left) && is_int(right) ? with_role(test, Expr::Role::Count) : test;
}

ExprPtr Translator::number_operator(const ir::Node& node) {
  const std::string name(node.kind.unqualified());
  const Exprs given = values(node.inputs);
  const bool are_ints = std::ranges::all_of(node.inputs, is_int);
  const auto is_safe = [](const ir::Var* var) { return is_tame(var); };
  if (name == "__not__") return negated(given[0]);
  if (name == "neg") return unary("-", given[0]);
  if (name == "abs" || (name == "divmod" && are_ints)) return call(name, given);
  if (is_among(name, "min max") && are_ints) return call(name, given);
  if (name == "__range_length") return call("len", {call("range", given)});
  if (name == "__derive_index") return binary(given[1], "+", binary(given[0], "*", given[2]));
  if (name == "__round_to_zero_floordiv") return call("int", {binary(given[0], "/", given[1])});
  if (is_among(name, "__and__ __or__") && !are_ints)
    return binary(given[0], name == "__or__" ? "or" : "and", given[1]);
  const bool is_rounding = is_among(name, "floor ceil") && is_int(node.output());
  if (is_rounding || is_among(name, kTotal) ||
      (is_among(name, kPartial) && given.size() == 1 && is_safe(node.inputs[0]))) {
    return call("math." + name, given);
  }
  if (name == "pow")
    return is_safe(node.inputs[0]) && node.output()->type->is(TypeKind::Float) ? call("math.pow", given)
                                                                               : nullptr;
  const bool differs =
      (is_among(name, "floordiv remainder") && !are_ints) || (name == "div" && !is_safe(node.inputs[1]));
  if (differs || infix_symbol(name).empty()) return nullptr;
  const auto side = [&](size_t i) { return argument(node, node.schema->parameters[i], node.inputs[i]); };
  return with_role(binary(side(0), infix_symbol(name), side(1)), Expr::Role::Number);
}

ExprPtr Translator::container_operator(const ir::Node& node) {
  const std::string name(node.kind.unqualified());
  const Exprs given = values(node.inputs);
  const Exprs rest(given.begin() + 1, given.end());
  const bool is_list = node.inputs[0]->type->is(TypeKind::List);
  const bool has_tensors = is_list && mentions(*node.inputs[0]->type, TypeKind::Tensor);
  if (is_among(name, "__getitem__ select")) return subscript(given[0], rest);
  if (name == "slice") {
    const auto bound = [&](size_t i, const Value& usual) {
      return holds(node.inputs[i], {}) || holds(node.inputs[i], usual) ? nullptr : given[i];
    };
    return subscript(given[0], {slice(bound(1, {}), bound(2, {}), bound(3, 1))});
  }
  if (name == "__contains__") return binary(given[1], "in", given[0]);
  if (is_among(name, "len list dict all any sorted")) return call(name, given);
  // TorchScript gives enumerate() the length of an endless range.
  const ir::Node* maker = node.inputs[0]->node;
  if (name == "min" && given.size() == 1 && maker && maker->kind == ir::prim::ListConstruct &&
      maker->inputs.size() == 2 && is_only_read(node.inputs[0]) &&
      holds(maker->inputs[0], std::numeric_limits<int64_t>::max()))
    return value(maker->inputs[1]);
  if (is_among(name, "min max sum") && is_int(node.output())) return call(name, given);
  if (name == "Size") return call("list", given);
  if (is_among(name, "add mul")) return binary(given[0], infix_symbol(name), given[1]);
  if (is_among(name, "add_ mul_")) return method_call(given[0], name == "add_" ? "extend" : "__imul__", rest);
  if (is_among(name, "keys values items"))
    return call("list", {name == "keys" ? given[0] : method_call(given[0], name)});
  if (name == "sort") return method_call(given[0], name, {keyword("reverse", given[1], "False")});
  if (name == "pop" && is_list && holds(node.inputs[1], -1)) return method_call(given[0], name);
  if (name == "popitem") {
    // TorchScript takes the first item, and Python the last.
    const ExprPtr first = call("next", {method_call(given[0], "__iter__")});
    return tuple_of({with_effect(first, Effect::Reads), method_call(given[0], "pop", {first})});
  }
  const bool is_method =
      is_among(name, "append clear copy extend get insert pop reverse setdefault update") ||
      (is_among(name, "count index remove") && !has_tensors);
  if (is_method) return method_call(given[0], name, rest);
  if (std::ranges::any_of(node.schema->parameters, &ir::Parameter::written))
    fail("{} cannot change a Python list", node.kind);
  return nullptr;
}

// TorchScript's strings are bytes, so positions and lengths differ from Python's.
ExprPtr Translator::string_operator(const ir::Node& node) {
  const std::string name(node.kind.unqualified());
  if (name == "format") return formatted(node);
  const Exprs given = values(node.inputs);
  if (name == "len") return call("len", {method_call(given[0], "encode")});
  if (name == "add") return binary(given[0], "+", given[1]);
  if (name == "device") return call("torch.device", given);
  if (name == "join") return method_call(given[0], name, {given[1]});
  if (name == "percentFormat") return percent_formatted(node);
  const Value* part = given.size() > 1 ? ir::constant_of(node.inputs[1]) : nullptr;
  const bool is_whole =
      arguments(node, *node.schema, 1).size() == 1 && part && part->is_string() && !part->string().empty();
  return is_among(name, "split startswith endswith") && is_whole ? method_call(given[0], name, {given[1]})
                                                                 : nullptr;
}

ExprPtr Translator::python_operator(const ir::Node& node) {
  static const std::map<std::string_view, std::string> conversions = {
      {"Int", "int"},   {"IntImplicit", "int"},        {"Float", "float"}, {"FloatImplicit", "float"},
      {"Bool", "bool"}, {"ComplexImplicit", "complex"}};
  const std::string_view name = node.kind.unqualified();
  if (is_among(name, "is_scripting _get_tracing_state has_torch_function"))
    return literal_of(name == "is_scripting");
  if (name == "Print") return call("print", values(node.inputs));
  if (node.inputs.empty()) return name == "dict" ? dict_of({}) : nullptr;
  const ir::Var* first = node.inputs[0];
  if (conversions.contains(name)) return call(conversions.at(name), {value(first)});
  if (name == "Complex") return call("complex", values(node.inputs));
  if (name == "str") {
    const ExprPtr shown = as_text(first, is_message(node.output()));
    return shown->is(Expr::Kind::Call) && helper_source(shown->parts[0]->text).starts_with("def ")
               ? shown
               : call("str", {shown});
  }
  if (name == "TupleIndex") return subscript(value(first), {value(node.inputs[1])});
  if (is_among(name, "_unwrap_optional unchecked_unwrap_optional wait")) return value(first);
  if (is_among(name, "EnumName EnumValue"))
    return attribute(value(first), name == "EnumName" ? "name" : "value");
  if (name == "len" && is_tensor(first)) return call("len", {value(first)});
  if (is_among(name, "__is__ __isnot__")) return comparison(node);
  if (std::ranges::any_of(node.outputs, is_tensor) &&
      !is_among(name, "__getitem__ select pop get setdefault"))
    return nullptr;
  if (is_tensor(first) ||
      is_among(name, "can_cast promote_types result_type grad broadcast_tensors meshgrid"))
    return nullptr;
  if (is_among(name, "eq ne lt le gt ge")) return comparison(node);
  if (first->type->is(TypeKind::Device))
    return is_among(name, "type index") ? attribute(value(first), std::string(name)) : nullptr;
  if (first->type->is(TypeKind::String)) return string_operator(node);
  if (first->type->is(TypeKind::List) || first->type->is(TypeKind::Dict)) return container_operator(node);
  if (name == "mul" && node.inputs[1]->type->is(TypeKind::List))
    return binary(value(first), "*", value(node.inputs[1]));
  if (name == "rangelist") return call("list", {call("range", {value(first)})});
  return std::ranges::all_of(node.inputs, is_real) && !node.outputs.empty() ? number_operator(node) : nullptr;
}

}  // namespace rl::pytorch
