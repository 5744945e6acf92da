// Matches arguments to schemas, and picks an operator's overload.
#include <algorithm>

#include "base/error.h"
#include "frontend/script/emitter.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::script {

struct Emitter::Match {
  static constexpr int kDefault = -1;

  // The type with its variables replaced.
  TypePtr resolve(const TypePtr& type) const;

  int64_t cost = 0;
  SmallVector<int, 16> sources;  // the argument for each parameter
  // Positional arguments from `packed` on make up the last positional parameter's list, as in view(1, -1).
  std::optional<size_t> packed;
  std::vector<std::pair<std::string_view, TypePtr>> variables;
  TypePtr unbound = Type::of(TypeKind::Tensor);
};

TypePtr Emitter::Match::resolve(const TypePtr& type) const {
  if (!mentions(*type, TypeKind::Variable)) return type;
  Types parts;
  for (const TypePtr& element : type->elements()) parts.push_back(resolve(element));
  switch (type->kind()) {
    case TypeKind::List: return Type::list(parts[0]);
    case TypeKind::Tuple: return Type::tuple(std::move(parts));
    case TypeKind::Dict: return Type::dict(parts[0], parts[1]);
    case TypeKind::Union: return Type::union_of(parts);
    case TypeKind::Future: return Type::future(parts[0]);
    default: break;
  }
  for (const auto& [name, bound] : variables) {
    if (name == type->variable_name()) return bound;
  }
  return unbound;
}

namespace {

size_t count_positional(const Arguments& arguments) {
  return std::ranges::count_if(arguments, [](const Argument& given) { return given.keyword.empty(); });
}

// The element of `int[]` or `int[]?`.
TypePtr list_element(const TypePtr& type) {
  const TypePtr list = member_of_kind(type, TypeKind::List);
  return list ? list->elements()[0] : nullptr;
}

bool is_repeated(const ir::Parameter& parameter, const Var* given) {
  const TypeKind kind = given->type->kind();
  return parameter.repeat && kind >= TypeKind::Int && kind <= TypeKind::Number;
}

bool is_language_node(Symbol kind) {
  using namespace ir::prim;
  const auto kinds = {Constant,    If,         Loop,          CallMethod,     CallFunction,  CreateObject,
                      GetAttr,     SetAttr,    ListConstruct, TupleConstruct, DictConstruct, ListUnpack,
                      TupleUnpack, IsInstance, UncheckedCast, Uninitialized};
  return std::ranges::find(kinds, kind) != kinds.end();
}

}  // namespace

class Matcher {
 public:
  // With `why`, it also explains a mismatch.
  Matcher(const ir::Schema& schema, const Arguments& arguments, int64_t cost_limit,
          std::string* why = nullptr)
      : schema_(schema), arguments_(arguments), cost_limit_(cost_limit), why_(why) {}

  bool run() {
    match.sources.resize(schema_.parameters.size(), Emitter::Match::kDefault);
    if (!place_positional() || !place_keywords()) return false;
    for (size_t i = 0; i < match.sources.size(); ++i) {
      if (match.sources[i] != Emitter::Match::kDefault) bind(schema_.parameters[i].type, *argument_for(i));
    }
    for (size_t i = 0; i < match.sources.size(); ++i) {
      if (!check(i)) return false;
    }
    return true;
  }

  Emitter::Match match;

 private:
  template <class... Ts>
  bool reject(std::string_view pattern, const Ts&... values) {
    if (why_) *why_ = text(pattern, values...);
    return false;
  }

  const Var* argument_for(size_t parameter) const { return arguments_[match.sources[parameter]].value; }

  bool packs(size_t index) const {
    const ir::Parameter& parameter = schema_.parameters[index];
    const TypePtr& given = arguments_[index].value->type;
    return parameter.type->is(TypeKind::List) && !parameter.repeat && !schema_.variadic &&
           !mentions(*parameter.type, TypeKind::Variable) && given->kind() < TypeKind::Unknown &&
           schema_.name.find("::") != std::string::npos;
  }

