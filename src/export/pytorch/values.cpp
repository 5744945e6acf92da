// Variables, constants and arguments.
#include "base/error.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/translator.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

namespace prim = ir::prim;

constexpr std::string_view kMemoryFormats[] = {"contiguous_format", "preserve_format", "channels_last",
                                               "channels_last_3d"};

bool has_parameters(const ir::ClassType& type, std::set<const ir::ClassType*>& seen) {
  return seen.insert(&type).second &&
         std::ranges::any_of(type.fields(), [&](const ir::ClassType::Field& field) {
           const ir::ClassType* child = field.type->class_type();
           return (field.role == ir::ClassType::Role::Parameter && field.type->is(TypeKind::Tensor)) ||
                  (child && child->is_module() && has_parameters(*child, seen));
         });
}

// Whether leaving the argument out changes nothing, though it is not the default.
bool says_nothing(const ir::Parameter& parameter, const ir::Var* var) {
  if (!parameter.default_value) return false;
  // A default of 0 for a padding stands for [0, 0].
  const Value* known = ir::constant_of(var);
  const auto is_default = [&](const Value& item) { return identical(item, *parameter.default_value); };
  if (known && known->is_list() && is_among(parameter.name, "dilation padding"))
    return !known->items().empty() && std::ranges::all_of(known->items(), is_default);
  return is_among(parameter.name, "layout cudnn_enable _stacklevel") ||
         (parameter.name == "pin_memory" && holds(var, false));
}

// A list that a function is given is made anew for the call, so it is no constant.
bool spells_default_list(const ir::Parameter& parameter, const ir::Var* var) {
  if (!parameter.default_value || !parameter.default_value->is_list()) return false;
  return var->node && var->node->kind == prim::ListConstruct &&
         std::ranges::equal(var->node->inputs, parameter.default_value->items(),
                            [](const ir::Var* item, const Value& usual) { return holds(item, usual); });
}

}  // namespace

bool is_dtype(const ir::Var* var) {
  const ir::Node* node = without_casts(var)->node;
  return node && node->schema && is_among(node->kind.unqualified(), "dtype promote_types result_type");
}

bool is_tensor(const ir::Var* var) { return var->type->is(TypeKind::Tensor); }

const char* suggested_name(const ir::Var* var) {
  if (is_dtype(var)) return "dtype";
  switch (var->type->kind()) {
    case TypeKind::Tensor: return "x";
    case TypeKind::Int: return "n";
    case TypeKind::Bool: return "flag";
    case TypeKind::String: return "text";
    case TypeKind::Device: return "device";
    case TypeKind::List:
    case TypeKind::Tuple:
    case TypeKind::Dict: return "items";
    default: return "value";
  }
}

bool has_default(const ir::Parameter& parameter, const ir::Var* var) {
  return parameter.default_value && holds(var, *parameter.default_value);
}

const ir::Var* input_named(const ir::Node& node, std::string_view parameter) {
  const std::vector<ir::Parameter>& parameters = node.schema->parameters;
  const auto found = std::ranges::find(parameters, parameter, &ir::Parameter::name);
  return found == parameters.end() ? nullptr : node.inputs[found - parameters.begin()];
}

void Translator::find_uses(const ir::Block& block) {
  for (const ir::Var* input : block.inputs) names_.insert(input->name);
  for (const ir::Node* node : block.nodes) {
    for (const ir::Var* output : node->outputs) names_.insert(output->name);
    if (node->kind == prim::UncheckedCast) continue;
    for (size_t i = 0; i < node->inputs.size(); ++i)
      uses_[without_casts(node->inputs[i])->id].push_back({node, i});
    for (const ir::Block* inner : node->blocks) find_uses(*inner);
  }
  for (const ir::Var* output : block.outputs) uses_[without_casts(output)->id].push_back({nullptr, 0});
}

// Whether it only goes to operators that neither keep nor change it.
bool Translator::is_only_read(const ir::Var* var) const {
  return std::ranges::all_of(uses(var), [](const Use& use) {
    const ir::Schema* schema = use.node ? use.node->schema : nullptr;
    return schema && (use.position >= schema->parameters.size() || !schema->parameters[use.position].aliased);
  });
}

