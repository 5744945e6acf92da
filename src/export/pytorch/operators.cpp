// What all operators share, those that are statements, and the way through torch.ops for the rest.
#include "base/error.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/translator.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::pytorch {
namespace {

constexpr std::string_view kExceptions =
    "AssertionError AttributeError Exception IndexError KeyError NotImplementedError RuntimeError TypeError "
    "ValueError ZeroDivisionError";
// Old archives call these, and PyTorch has since removed them.
constexpr std::string_view kRemoved = "_adaptive_avg_pool1d cholesky fft ifft irfft qr rfft solve symeig";
// These are not in PyTorch's dispatcher, or work only inside its interpreter.
constexpr std::string_view kInternal = "ConstantMKLDNNTensor Delete id mkldnn_convolution percentFormat";
constexpr std::string_view kMetadata =
    "device dim dtype is_complex is_cpu is_cuda is_floating_point is_nested layout len numel size sym_size";

bool writes(const ir::Node& node) {
  return std::ranges::any_of(node.schema->parameters, &ir::Parameter::written);
}

Effect effect_of_operator(const ir::Node& node, const Survey& survey) {
  const std::string_view name = node.kind.unqualified();
  const bool is_draw = input_named(node, "generator") || name.find("dropout") != std::string_view::npos ||
                       name.starts_with("rand");
  const bool updates_statistics =
      input_named(node, "running_mean") || is_among(name, "grad lstm gru rnn_tanh rnn_relu");
  if (writes(node) || ops::operator_of(node)->is_impure || node.outputs.empty() || is_draw ||
      updates_statistics)
    return Effect::Writes;
  if (is_among(name, kMetadata) && is_tensor(node.inputs[0]) && !survey.changes_metadata) return Effect::None;
  const auto is_fixed = [](const ir::Var* var) { return var->type->kind() <= TypeKind::Device; };
  const bool reads_nothing =
      is_among(name, "__is__ __isnot__ TupleIndex") || std::ranges::all_of(node.inputs, is_fixed);
  return reads_nothing && !std::ranges::any_of(node.outputs, is_tensor) ? Effect::None : Effect::Reads;
}

// The compiler knows neither the parameters nor the result of an opaque operator. It drops the names of
// keyword arguments, and takes an item or an attribute of the result for the result itself. Only the text
// shows those.
bool may_be_incomplete(const ir::Node& node, const ir::Graph& graph) {
  const ir::SourceRange& range = node.origin.range;
  if (!range.source || range.end > range.source->text.size()) return true;
  const std::string& code = range.source->text;
  const std::string written = code.substr(range.begin, range.end - range.begin);
  const auto is_taken_apart = [&](const std::string& value) {
    return std::ranges::any_of(
        std::initializer_list<const char*>{"[", ".", ")[", ")."},
        [&](const char* after) { return code.find(value + after) != std::string::npos; });
  };
  bool is_doubtful =
      !written.ends_with(')') || written.find('=') != std::string::npos || is_taken_apart(written);
  ir::for_each_node(graph.body(), [&](const ir::Node& other) {
    for (const ir::Var* var : other.outputs) {
      is_doubtful |= var->type->is(TypeKind::Unknown) && !var->name.empty() && is_taken_apart(var->name);
    }
  });
  return is_doubtful;
}

// Whether a trace's number is made of sizes and constants in a way that cannot give less than zero.
bool is_never_negative(const ir::Var* var, size_t steps = 8) {
  if (const Value* known = ir::constant_of(var)) {
    const Value number =
        known->is_tensor() && known->tensor().rank() == 0 ? ops::only_element(known->tensor()) : *known;
    return number.is_int() && number.to_int() >= 0;
  }
  const ir::Node* node = var->node;
  if (!node || !node->schema || steps == 0) return false;
  const std::string_view name = node->kind.unqualified();
  if (is_among(name, "dim numel size")) return true;
  return is_among(name, "Int NumToTensor add div floor_divide mul") &&
         std::ranges::all_of(node->inputs, [&](const ir::Var* input) {
           return input->type->is(TypeKind::String) || is_never_negative(input, steps - 1);
         });
}

Stmt raise_unless(const ExprPtr& test, const ExprPtr& message) {
  return {.kind = Stmt::Kind::If,
          .value = negated(test),
          .body = {{Stmt::Kind::Raise, call("ValueError", {message})}}};
}

}  // namespace