  bool place_positional() {
    const size_t given = count_positional(arguments_);
    const size_t room = std::ranges::count(schema_.parameters, false, &ir::Parameter::keyword_only);
    for (size_t i = 0; i < std::min(given, room); ++i) match.sources[i] = static_cast<int>(i);
    if (room > 0 && given >= room && packs(room - 1)) match.packed = room - 1;
    if (given <= room || match.packed || schema_.variadic) return true;
    return reject("expected at most {} positional arguments but found {}", room, given);
  }

  bool place_keywords() {
    for (size_t i = count_positional(arguments_); i < arguments_.size(); ++i) {
      const std::string_view keyword = arguments_[i].keyword;
      const size_t index =
          std::ranges::find(schema_.parameters, keyword, &ir::Parameter::name) - schema_.parameters.begin();
      if (index == match.sources.size()) return reject("there is no parameter '{}'", keyword);
      if (match.sources[index] != Emitter::Match::kDefault) return reject("'{}' is given twice", keyword);
      match.sources[index] = static_cast<int>(i);
    }
    return true;
  }

  // An empty literal fits any element type, so it binds none.
  void bind(const TypePtr& pattern, const Var& given) {
    const ir::Node* list = literal_node(&given, ir::prim::ListConstruct);
    const bool decides = !list || !list->inputs.empty() || !pattern->is(TypeKind::List);
    if (decides && mentions(*pattern, TypeKind::Variable)) bind(pattern, given.type);
  }

  void bind(const TypePtr& pattern, const TypePtr& type) {
    if (type->is(TypeKind::Unknown)) match.unbound = type;
    if (pattern->is(TypeKind::Variable)) {
      match.variables.emplace_back(pattern->variable_name(), type);  // the first one counts
    } else if (pattern->is(TypeKind::Union)) {
      const TypePtr present = without_none(pattern);
      if (!present->is(TypeKind::Union)) bind(present, without_none(type));
    } else if (pattern->kind() == type->kind() && pattern->elements().size() == type->elements().size()) {
      for (size_t i = 0; i < type->elements().size(); ++i) bind(pattern->elements()[i], type->elements()[i]);
    } else if (pattern->is(TypeKind::List) && type->is(TypeKind::Tuple) && !type->elements().empty()) {
      bind(pattern->elements()[0], unify_all(type->elements()));
    }
  }

  bool check(size_t index) {
    const ir::Parameter& parameter = schema_.parameters[index];
    if (match.sources[index] == Emitter::Match::kDefault) {
      return parameter.default_value || reject("the argument '{}' is missing", parameter.name);
    }
    const TypePtr wanted = match.resolve(parameter.type);
    const Var* given = argument_for(index);
    if (is_repeated(parameter, given)) return fits(parameter, given, *list_element(wanted), cost::kRebuild);
    if (match.packed != index) return fits(parameter, given, *wanted, 0);
    for (size_t i = index; i < count_positional(arguments_); ++i) {
      if (!fits(parameter, arguments_[i].value, *wanted->elements()[0], cost::kImplicit)) return false;
    }
    return true;
  }

  bool fits(const ir::Parameter& parameter, const Var* given, const Type& wanted, int64_t surcharge) {
    const bool read_only = !parameter.aliased && schema_.name.find("::") != std::string::npos;
    const int64_t cost = conversion_cost(*given->type, given, wanted, read_only) + surcharge;
    match.cost += cost;
    if (cost < cost_limit_) return true;
    return why_ &&
           reject("'{}' must be {} but is {}", parameter.name, *match.resolve(parameter.type), *given->type);
  }

  const ir::Schema& schema_;
  const Arguments& arguments_;
  int64_t cost_limit_;
  std::string* why_;
};