// Whether nothing could tell this list from the tuple or torch.Size that PyTorch gives in Python.
bool Translator::may_be_tuple(const ir::Var* var) const {
  return std::ranges::all_of(uses(var), [&](const Use& use) {
    if (!use.node || !use.node->schema) return use.node && use.node->kind == prim::ListUnpack;
    const std::string_view name = use.node->kind.unqualified();
    if (use.position == 0 && name == "slice") return may_be_tuple(use.node->output());
    if (use.position == 0 && is_among(name, "__getitem__ len list")) return true;
    return !use.node->outputs.empty() && is_tensor(use.node->outputs[0]);
  });
}

// An archive tells the versions of x apart as x0 and x1, and calls its temporaries _0 and _1.
std::string Translator::authored_name(const ir::Var* var) const {
  const std::string& name = var->name;
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  if (stem == 0 || name.substr(0, stem) == "_" || name.substr(0, stem) == "argument_") return "";
  const ir::Node* node = var->node;
  if (node && node->kind == prim::GetAttr && name.starts_with(name_of(*node))) return "";
  const bool is_parameter = std::ranges::count(graph_.body().inputs, var) > 0;
  for (size_t length = stem; length < name.size() && !is_parameter; ++length) {
    if (names_.contains(name.substr(0, length))) return name.substr(0, length);
  }
  return name;
}

ExprPtr Translator::new_variable(Variable variable) {
  variable.name = identifier(variable.name);
  routine_.variables.push_back(std::move(variable));
  return local(routine_.variables.size() - 1);
}

ExprPtr Translator::declare(const ir::Var* var) {
  const std::string name = authored_name(var);
  const bool is_merged = var->node && !var->node->blocks.empty();
  const bool is_authored = !name.empty() && !(is_merged && name == "result");
  return values_[var->id] = new_variable({is_authored ? name : suggested_name(var), is_authored,
                                          var->type->is(TypeKind::Bool), is_merged && !is_authored});
}

void Translator::define(const ir::Var* var, const ExprPtr& value) { emit(assignment(declare(var), value)); }

ExprPtr Translator::value(const ir::Var* var) const {
  const ExprPtr& held = values_[without_casts(var)->id];
  RL_ASSERT(held);
  return is_dtype(var) ? method_call(global("DTYPES"), "index", {held}) : held;
}

Exprs Translator::values(std::span<ir::Var* const> vars) const {
  Exprs all;
  for (const ir::Var* var : vars) all.push_back(value(var));
  return all;
}

ExprPtr Translator::dtype(const ir::Var* var) const {
  if (is_dtype(var)) return values_[without_casts(var)->id];
  if (const Value* code = ir::constant_of(var))
    return code->is_none() ? literal("None") : dtype_literal(code->to_int());
  const ExprPtr found = subscript(global("DTYPES"), {value(var)});
  if (var->type->is(TypeKind::Int)) return found;
  return make(
      {Expr::Kind::Conditional, "", {binary(value(var), "is", literal("None")), literal("None"), found}});
}

ExprPtr Translator::constant_value(const Value& constant, bool may_use_self) {
  return literal_of(constant, [&](const Value& other) {
    if (other.is_tensor()) {
      const bool has_home = may_use_self && owner_ && owner_->is_module();
      return has_home ? attribute(global("self"), program_.constant(*owner_, other.tensor()))
                      : tensor_literal(other.tensor());
    }
    if (!other.is_object() || ir::class_of(other.object()).flavor != ir::ClassType::Flavor::Enum) {
      fail("the code holds a quantized tensor, packed weights or another object, which Python source cannot");
    }
    return program_.enum_member(other.object());
  });
}

// A trace keeps each Python number that met a tensor as a tensor of no dimensions.
void Translator::constant(const ir::Node& node) {
  const ir::Var* var = node.output();
  const Value& known = node.value(ir::attr::value);
  const bool is_arithmetic = std::ranges::all_of(uses(var), [](const Use& use) {
    return use.node && is_among(use.node->kind.unqualified(),
                                "add add_ div div_ floor_divide mul mul_ remainder rsub sub sub_");
  });
  const bool is_number =
      known.is_tensor() && known.tensor().rank() == 0 && is_arithmetic && is_only_read(var);
  const ExprPtr spelled = constant_value(known, !is_number);
  if (is_number && known.tensor().dtype() == DType::Int64) sizes_[var->id] = spelled->parts[1];
  const bool is_shared = (known.is_list() || known.is_dict()) && !is_only_read(var);
  if (is_shared || (known.is_number() && !authored_name(var).empty() && !known.is_bool()))
    return define(var, spelled);
  values_[var->id] = spelled;
}

