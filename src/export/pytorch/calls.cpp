// Attributes, calls and tests of types.
#include "base/error.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/translator.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

// Archives carry a copy of each of these that they use. Today's take the same arguments to the same effect.
constexpr std::string_view kFunctionalSignatures =
    "adaptive_avg_pool2d adaptive_avg_pool3d batch_norm celu dropout dropout2d dropout3d elu embedding fold gelu glu "
    "group_norm hardsigmoid hardswish hardtanh instance_norm layer_norm leaky_relu linear log_softmax mish "
    "normalize pad relu relu6 rms_norm selu sigmoid silu softmax softmin softsign tanh tanhshrink unfold";
constexpr std::string_view kLosses =
    "binary_cross_entropy binary_cross_entropy_with_logits cross_entropy huber_loss l1_loss mse_loss nll_loss "
    "smooth_l1_loss";
// These have a leading underscore there.
constexpr std::string_view kDispatched = "_max_pool1d _max_pool2d _max_pool3d _adaptive_max_pool2d _pad";
constexpr std::string_view kPacking = "pack_padded_sequence pad_packed_sequence";

bool has_parameter(const ir::Schema& schema, std::string_view name) {
  return std::ranges::count(schema.parameters, name, &ir::Parameter::name) > 0;
}

ExprPtr assembled(const Term& term, const Exprs& results) {
  if (!term.is(Term::Kind::Sequence)) return term.is_none() ? literal("None") : results.at(term.index);
  Exprs items;
  for (const Term& item : term.items) items.push_back(assembled(item, results));
  return tuple_of(std::move(items));
}

// Empty for a function that must be written out.
std::string library_function(const std::string& qualified_name, const ir::Schema& schema) {
  const std::string plain = ir::strip_mangling(qualified_name);
  const std::string package = plain.substr(0, plain.rfind('.'));
  const std::string name = plain.substr(plain.rfind('.') + 1);
  if (package == "__torch__.torch.nn.utils.rnn" && is_among(name, kPacking)) return "nn.utils.rnn." + name;
  // Earlier ones could give pairs in place of complex numbers.
  if (plain == "__torch__.torch.functional.stft" && has_parameter(schema, "align_to_window"))
    return "torch.stft";
  if (package != "__torch__.torch.nn.functional") return "";
  if (is_among(name, kDispatched)) return "F." + name.substr(1);
  // Before it had `antialias`, interpolate had other defaults.
  const bool is_resize =
      is_among(name.substr(0, name.find("__")), "interpolate") && has_parameter(schema, "antialias");
  if (is_resize) return "F.interpolate";
  const bool is_sampler = is_among(name, "affine_grid grid_sample") && has_parameter(schema, "align_corners");
  return is_sampler || is_among(name, kFunctionalSignatures) || is_among(name, kLosses) ? "F." + name : "";
}

// TorchScript compiles an embedding's `max_norm` away, so the function of that name would give other results.
bool limits_norms(const ir::Node& call, const ir::Schema& schema) {
  const auto found = std::ranges::find(schema.parameters, "max_norm", &ir::Parameter::name);
  return found != schema.parameters.end() &&
         !has_default(*found, call.inputs.at(found - schema.parameters.begin()));
}

}  // namespace

void Translator::get_attribute(const ir::Node& node) {
  const ir::ClassType& type = *node.inputs[0]->type->class_type();
  const ExprPtr object = value(node.inputs[0]);
  const ExprPtr field = program_.members(type).field(object, type.find_field(name_of(node)).value());
  if (program_.survey.is_assigned(type, name_of(node)))
    return define(node.output(), with_effect(field, Effect::Reads));
  values_[node.output()->id] = field;
}

void Translator::set_attribute(const ir::Node& node) {
  const ir::ClassType& type = *node.inputs[0]->type->class_type();
  const Members& members = program_.members(type);
  const size_t slot = type.find_field(name_of(node)).value();
  const ExprPtr object = value(node.inputs[0]);
  const ExprPtr given = value(node.inputs[1]);
  if (members.is_child(slot)) fail("a module cannot be replaced while the model runs");
  // nn.Module takes only a Parameter for a parameter, and would make a parameter of a buffer that is given
  // one.
  const ir::Node* source = without_casts(node.inputs[1])->node;
  const ir::ClassType* holder =
      source && source->kind == ir::prim::GetAttr ? source->inputs[0]->type->class_type() : nullptr;
  const auto is_parameter = [](const ir::ClassType& owner, const std::string& name) {
    return owner.fields()[owner.find_field(name).value()].role == ir::ClassType::Role::Parameter;
  };
  const bool bypasses = type.is_module() && (is_parameter(type, name_of(node)) ||
                                             (holder && is_parameter(*holder, name_of(*source))));
  const ExprPtr field = members.field(object, slot);
  emit(
      assignment(bypasses || field->is(Expr::Kind::Call) ? members.table_entry(object, slot) : field, given));
}