namespace {

std::string mismatch(const ir::Schema& schema, const Arguments& arguments) {
  std::string why;
  Matcher(schema, arguments, cost::kNever, &why).run();
  return why;
}

[[noreturn]] void fail_to_match(Symbol kind, const Arguments& arguments) {
  const auto overloads = ops::table().overloads(kind);
  if (overloads.empty()) fail("unknown operator {}", kind);
  const std::string given = join(arguments, ", ", [](const Argument& argument) {
    return text("{}{}{}", argument.keyword, argument.keyword.empty() ? "" : "=", *argument.value->type);
  });
  fail("no overload of {} takes ({}). The candidates are:\n{}", kind, given,
       join(overloads, "\n", [&](const ops::Operator* op) {
         return text("    {}: {}", ir::to_string(*op), mismatch(*op, arguments));
       }));
}

bool same_results(const ir::Schema& a, const ir::Schema& b) {
  return std::ranges::equal(a.results, b.results, [](const ir::Parameter& x, const ir::Parameter& y) {
    return ir::same_type(*x.type, *y.type);
  });
}

// A literal list of numbers that a tensor operator only reads need not be built at each call.
bool can_be_constant(const ir::Schema& schema, const ir::Parameter& parameter, const Var* input) {
  return literal_node(input, ir::prim::ListConstruct) && !parameter.aliased &&
         input->type->elements()[0]->kind() <= TypeKind::Float && !schema.results.empty() &&
         schema.results[0].type->is(TypeKind::Tensor) &&
         std::ranges::all_of(input->node->inputs, ir::constant_of);
}

bool gives_a_tensor(Symbol kind, const Arguments& arguments, int64_t cost_limit) {
  return std::ranges::any_of(ops::table().overloads(kind), [&](const ops::Operator* op) {
    return op->results.size() == 1 && op->results[0].type->is(TypeKind::Tensor) &&
           Matcher(*op, arguments, cost_limit).run();
  });
}

// f(..., out=t) stores f(...) in t, which also stands in for a dtype that is left out. Null for other calls.
Var* call_into_out(Emitter& emitter, Symbol kind, Arguments arguments, int64_t cost_limit) {
  const auto found = std::ranges::find(arguments, "out", &Argument::keyword);
  if (found == arguments.end() || !found->value->type->is(TypeKind::Tensor)) return nullptr;
  Var* out = found->value;
  arguments.erase(found);
  if (!gives_a_tensor(kind, arguments, cost_limit)) return nullptr;
  arguments.push_back({emitter.call("prim::dtype", {out}), "dtype"});
  if (!gives_a_tensor(kind, arguments, cost_limit)) arguments.pop_back();
  return emitter.call("relight::store", {out, emitter.call(kind, arguments)});
}

}  // namespace

Var* Emitter::input_for(const ir::Parameter& parameter, const TypePtr& type, Var* given) {
  if (!is_repeated(parameter, given)) return apply_conversion(given, type, !parameter.aliased);
  const TypePtr element = list_element(type);
  return list(Vars(parameter.repeat, apply_conversion(given, element, false)), element);
}

Vars Emitter::inputs_for(const ir::Schema& schema, const Match& match, const Arguments& arguments) {
  const size_t positional = count_positional(arguments);
  Vars inputs;
  inputs.reserve(schema.parameters.size());
  for (const ir::Parameter& parameter : schema.parameters) {
    const TypePtr type = match.resolve(parameter.type);
    const int source = match.sources[inputs.size()];
    if (source == Match::kDefault) {
      const Value& value = *parameter.default_value;
      const bool says_its_type = !value.is_sequence() && !value.is_dict();
      inputs.push_back(constant(value, says_its_type ? nullptr : without_none(type)));
    } else if (match.packed == inputs.size()) {
      Vars items;
      for (size_t i = source; i < positional; ++i) {
        items.push_back(apply_conversion(arguments[i].value, type->elements()[0], false));
      }
      inputs.push_back(list(std::move(items), type->elements()[0]));
    } else {
      inputs.push_back(input_for(parameter, type, arguments[source].value));
    }
  }
  for (size_t i = inputs.size(); schema.variadic && i < positional; ++i) inputs.push_back(arguments[i].value);
  return inputs;
}

