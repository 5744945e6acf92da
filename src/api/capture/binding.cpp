// Matches a Python call to an operator's overload, as strictly as PyTorch's bindings do.
#include <algorithm>

#include "api/capture/tape.h"
#include "base/error.h"
#include "ops/table.h"

namespace rl::api::capture {
namespace {

using ir::Type;
using Kind = Term::Kind;

// A schema calls all of these ints, so the parameter's name tells which it is.
Kind sort_of_int(const ir::Parameter& parameter) {
  const std::string& name = parameter.name;
  if (name.ends_with("dtype") || name == "type1" || name == "type2") return Kind::DType;
  if (name == "memory_format") return Kind::MemoryFormat;
  return name == "layout" ? Kind::Layout : Kind::Int;
}

std::optional<Term> fitted(const Term& term, const Type& type, const ir::Parameter& parameter);

std::optional<Term> fitted_list(const Term& term, const Type& element, const ir::Parameter& parameter) {
  Term list{.kind = Kind::List};
  const bool is_sequence = term.kind == Kind::List || term.kind == Kind::Tuple;
  if (!is_sequence && parameter.repeat == 0) return std::nullopt;
  for (const Term& item : is_sequence ? term.items : std::vector<Term>(parameter.repeat, term)) {
    std::optional<Term> fit = fitted(item, element, parameter);
    if (!fit) return std::nullopt;
    list.items.push_back(std::move(*fit));
  }
  return list;
}

bool is_nest_of(const Term& term, Kind leaf) {
  if (term.kind != Kind::List && term.kind != Kind::Tuple) return term.kind == leaf;
  return std::ranges::all_of(term.items, [&](const Term& item) { return is_nest_of(item, leaf); });
}

bool is_exactly(const Term& term, const Type& type, const ir::Parameter& parameter) {
  switch (type.kind()) {
    case Type::Kind::None: return term.kind == Kind::None;
    case Type::Kind::Bool: return term.kind == Kind::Bool;
    case Type::Kind::Int: return term.kind == sort_of_int(parameter);
    case Type::Kind::Float: return term.kind == Kind::Float;
    case Type::Kind::String: return term.kind == Kind::String;
    case Type::Kind::Device: return term.kind == Kind::Device;
    case Type::Kind::Tensor: return term.kind == Kind::Tensor;
    case Type::Kind::Number:
      return (term.kind >= Kind::Bool && term.kind <= Kind::Float) || term.kind == Kind::Number;
    case Type::Kind::Variable:
      return is_nest_of(term, Kind::Bool) || is_nest_of(term, Kind::Int) || is_nest_of(term, Kind::Float);
    default: return false;
  }
}

std::optional<Term> fitted(const Term& term, const Type& type, const ir::Parameter& parameter) {
  if (is_exactly(term, type, parameter)) return term;
  if (type.is(Type::Kind::List)) return fitted_list(term, *type.elements()[0], parameter);
  if (type.is(Type::Kind::Float) && term.kind == Kind::Int) {
    return Term{.kind = Kind::Float, .real = static_cast<double>(term.integer)};
  }
  if (type.is(Type::Kind::Device) && term.kind == Kind::String && term.text == "cpu") {
    return Term{.kind = Kind::Device};
  }
  if (!type.is(Type::Kind::Union)) return std::nullopt;
  for (const ir::TypePtr& member : type.elements()) {
    if (std::optional<Term> fit = fitted(term, *member, parameter)) return fit;
  }
  return std::nullopt;
}

bool mentions_tensor(const ir::TypePtr& type) {
  return type->is(Type::Kind::Tensor) || std::ranges::any_of(type->elements(), mentions_tensor);
}

// The table also has TorchScript's operators on numbers, strings and lists, which torch does not offer.
bool is_in_torch(const ops::Operator& op) {
  const auto of_tensors = [](const ir::Parameter& part) { return mentions_tensor(part.type); };
  return !op.variadic && !op.results.empty() &&
         (std::ranges::any_of(op.results, of_tensors) || std::ranges::any_of(op.parameters, of_tensors));
}

class Binder {
 public:
  explicit Binder(const ops::Operator& op) : op_(op), arguments_(op.parameters.size()) {}

