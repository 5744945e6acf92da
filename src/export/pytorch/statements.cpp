// Signatures, blocks, branches and loops.
#include <limits>

#include "base/error.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/translator.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

namespace prim = ir::prim;

// Each round of rewrites can let the next find one more level of nested exits.
constexpr int kMostRounds = 12;

bool is_operator(const ir::Node* node, std::string_view name) {
  return node && node->schema && node->kind.unqualified() == name;
}

bool is_no_grad(const ir::Var* var) {
  const ir::ClassType* type = var->type->class_type();
  return type && ir::strip_mangling(type->name()) == "__torch__.torch.autograd.grad_mode.no_grad";
}

Stmt break_unless(const ExprPtr& test) {
  return {.kind = Stmt::Kind::If, .value = negated(test), .body = {{Stmt::Kind::Break}}};
}

}  // namespace

Translator::Translator(Program& program, const ir::Function& function, const ir::ClassType* owner)
    : program_(program),
      function_(function),
      graph_(function.graph()),
      owner_(owner),
      values_(graph_.var_count()),
      sizes_(graph_.var_count()),
      uses_(graph_.var_count()) {}

Routine Translator::run() {
  find_uses(graph_.body());
  signature();
  Stmts& body = routine_.definition.body;
  body = block(graph_.body().nodes, [&] { emit({Stmt::Kind::Return, value(graph_.body().outputs[0])}); });
  if (device_) body.insert(body.begin(), assignment(device_, device_source_));
  return std::move(routine_);
}

void Translator::signature() {
  const ir::Schema& schema = function_.schema();
  Exprs parameters;
  bool is_by_keyword = false;
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    const ir::Parameter& parameter = schema.parameters[i];
    const ir::Var* input = graph_.body().inputs[i];
    if (i == 0 && owner_) {
      values_[input->id] = global("self");
      parameters.push_back(make({Expr::Kind::Parameter, "", {global("self"), nullptr, nullptr}}));
      continue;
    }
    if (parameter.keyword_only && !std::exchange(is_by_keyword, true)) parameters.push_back(literal("*"));
    const auto lacks_default = [](const ir::Parameter& later) {
      return !later.default_value && !later.keyword_only;
    };
    const bool has_defaults = parameter.default_value &&
                              std::ranges::none_of(std::span(schema.parameters).subspan(i), lacks_default);
    // There is no `self` yet from which a default could take its numbers.
    const auto fix = [](const ExprPtr& part) { return part->hint.empty() ? nullptr : with_hint(part, ""); };
    const ExprPtr usual =
        has_defaults ? replaced(constant_value(*parameter.default_value, false), fix) : nullptr;
    parameters.push_back(
        make({Expr::Kind::Parameter, "", {declare(input), annotation_of(*parameter.type), usual}}));
  }
  routine_.parameter_count = routine_.variables.size();
  routine_.definition.value = call(literal(identifier(function_.name())), std::move(parameters));
  routine_.definition.target = annotation_of(*schema.results[0].type);
}

Stmts Translator::block(Nodes nodes, FunctionRef<void()> finish) {
  Stmts statements;
  Stmts* outer = std::exchange(out_, &statements);
  sequence(nodes);
  finish();
  out_ = outer;
  const auto raise = std::ranges::find(statements, Stmt::Kind::Raise, &Stmt::kind);
  if (raise != statements.end()) statements.erase(raise + 1, statements.end());
  return statements;
}

void Translator::sequence(Nodes nodes) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (const size_t taken = without_gradients(nodes.subspan(i))) {
      i += taken - 1;
      continue;
    }
    try {
      statement(*nodes[i]);
    } catch (Error& error) {
      ir::Origin origin = nodes[i]->origin;
      if (origin.frame && origin.frame->path.empty() && program_.survey.paths.contains(owner_)) {
        ir::Frame frame = *origin.frame;
        frame.path = program_.survey.paths.at(owner_);
        origin.frame = std::make_shared<const ir::Frame>(std::move(frame));
      }
      error.locate("cannot write PyTorch source", origin.place());
      throw;
    }
  }
}