std::string infix_symbol(std::string_view name) {
  static const std::map<std::string_view, std::string> symbols = {
      {"add", "+"},       {"sub", "-"},       {"mul", "*"},           {"div", "/"},
      {"floordiv", "//"}, {"remainder", "%"}, {"floor_divide", "//"}, {"pow", "**"},
      {"matmul", "@"},    {"eq", "=="},       {"ne", "!="},           {"lt", "<"},
      {"le", "<="},       {"gt", ">"},        {"ge", ">="},           {"__and__", "&"},
      {"__or__", "|"},    {"__xor__", "^"},   {"__lshift__", "<<"},   {"__rshift__", ">>"}};
  const auto found = symbols.find(name);
  return found == symbols.end() ? "" : found->second;
}

// A trace wraps each size in a tensor, computes with that, and unwraps it. This follows the plain int
// alongside, so that the tensor is dropped unless something else needs it. Returns whether the node is
// thereby done.
bool Translator::follow_size(const ir::Node& node) {
  const std::string_view name = node.kind.unqualified();
  const auto number = [&](const ir::Var* var) {
    return var->type->is(TypeKind::Int) ? value(var) : sizes_[without_casts(var)->id];
  };
  if (node.inputs.empty() || node.outputs.size() != 1 || !number(node.inputs[0])) return false;
  const ir::Var* output = node.output();
  ExprPtr size = number(node.inputs[0]);
  if (is_tensor(node.inputs[0]) && is_among(name, "Int IntImplicit ScalarImplicit")) {
    values_[output->id] = size;
    return true;
  }
  if (!is_tensor(output) || !is_only_read(output)) return false;
  if (name != "NumToTensor") {
    if (!is_among(name, "add sub rsub mul floor_divide remainder div") || !number(node.inputs[1]))
      return false;
    const ir::Var* alpha = input_named(node, "alpha");
    const ir::Var* rounding = input_named(node, "rounding_mode");
    const bool floors =
        rounding && (holds(rounding, "floor") || (holds(rounding, "trunc") && is_never_negative(output)));
    if ((alpha && !holds(alpha, 1)) || (name == "div" && !floors)) return false;
    const ExprPtr other = number(node.inputs[1]);
    const bool adds_nothing = name == "add" && other->is(Expr::Kind::Literal, "0");
    if (!adds_nothing)
      size = name == "rsub" ? binary(other, "-", size)
                            : binary(size, name == "div" ? "//" : infix_symbol(name), other);
  }
  const std::string authored = authored_name(output);
  sizes_[output->id] = new_variable({authored.empty() ? "n" : authored, !authored.empty()});
  emit(assignment(sizes_[output->id], size));
  return false;
}

bool Translator::apply_statement_operator(const ir::Node& node) {
  const std::string_view name = node.kind.unqualified();
  if (name == "RaiseException") {
    const Value* kind = ir::constant_of(node.inputs[1]);
    const std::string wanted =
        kind && kind->is_string() ? kind->string().substr(kind->string().rfind('.') + 1) : "";
    const ExprPtr error = global(is_among(wanted, kExceptions) ? wanted : "RuntimeError");
    emit({Stmt::Kind::Raise, holds(node.inputs[0], "") ? error : call(error, {value(node.inputs[0])})});
  } else if (name == "_set_item") {
    emit(assignment(subscript(value(node.inputs[0]), {value(node.inputs[1])}), value(node.inputs[2])));
  } else if (name == "Delete") {
    emit({Stmt::Kind::Delete,
          with_effect(subscript(value(node.inputs[0]), {value(node.inputs[1])}), Effect::Writes)});
  } else if (name == "__require") {
    const ir::Var* first = node.inputs.size() > 1 ? node.inputs[1] : nullptr;
    // What an exported program cannot do in training mode, it does as in eval mode here.
    const ir::Node* test = node.inputs[0]->node;
    const bool is_mode = test && test->inputs.size() == 1 && test->inputs[0]->node &&
                         test->inputs[0]->node->find(Symbol("name")) &&
                         name_of(*test->inputs[0]->node) == "training";
    if (first && !is_mode) emit(raise_unless(value(node.inputs[0]), formatted(node)));
  } else if (name == "__require_tensor") {
    require_tensor(node);
  } else if (name == "index_put_" && holds(node.inputs[3], false) && index_subscript(node)) {
    emit(assignment(index_subscript(node), value(node.inputs[2])));
  } else if (name == "store") {
    const ExprPtr resized =
        method_call(value(node.inputs[0]), "resize_", {attribute(value(node.inputs[1]), "shape")});
    emit(evaluation(with_effect(method_call(resized, "copy_", {value(node.inputs[1])}), Effect::Writes)));
  } else if (!is_among(name, "_assert_tensor_metadata warn")) {
    return false;
  }
  for (const ir::Var* output : node.outputs) values_[output->id] = value(node.inputs[0]);
  return true;
}