// Where the module has been moved to, or else where its first tensor is. Null if there is no telling.
ExprPtr Translator::own_device() {
  if (device_) return device_;
  const ir::Vars& inputs = graph_.body().inputs;
  const auto first = std::ranges::find_if(inputs, is_tensor);
  std::set<const ir::ClassType*> seen;
  const bool has_weights = owner_ && owner_->is_module() && has_parameters(*owner_, seen);
  if (!has_weights && first == inputs.end()) return nullptr;
  device_source_ = attribute(
      has_weights ? call("next", {method_call(global("self"), "parameters")}) : value(*first), "device");
  return device_ = new_variable({"device", has_weights});
}

ExprPtr Translator::argument(const ir::Node& node, const ir::Parameter& parameter, const ir::Var* var) {
  const Value* known = ir::constant_of(var);
  if (parameter.name == "dtype" || is_among(node.kind.unqualified(), "can_cast promote_types"))
    return dtype(var);
  if (node.schema && parameter.name == "memory_format" && !var->type->is(TypeKind::None)) {
    if (!known || known->to_int() < 0 || known->to_int() > 3) fail("a memory format must be a constant");
    return literal(text("torch.{}", kMemoryFormats[known->to_int()]));
  }
  if (node.schema && parameter.name == "device" && known && !known->is_none()) {
    const bool is_for_packing =
        !node.outputs.empty() && std::ranges::any_of(uses(node.outputs[0]), [](const Use& use) {
          return use.node && use.node->kind.unqualified() == "_pack_padded_sequence";
        });
    // A trace writes down the device that it happened to run on.
    const bool is_meant =
        known->device_name() == "cpu" && (is_for_packing || !program_.survey.has_traced_code);
    const ExprPtr own = is_meant ? nullptr : own_device();
    return own ? own : literal_of(Value::device());
  }
  const ExprPtr given = value(var);
  if (known && node.schema && given->is(Expr::Kind::List) &&
      std::ranges::all_of(known->items(), &Value::is_int)) {
    const bool takes_one_axis =
        parameter.name == "dim" && is_among(node.kind.unqualified(), "amax amin logsumexp mean sum");
    Exprs items = given->parts;
    for (ExprPtr& item : items) item = with_hint(item, parameter.name);
    return takes_one_axis && items.size() == 1 ? items[0] : list_of(std::move(items));
  }
  const bool is_number = known && (known->is_int() || known->is_float()) && given->is(Expr::Kind::Literal);
  return is_number ? with_hint(given, is_among(parameter.name, "self other a b") ? "value" : parameter.name)
                   : given;
}

// Leaves out defaults. An argument goes by keyword if it must, or if its value alone would say little.
Exprs Translator::arguments(const ir::Node& node, const ir::Schema& schema, size_t first,
                            bool names_are_public) {
  const std::vector<ir::Parameter>& parameters = schema.parameters;
  size_t count = parameters.size();
  while (count > first && has_default(parameters[count - 1], node.inputs[count - 1])) --count;
  Exprs given;
  bool by_keyword = false;
  for (size_t i = first; i < count; ++i) {
    const ir::Parameter& parameter = parameters[i];
    const ir::Var* var = node.inputs[i];
    if (!names_are_public) {
      given.push_back(parameter.keyword_only ? keyword(identifier(parameter.name), value(var)) : value(var));
      continue;
    }
    // `from` cannot be a keyword.
    const bool is_bound = is_among(parameter.name, "from to");
    const bool is_default =
        has_default(parameter, var) || (spells_default_list(parameter, var) && uses(var).size() == 1);
    if (!is_bound && (is_default || says_nothing(parameter, var))) {
      by_keyword = true;
      continue;
    }
    by_keyword |=
        parameter.keyword_only || (parameter.default_value && ir::constant_of(var) && !is_tensor(var) &&
                                   !is_bound && !is_among(parameter.name, "start_dim end_dim"));
    const ExprPtr spelled = argument(node, parameter, var);
    if (by_keyword && !is_identifier(parameter.name))
      fail("Python has no name for the argument {}", in_quotes(parameter.name));
    given.push_back(by_keyword ? keyword(parameter.name, spelled) : spelled);
  }
  return given;
}

ExprPtr Translator::operand(const ir::Node& node, std::string_view parameter) {
  const std::vector<ir::Parameter>& parameters = node.schema->parameters;
  return argument(node, *std::ranges::find(parameters, parameter, &ir::Parameter::name),
                  input_named(node, parameter));
}

}  // namespace rl::pytorch