// If the nodes start a `with torch.no_grad()`, emits it and returns how many they are.
size_t Translator::without_gradients(Nodes nodes) {
  const ir::Node& first = *nodes[0];
  const bool is_scripted =
      first.kind == prim::CallMethod && is_no_grad(first.inputs[0]) && name_of(first) == "__enter__";
  const bool is_defined = is_operator(&first, "is_grad_enabled") && uses(first.output()).size() == 1 &&
                          nodes.size() > 3 && is_operator(nodes[2], "set_grad_enabled") &&
                          nodes[1]->kind == prim::Constant && holds(nodes[2]->inputs[0], false);
  if (!is_scripted && !is_defined) return 0;
  const auto last = std::ranges::find_if(nodes, [&](const ir::Node* node) {
    return is_scripted ? node->kind == prim::CallMethod && node->inputs[0] == first.inputs[0] &&
                             name_of(*node) == "__exit__"
                       : is_operator(node, "set_grad_enabled") && node->inputs[0] == first.output();
  });
  if (last == nodes.end()) return 0;
  const ExprPtr manager = is_scripted ? value(first.inputs[0]) : call("torch.no_grad");
  if (is_defined) statement(*nodes[1]);
  for (const ir::Node* end : {&first, static_cast<const ir::Node*>(*last)}) {
    for (const ir::Var* output : end->outputs) values_[output->id] = literal("None");
  }
  emit({.kind = Stmt::Kind::With,
        .value = with_effect(manager, Effect::Writes),
        .body = block({nodes.begin() + (is_scripted ? 1 : 3), last}, [] {})});
  return last - nodes.begin() + 1;
}

void Translator::set_results(const ir::Node& node, const ExprPtr& value) {
  const bool unpacks = node.kind == prim::ListUnpack || node.kind == prim::TupleUnpack;
  if (node.outputs.empty() || (!unpacks && node.outputs[0]->type->is(TypeKind::None))) {
    for (const ir::Var* output : node.outputs) values_[output->id] = literal("None");
    return emit(evaluation(value));
  }
  if (node.outputs.size() == 1 && !unpacks) return define(node.output(), value);
  Exprs targets;
  for (const ir::Var* output : node.outputs) targets.push_back(declare(output));
  emit(assignment(tuple_of(std::move(targets)), value));
}

void Translator::statement(const ir::Node& node) {
  const Symbol kind = node.kind;
  if (skipped_.contains(&node)) return;
  if (node.schema) return apply_operator(node);
  if (kind == prim::Constant) return constant(node);
  if (kind == prim::If) return branch(node);
  if (kind == prim::Loop) return loop(node);
  if (kind == prim::GetAttr) return get_attribute(node);
  if (kind == prim::SetAttr) return set_attribute(node);
  if (kind == prim::CallMethod) return call_method(node);
  if (kind == prim::CallFunction) return set_results(node, call_function(node));
  if (kind == prim::UncheckedCast) return;
  if (kind == prim::ListUnpack || kind == prim::TupleUnpack) {
    const ExprPtr whole = value(node.inputs[0]);
    if (whole->is(Expr::Kind::Tuple) && whole->parts.size() == node.outputs.size()) {
      for (size_t i = 0; i < node.outputs.size(); ++i) values_[node.outputs[i]->id] = whole->parts[i];
      return;
    }
    return set_results(node, kind == prim::ListUnpack ? with_effect(whole, Effect::Reads) : whole);
  }
  const ir::ClassType* type = node.outputs.size() == 1 ? node.output()->type->class_type() : nullptr;
  if (kind == prim::Uninitialized) {
    values_[node.output()->id] = literal("None");
  } else if (kind == prim::CreateObject) {
    define(node.output(), is_no_grad(node.output()) ? call("torch.no_grad")
                                                    : call("object.__new__", {program_.class_name(*type)}));
  } else if (kind == prim::ListConstruct) {
    Exprs items = values(node.inputs);
    for (ExprPtr& item : items) {
      if (item->is(Expr::Kind::Literal) && ir::to_string(*node.output()->type) == "List[int]")
        item = with_hint(item, "size");
    }
    define(node.output(), list_of(std::move(items)));
  } else if (kind == prim::TupleConstruct) {
    define(node.output(),
           type ? call(program_.class_name(*type), values(node.inputs)) : tuple_of(values(node.inputs)));
  } else if (kind == prim::DictConstruct) {
    define(node.output(), dict_of(values(node.inputs)));
  } else if (kind == prim::IsInstance) {
    define(node.output(),
           type_test(value(node.inputs[0]), *node.type(ir::attr::type), *node.inputs[0]->type));
  } else {
    set_results(node, opaque_operator(node));
  }
}

void Translator::branch(const ir::Node& node) {
  Stmt stmt{Stmt::Kind::If, value(node.inputs[0])};
  stmt.body = block(node.blocks[0]->nodes, [] {});
  stmt.otherwise = block(node.blocks[1]->nodes, [] {});
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const ExprPtr first = value(node.blocks[0]->outputs[i]);
    const ExprPtr second = value(node.blocks[1]->outputs[i]);
    // A variable that is set in a branch is still there after it.
    if (first == second || always_leaves(stmt.body) || always_leaves(stmt.otherwise)) {
      values_[node.outputs[i]->id] = always_leaves(stmt.body) ? second : first;
      continue;
    }
    const ExprPtr merged = declare(node.outputs[i]);
    stmt.body.push_back(assignment(merged, first));
    stmt.otherwise.push_back(assignment(merged, second));
  }
  emit(std::move(stmt));
}