void Translator::call_method(const ir::Node& node) {
  const ir::ClassType& type = *node.inputs[0]->type->class_type();
  const ExprPtr receiver = value(node.inputs[0]);
  if (name_of(node) == "__init__" && type.short_name() == "no_grad" &&
      type.name().starts_with("__torch__.torch.")) {
    values_[node.output()->id] = literal("None");
    return;
  }
  if (program_.members(type).is_layer) {
    const Layer& layer = program_.layers.of(*program_.survey.instances.at(&type)[0]);
    if (layer.calls.contains(name_of(node))) return call_recurrent(node, layer.calls.at(name_of(node)));
  }
  const std::string name = program_.method_name(type, name_of(node));
  const bool is_interface = type.flavor == ir::ClassType::Flavor::Interface;
  Exprs given = is_interface ? values(std::span(node.inputs).subspan(1))
                             : arguments(node, type.find_method(name_of(node))->schema(), 1,
                                         program_.members(type).is_layer);
  const ir::Node* maker = node.inputs[0]->node;
  if (name == "__init__" && maker && maker->kind == ir::prim::CreateObject &&
      uses(node.inputs[0])[0].node == &node) {
    values_[node.output()->id] = literal("None");
    return define(node.inputs[0],
                  with_effect(call(program_.class_name(type), std::move(given)), Effect::Writes));
  }
  if (!type.is_module() && name == "__len__" && given.empty())
    return set_results(node, with_effect(call("len", {receiver}), Effect::Writes));
  if (!type.is_module() && name == "__getitem__" && given.size() == 1)
    return set_results(node, with_effect(subscript(receiver, given), Effect::Writes));
  // Calling a module runs its hooks, which an archive's code has already spelled out.
  const bool is_plain_call =
      name == "__call__" || (name == "forward" && type.is_module() && !type.find_method("__call__") &&
                             !receiver->is(Expr::Kind::Global));
  set_results(node,
              with_effect(call(is_plain_call ? receiver : attribute(receiver, name), given), Effect::Writes));
  // One name for the value that runs through a list of modules lets the calls become a loop.
  const ExprPtr result = value(node.output());
  if (receiver->role != Expr::Role::Child || !result->is(Expr::Kind::Local) || given.empty()) return;
  if (given[0]->is(Expr::Kind::Local) && is_tensor(node.inputs[1]) && is_tensor(node.output()) &&
      (!routine_.variables[result->index].is_authored || program_.survey.has_traced_code)) {
    routine_.variables[result->index] = routine_.variables[given[0]->index];
    routine_.variables[result->index].is_result = false;
  }
}

void Translator::call_recurrent(const ir::Node& node, const RecurrentCall& recurrent) {
  const bool is_lstm = node.inputs[0]->type->class_type()->short_name() == "LSTM";
  const auto grouped = [&](const Exprs& flat) {
    return is_lstm && flat.size() > 1 ? Exprs{flat[0], tuple_of({flat[1], flat[2]})} : flat;
  };
  Exprs given;
  for (const size_t position : recurrent.inputs) given.push_back(value(node.inputs.at(position + 1)));
  Exprs results = {new_variable({"x"}), new_variable({"h"})};
  if (is_lstm) results.push_back(new_variable({"c"}));
  emit(assignment(tuple_of(grouped(results)),
                  with_effect(call(value(node.inputs[0]), grouped(given)), Effect::Writes)));
  values_[node.output()->id] = assembled(recurrent.result, results);
}

ExprPtr Translator::call_function(const ir::Node& node) {
  const ir::Schema& schema = program_.unit.find_function(name_of(node))->schema();
  const std::string known = limits_norms(node, schema) ? "" : library_function(name_of(node), schema);
  const ExprPtr callee = known.empty() ? program_.function(name_of(node)) : global(known);
  Exprs given = arguments(node, schema, 0, !known.empty());
  // A function that is written out may have had to rename a parameter.
  const Exprs signature = known.empty() ? program_.parameters_of(name_of(node)) : Exprs();
  if (signature.size() == schema.parameters.size()) {
    bool by_keyword = false;
    for (size_t i = 0; i < given.size(); ++i) {
      const bool is_default = signature[i]->parts[2] && has_default(schema.parameters[i], node.inputs[i]);
      by_keyword |= is_default;
      if (by_keyword) given[i] = is_default ? nullptr : keyword(signature[i]->parts[0]->text, given[i]);
    }
    std::erase(given, nullptr);
  }
  return with_effect(call(callee, std::move(given)), Effect::Writes);
}

ExprPtr Translator::type_test(const ExprPtr& tested, const ir::Type& type, const ir::Type& known) {
  const auto is_alike = [&](const ir::TypePtr& member) {
    return member->is(type.kind()) || (member->is(TypeKind::Class) && type.is(TypeKind::Tuple));
  };
  const bool is_union = known.is(TypeKind::Union);
  switch (type.kind()) {
    case TypeKind::None: return binary(tested, "is", literal("None"));
    case TypeKind::Int:
      return binary(call("type", {tested}), "is", global("int"));  // a bool is an int in Python
    case TypeKind::Class: return call("isinstance", {tested, program_.class_name(*type.class_type())});
    case TypeKind::Union: {
      ExprPtr any;
      for (const ir::TypePtr& member : type.elements()) {
        const ExprPtr test = type_test(tested, *member, known);
        any = any ? binary(any, "or", test) : test;
      }
      return any;
    }
    default: break;
  }
  const ExprPtr annotation = annotation_of(type);
  if (!annotation || type.is(TypeKind::Number)) fail("Python has no test for the type {}", type);
  if (type.elements().empty() && !type.is(TypeKind::Tuple)) return call("isinstance", {tested, annotation});
  const bool kind_decides = (is_union && std::ranges::count_if(known.elements(), is_alike) == 1) ||
                            (!type.elements().empty() && type.elements()[0]->is(TypeKind::Any));
  if (kind_decides) return call("isinstance", {tested, annotation->parts[0]});
  return with_effect(call("torch.jit.isinstance", {tested, annotation}), Effect::Reads);
}

}  // namespace rl::pytorch