Vars Emitter::match(const ir::Schema& schema, const Arguments& arguments) {
  Matcher matcher(schema, arguments, cost::kNever);
  if (!matcher.run()) fail("{}, in a call of {}", mismatch(schema, arguments), schema);
  return inputs_for(schema, matcher.match, arguments);
}

Var* Emitter::emit_operator(Symbol kind, const ir::Schema& schema, const Match& match,
                            const Arguments& arguments) {
  Vars inputs = inputs_for(schema, match, arguments);
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    if (can_be_constant(schema, schema.parameters[i], inputs[i])) {
      inputs[i] = constant(*evaluate(inputs[i]), inputs[i]->type);
    }
  }
  ir::Node* node = add(kind, std::move(inputs));
  node->schema = &schema;
  for (const ir::Parameter& result : schema.results) graph.add_output(*node, match.resolve(result.type));
  if (node->outputs.empty()) return none();
  return node->outputs.size() == 1 ? node->outputs[0] : tuple(node->outputs);
}

Var* Emitter::call_fallback(Symbol kind, const Arguments& arguments) {
  if (!fallback_ || is_language_node(kind)) return nullptr;
  // As in PyTorch, the first that fits wins, and implicit conversions are a last resort.
  for (const int64_t cost_limit : {cost::kImplicit, cost::kLenient}) {
    for (const ir::Schema* schema : fallback_->overloads(kind)) {
      Matcher matcher(*schema, arguments, cost_limit);
      if (matcher.run()) return emit_operator(kind, *schema, matcher.match, arguments);
    }
  }
  return nullptr;
}

Var* Emitter::opaque(Symbol kind, const Arguments& arguments) {
  if (Var* result = call_fallback(kind, arguments)) return result;
  if (!from_archive_ || is_language_node(kind)) fail_to_match(kind, arguments);
  Vars inputs;
  for (const Argument& argument : arguments) inputs.push_back(argument.value);
  return add(kind, std::move(inputs), {Type::of(TypeKind::Unknown)})->output();
}

Var* Emitter::call(Symbol kind, const Arguments& arguments) {
  const bool guessing = std::ranges::any_of(
      arguments, [](const Argument& argument) { return mentions(*argument.value->type, TypeKind::Unknown); });
  const int64_t cost_limit = from_archive_ ? cost::kImplicit : cost::kNever;
  const ops::Operator* best = nullptr;
  Match best_match;
  bool result_is_known = true;
  for (const ops::Operator* op : ops::table().overloads(kind)) {
    Matcher matcher(*op, arguments, cost_limit);
    if (!matcher.run()) continue;
    if (best && guessing && !same_results(*op, *best)) result_is_known = false;
    if (best && matcher.match.cost >= best_match.cost) continue;
    best = op;
    best_match = std::move(matcher.match);
    if (best_match.cost == cost::kExact) break;
  }
  if (!best) {
    Var* stored = call_into_out(*this, kind, arguments, cost_limit);
    return stored ? stored : opaque(kind, arguments);
  }
  Var* result = emit_operator(kind, *best, best_match, arguments);
  return result_is_known ? result : cast(result, Type::of(TypeKind::Unknown));
}

Var* Emitter::call(std::string_view kind, std::initializer_list<Var*> arguments) {
  Arguments positional;
  for (Var* argument : arguments) positional.push_back({argument});
  return call(Symbol(kind), positional);
}

Var* Emitter::call(std::string_view kind, std::initializer_list<Var*> arguments, const TypePtr& result) {
  Var* output = call(kind, arguments);
  if (!output->node->schema) return cast(output, result);
  output->type = result;
  return output;
}

}  // namespace rl::script