// An exported program is right only for the sizes that it fixed. Its dtype may change, with the module's.
void Translator::require_tensor(const ir::Node& node) {
  const ExprPtr shape = attribute(value(node.inputs[0]), "shape");
  const Values& sizes = ir::constant_of(node.inputs[3])->items();
  const auto is_free = [](const Value& size) { return size.to_int() < 0; };
  ExprPtr fits = binary(shape, "==", literal_of(Value::tuple(sizes)));
  if (std::ranges::any_of(sizes, is_free)) {
    fits = binary(call("len", {shape}), "==", literal_of(sizes.size()));
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (!is_free(sizes[i]))
        fits = binary(fits, "and", binary(subscript(shape, {literal_of(i)}), "==", literal_of(sizes[i])));
    }
  }
  const std::string wanted = join(
      sizes, ", ", [&](const Value& size) { return is_free(size) ? "*" : std::to_string(size.to_int()); });
  const std::string message =
      text("{} must have shape [{}]", ir::constant_of(node.inputs[1])->string(), wanted);
  emit(raise_unless(with_effect(fits, Effect::Reads), literal_of(message)));
}

ExprPtr Translator::through_dispatcher(const ir::Node& node) {
  const std::string_view kind = node.kind.str();
  const std::string space(kind.substr(0, kind.find(':')));
  const std::string name(node.kind.unqualified());
  const bool is_special = name.starts_with("__") && name.ends_with("__") && is_identifier(name.substr(2));
  if (space == "aten" && is_among(name, kRemoved)) fail("PyTorch no longer has the operator {}", kind);
  if (!is_among(space, "aten prim prims torchvision") || is_among(name, kInternal) || node.schema->variadic ||
      !(is_identifier(name) || is_special)) {
    fail("the operator {} has no spelling in plain PyTorch", in_quotes(kind));
  }
  ExprPtr callee = attribute(global("torch.ops." + space), name);
  // Numbers would pass for tensors, so the overload must be named.
  const bool makes_tensors =
      std::ranges::any_of(node.outputs, is_tensor) || (!node.inputs.empty() && is_tensor(node.inputs[0]));
  if (!makes_tensors)
    callee = attribute(callee, node.schema->overload.empty() ? "default" : identifier(node.schema->overload));
  return call(callee, arguments(node, *node.schema, 0));
}

ExprPtr Translator::opaque_operator(const ir::Node& node) {
  const std::string_view kind = node.kind.str();
  const std::string space(kind.substr(0, kind.find(':')));
  const std::string name(node.kind.unqualified());
  // A name that the table has, with other arguments, may be one that PyTorch cannot call from Python.
  const bool is_new = ops::table().overloads(node.kind).empty();
  if (!is_among(space, "aten torchvision") || !is_identifier(name) || !is_new ||
      may_be_incomplete(node, graph_)) {
    fail("the operator {} is not supported", in_quotes(kind));
  }
  return with_effect(call(attribute(global("torch.ops." + space), name), values(node.inputs)),
                     Effect::Writes);
}

void Translator::apply_operator(const ir::Node& node) {
  if (std::ranges::any_of(node.inputs, [](const ir::Var* var) { return var->type->is(TypeKind::Unknown); })) {
    fail("an argument of {} has no known type", in_quotes(node.kind.str()));
  }
  if (follow_size(node) || apply_statement_operator(node)) return;
  const bool is_own = node.kind.str().starts_with("aten::") || node.kind.str().starts_with("prim::") ||
                      node.kind.str().starts_with("relight::");
  ExprPtr spelled = is_own ? python_operator(node) : nullptr;
  if (!spelled && is_own) spelled = tensor_operator(node);
  if (!spelled) spelled = through_dispatcher(node);
  if (!node.inputs.empty() && node.outputs.size() == 1 &&
      spelled == values_[without_casts(node.inputs[0])->id]) {
    values_[node.output()->id] = spelled;
    return;
  }
  spelled = with_effect(spelled, effect_of_operator(node, program_.survey));
  const bool gives_list = node.outputs.size() == 1 && node.output()->type->is(TypeKind::List);
  if (gives_list && writes(node) && ir::same_type(*node.output()->type, *node.inputs[0]->type) &&
      node.kind.unqualified() != "pop") {
    values_[node.output()->id] = value(node.inputs[0]);
    return emit(evaluation(spelled));
  }
  const bool gives_tuple =
      gives_list && (is_tensor(node.inputs.empty() ? node.output() : node.inputs[0]) ||
                     is_among(node.kind.unqualified(), "broadcast_tensors meshgrid grad"));
  const bool is_list = node.kind.unqualified() == "tolist";
  set_results(node,
              gives_tuple && !is_list && !may_be_tuple(node.output()) ? call("list", {spelled}) : spelled);
}

}  // namespace rl::pytorch