  std::optional<Bound> bind(const Call& call) {
    std::span<const Term> positional = call.arguments;
    if (call.is_method) {
      const size_t self = index_of("self");
      if (!place(self < arguments_.size() ? self : 0, positional[0])) return std::nullopt;
      positional = positional.subspan(1);
    }
    if (!place_positional(positional)) return std::nullopt;
    for (const auto& [name, term] : call.keywords) {
      if (!place_keyword(name, term)) return std::nullopt;
    }
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (!arguments_[i] && !op_.parameters[i].default_value) return std::nullopt;
    }
    return Bound{&op_, std::move(arguments_)};
  }

 private:
  size_t index_of(std::string_view name) const {
    return std::ranges::find(op_.parameters, name, &ir::Parameter::name) - op_.parameters.begin();
  }

  bool place(size_t index, const Term& term) {
    if (index >= arguments_.size() || arguments_[index]) return false;
    arguments_[index] = fitted(term, *op_.parameters[index].type, op_.parameters[index]);
    return arguments_[index].has_value();
  }

  bool place_positional(std::span<const Term> terms) {
    std::vector<size_t> open;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (!arguments_[i] && !op_.parameters[i].keyword_only) open.push_back(i);
    }
    // As in view(2, 3).
    if (open.size() == 1 && !terms.empty() && terms[0].kind == Kind::Int &&
        op_.parameters[open[0]].type->is(Type::Kind::List) && op_.parameters[open[0]].repeat == 0) {
      return place(open[0], {.kind = Kind::List, .items = {terms.begin(), terms.end()}});
    }
    if (terms.size() > open.size()) return false;
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!place(open[i], terms[i])) return false;
    }
    return true;
  }

  bool place_keyword(std::string_view name, const Term& term) {
    if (name == "out") return term.kind == Kind::None;
    if (name == "requires_grad" || name == "pin_memory") return term.kind == Kind::Bool && !term.integer;
    if (index_of(name) < arguments_.size()) return place(index_of(name), term);
    if (name == "input") return place(index_of("self"), term);
    if (name == "axis") return place(index_of("dim"), term);
    return name == "keepdims" && place(index_of("keepdim"), term);
  }

  const ops::Operator& op_;
  std::vector<std::optional<Term>> arguments_;
};

std::string type_name(const Term& term) {
  constexpr const char* kNames[] = {"None",   "bool",   "int",    "float", "str",  "dtype", "memory_format",
                                    "layout", "device", "Tensor", "float", "list", "tuple"};
  return kNames[static_cast<size_t>(term.kind)];
}

}  // namespace

Bound bind(const Call& call) {
  const auto overloads = ops::table().overloads(Symbol(call.name));
  if (overloads.empty()) fail("Relight has no operator {}", call.name);
  for (const ops::Operator* op : overloads) {
    if (!is_in_torch(*op)) continue;
    if (std::optional<Bound> bound = Binder(*op).bind(call)) return std::move(*bound);
  }
  std::string given = join(call.arguments, ", ", type_name);
  for (const auto& [name, term] : call.keywords) given += text(", {}={}", name, type_name(term));
  fail("Relight has no form of {} that takes ({})", call.name, given);
}

Value value_of(const Term& term, FunctionRef<Value(const Term&)> variable) {
  switch (term.kind) {
    case Kind::None: return {};
    case Kind::Bool: return term.integer != 0;
    case Kind::Float: return term.real;
    case Kind::String: return term.text;
    case Kind::Device: return Value::device();
    case Kind::Tensor:
    case Kind::Number: return variable(term);
    case Kind::List:
    case Kind::Tuple: break;
    default: return term.integer;
  }
  Values items;
  for (const Term& item : term.items) items.push_back(value_of(item, variable));
  return Value::list(std::move(items));
}

void for_each_variable(const Term& term, FunctionRef<void(size_t)> visit) {
  if (term.kind == Kind::Tensor || term.kind == Kind::Number) visit(term.integer);
  for (const Term& item : term.items) for_each_variable(item, visit);
}

}  // namespace rl::api::capture