bool Translator::changes_list(const ir::Block& body, const ir::Var* list) const {
  const Survey& survey = program_.survey;
  bool changes = false;
  ir::for_each_node(body, [&](const ir::Node& node) {
    const bool is_call = node.kind == prim::CallMethod || node.kind == prim::CallFunction;
    changes |= is_call && (survey.changes_unknown_containers || survey.changes_attribute_containers);
    if (!node.schema || node.inputs.empty() || node.schema->parameters.empty() ||
        !node.schema->parameters[0].written)
      return;
    const ir::Var* target = without_casts(node.inputs[0]);
    const bool is_another = target != list && target->node && target->node->kind == prim::ListConstruct &&
                            (!list->node || (list->node->blocks.empty() &&
                                             list->node->kind != prim::GetAttr && !list->node->schema));
    changes |= ir::same_type(*target->type, *list->type) && !is_another;
  });
  return changes;
}

// `item_node` becomes the node that the header makes needless, if any.
Stmt Translator::loop_header(const ir::Node& node, const ir::Node*& item_node) {
  const ir::Var* trip = node.blocks[0]->inputs[0];
  const ir::Node* count = node.inputs[0]->node;
  const ir::Node* user = uses(trip).size() == 1 ? uses(trip)[0].node : nullptr;
  if (holds(node.inputs[0], std::numeric_limits<int64_t>::max()) && uses(trip).empty()) {
    return {Stmt::Kind::While, literal("True")};
  }
  if (is_operator(count, "__range_length") && is_operator(user, "__derive_index") &&
      user->inputs[0] == trip) {
    const auto agree = [](const ir::Var* a, const ir::Var* b) {
      return a == b || (ir::constant_of(b) && holds(a, *ir::constant_of(b)));
    };
    if (agree(count->inputs[0], user->inputs[1]) && agree(count->inputs[2], user->inputs[2])) {
      item_node = user;
      const Exprs bounds = values(std::span(count->inputs).first(holds(count->inputs[2], 1) ? 2 : 3));
      return {Stmt::Kind::For, call("range", bounds), declare(user->output())};
    }
  }
  if (is_operator(count, "len") && is_operator(user, "__getitem__") && count->inputs[0] == user->inputs[0] &&
      count->inputs[0]->type->is(TypeKind::List) && uses(node.inputs[0]).size() == 1 && !out_->empty() &&
      out_->back().target == value(node.inputs[0]) &&
      !changes_list(*node.blocks[0], without_casts(user->inputs[0]))) {
    item_node = user;
    return {Stmt::Kind::For, with_effect(value(user->inputs[0]), Effect::Reads), declare(user->output())};
  }
  const ExprPtr counter = declare(trip);
  if (!routine_.variables[counter->index].is_authored) routine_.variables[counter->index].name = "i";
  return {Stmt::Kind::For, call("range", {value(node.inputs[0])}), counter};
}

void Translator::loop(const ir::Node& node) {
  const ir::Block& body = *node.blocks[0];
  const ir::Node* item_node = nullptr;
  Stmt stmt = loop_header(node, item_node);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    define(body.inputs[i + 1], value(node.inputs[i + 2]));
    Variable& carried = routine_.variables.back();
    if (!carried.is_authored && holds(node.inputs[i + 2], 0)) carried.name = "i";
    values_[node.outputs[i]->id] = value(body.inputs[i + 1]);
  }
  skipped_.insert(item_node);
  stmt.body = block(body.nodes, [&] {
    // All the next trip's values are read before any is replaced.
    Exprs next = values(body.outputs);
    for (size_t i = 0; i < next.size(); ++i) {
      if (next[i]->is(Expr::Kind::Literal)) continue;
      const ExprPtr copy =
          new_variable({suggested_name(body.outputs[i]), false, body.outputs[i]->type->is(TypeKind::Bool)});
      emit(assignment(copy, std::exchange(next[i], copy)));
    }
    for (size_t i = 1; i < next.size(); ++i) emit(assignment(value(body.inputs[i]), next[i]));
    if (!holds(body.outputs[0], true)) emit(break_unless(next[0]));
  });
  if (holds(node.inputs[1], true)) return emit(std::move(stmt));
  emit({.kind = Stmt::Kind::If, .value = value(node.inputs[1]), .body = {std::move(stmt)}});
}

Stmt translate(Program& program, const ir::Function& function, const ir::ClassType* owner) {
  Routine routine = Translator(program, function, owner).run();
  for (int round = 0; round <= kMostRounds; ++round) {
    remove_dead_code(routine);
    inline_temporaries(routine);
    if (round == kMostRounds || !recover_jumps(routine)) break;
  }
  remove_dead_code(routine);
  name_variables(routine);
  apply_idioms(routine.definition);
  roll_loops(routine.definition);
  return std::move(routine.definition);
}

}  // namespace rl::pytorch
