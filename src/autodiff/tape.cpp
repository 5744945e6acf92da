// Recording: operators, views and writes.
#include "autodiff/tape.h"

#include <unordered_map>

#include "base/descent.h"
#include "ops/table.h"

namespace rl::autodiff {
namespace {

using Form = ops::Operator::Form;

bool is_tensor(const Value& value) { return ir::kind_of(value) == Value::Kind::Tensor; }

bool is_differentiable(const Value& value) {
  if (value.is_tensor()) return can_have_gradient(value.tensor().dtype());
  const auto* stand_in = value.capsule<ir::SymbolicTensor>();
  return stand_in && can_have_gradient(stand_in->spec.dtype);
}

void collect_tensors(const Value& value, Values& tensors) {
  if (!value.is_sequence()) return tensors.push_back(value);
  const Descent descent(value);
  for (const Value& item : value.items()) collect_tensors(item, tensors);
}

}  // namespace

Tape::Handler Tape::handler_of(Symbol kind) {
  static const std::unordered_map<Symbol, Handler> handlers = {
      {Symbol("aten::grad"), &Tape::grad},
      {Symbol("aten::backward"), &Tape::backward},
      {Symbol("prim::grad"), &Tape::query},
      {Symbol("prim::requires_grad"), &Tape::query},
      {Symbol("aten::is_leaf"), &Tape::query},
      {Symbol("aten::retain_grad"), &Tape::retain_grad},
      {Symbol("relight::require_grad"), &Tape::require_grad},
      {Symbol("relight::forget_history"), &Tape::forget_history},
      {Symbol("aten::tensor"), &Tape::make_tensor},
      {Symbol("relight::scatter_in_place"), &Tape::write_by_index},
      {Symbol("relight::index_put_"), &Tape::write_by_index},
      {Symbol("aten::squeeze_"), &Tape::change_geometry},
      {Symbol("aten::unsqueeze_"), &Tape::change_geometry},
      {Symbol("aten::transpose_"), &Tape::change_geometry},
      {Symbol("aten::set_"), &Tape::change_geometry},
      {Symbol("aten::resize_"), &Tape::change_geometry},
      {Symbol("aten::resize_as_"), &Tape::change_geometry},
  };
  const auto found = handlers.find(kind);
  return found == handlers.end() ? nullptr : found->second;
}

Value Tape::apply(const ops::Operator& op, const Values& arguments) {
  if (const Handler handler = handler_of(op.kind)) return (this->*handler)(op, arguments);
  if (!driver_.grad_mode() || op.takes_stand_ins || arguments.empty()) return driver_.run(op, arguments);
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (op.parameters[i].written && is_differentiable(arguments[i])) return write(op, arguments);
  }
  if (!op.parameters.empty() && op.parameters[0].aliased && is_differentiable(arguments[0]))
    return take_view(op, arguments);
  std::vector<Node::Input> inputs = tracked_inputs(op, arguments);
  if (inputs.empty()) return driver_.run(op, arguments);
  return compute(op, arguments, std::move(inputs));
}

std::vector<Node::Input> Tape::tracked_inputs(const ops::Operator& op, const Values& arguments) {
  std::vector<Node::Input> inputs;
  const auto consider = [&](const Value& value, size_t argument, size_t item) {
    if (!is_differentiable(value)) return;
    if (Edge edge = edge_of(find_mark(value))) inputs.push_back({argument, item, std::move(edge)});
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].is_sequence()) consider(arguments[i], i, 0);
    for (size_t item = 0; arguments[i].is_sequence() && item < arguments[i].items().size(); ++item)
      consider(arguments[i].items()[item], i, item);
  }
  if (!inputs.empty() && !differentiable_arguments(op)) inputs.clear();
  return inputs;
}

Value Tape::compute(const ops::Operator& op, const Values& arguments, std::vector<Node::Input> inputs) {
  if (const ops::Operator* form = differentiable_form(op)) {
    op.rule(arguments);  // checks them
    return driver_.apply(*form, arguments);
  }
  Value returned = driver_.run(op, arguments);
  Values results;
  collect_tensors(returned, results);
  // Operators on lists and dicts hand back the tensors that they were given.
  Values given;
  if (op.form == Form::Function) collect_tensors(Value::list(arguments), given);
  const auto is_new = [&](const Value& result) {
    return is_differentiable(result) &&
           std::ranges::find(given, result.identity(), &Value::identity) == given.end();
  };
  if (std::ranges::none_of(results, is_new) || (op.function && std::ranges::any_of(given, &Value::is_dict)))
    return returned;
  const Ref<Node> node = make_node(op, arguments, results, std::move(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    if (is_new(results[i])) history_for(mark_for(results[i])).set_edge({node, i});
  }
  return returned;
}

Ref<Node> Tape::make_node(const ops::Operator& op, const Values& arguments, std::span<const Value> results,
                          std::vector<Node::Input> inputs) {
  has_recorded_ = true;
  const auto node = make_ref<Node>(op, driver_.origin());
  node->inputs = std::move(inputs);
  for (const Node::Input& input : node->inputs) node->wanted |= bit(input.argument % 64);
  const Reads read = reads(op, node->wanted);
  const auto keep = [&](std::span<const Value> values, Mask mask, Values& kept) {
    kept.reserve(values.size());
    for (const Value& value : values) {
      kept.push_back(mask & 1 ? saved(value) : stand_in_for(value));
      mask >>= 1;
    }
  };
  keep(arguments, read.arguments, node->arguments);
  keep(results, read.results, node->results);
  return node;
}

// A later write then copies the tensor, where PyTorch would refuse the gradient. A check of versions would
// refuse programs that PyTorch runs, since our composites save other tensors than its kernels do.
Value Tape::saved(const Value& value) {
  if (value.is_list()) return map_items(value, [&](const Value& item) { return saved(item); });
  return is_tensor(value) ? driver_.snapshot(value) : value;
}

GradientMark& Tape::mark_for(const Value& tensor) {
  Ref<Counted>& record = driver_.record_of(tensor);
  return record ? *ops::mark_in(record) : ops::reset_mark(record, false);
}

Value Tape::take_view(const ops::Operator& op, const Values& arguments) {
  Value view = driver_.run(op, arguments);
  if (view.identity() == arguments[0].identity() || !differentiable_arguments(op)) return view;
  Values views;
  collect_tensors(view, views);
  for (const Value& each : views) {
    if (is_differentiable(each)) link_view(op, arguments, each);
  }
  return view;
}

// Even a view of what needs no gradient is linked, since a write may yet give both one.
void Tape::link_view(const ops::Operator& op, const Values& arguments, const Value& view) {
  has_recorded_ = true;
  GradientMark& parent = mark_for(arguments[0]);
  ViewStep step{&op, {stand_in_for(arguments[0])}};
  for (size_t i = 1; i < arguments.size(); ++i) step.arguments.push_back(saved(arguments[i]));
  Edge edge = edge_of(&parent);
  const History* inherited = history_in(&parent);
  const Ref<GradientMark> root = inherited && inherited->view ? inherited->view->root : Ref(&parent);
  const History* of_root = history_in(root.get());
  const Value result = stand_in_for(view);
  History& history = history_for(ops::reset_mark(driver_.record_of(view), false));
  if (edge) {
    const auto node = make_ref<Node>(op, driver_.origin());
    node->inputs.push_back({0, 0, std::move(edge)});
    node->wanted = bit(0);
    node->arguments = step.arguments;
    node->results = {result};
    history.set_edge({node});
  }
  history.view = {
      std::move(step), result, Ref(&parent), root, driver_.origin(), of_root ? of_root->writes : 0};
}

void Tape::check_writable(const Value& target) {
  const GradientMark* mark = find_mark(target);
  const History* history = history_in(mark);
  if (history && history->view) mark = history->view->root.get();
  if (mark && mark->requires_grad)
    fail(
        "a leaf that requires a gradient cannot be changed in place, nor can a view of it, unless under no_grad");
}

// For copy_, and for any other operator that replaces the elements of its arguments.
Value Tape::write(const ops::Operator& op, const Values& arguments) {
  const auto is_target = [&](size_t i) {
    return op.parameters[i].written && is_differentiable(arguments[i]);
  };
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (is_target(i)) check_writable(arguments[i]);
  }
  std::vector<Node::Input> inputs = tracked_inputs(op, arguments);
  Value returned = driver_.run(op, arguments);
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (!is_target(i)) continue;
    const Ref<Node> node =
        inputs.empty() ? Ref<Node>() : make_node(op, arguments, {&arguments[i], 1}, inputs);
    if (node || edge_of(find_mark(arguments[i]))) record_write(arguments[i], {node});
  }
  Values results;
  collect_tensors(returned, results);
  for (const Value& result : results) {
    if (inputs.empty() || !is_differentiable(result) || edge_of(find_mark(result))) continue;
    history_for(mark_for(result)).set_edge({make_node(op, arguments, {&result, 1}, inputs)});
  }
  return returned;
}

void Tape::record_write(const Value& target, const Edge& edge) {
  static const ops::Operator& write_view = ops::table().get("relight::write_view");
  History* root = &history_for(mark_for(target));
  if (!root->view) {
    root->set_edge(edge);
    ++root->writes;
    return;
  }
  const auto node = make_ref<Node>(write_view, driver_.origin());
  for (; root->view; root = &history_for(*root->view->parent)) node->path.push_back(root->view->step);
  std::ranges::reverse(node->path);
  const Value& whole_tensor = node->path[0].arguments[0];
  const ir::TensorSpec whole = ir::spec_of(whole_tensor);
  const ir::TensorSpec part = ir::spec_of(target);
  node->arguments = {whole_tensor,
                     stand_in_for(target),
                     ir::to_value(whole.strides),
                     ir::to_value(part.sizes),
                     ir::to_value(part.strides),
                     ir::to_value(part.offset - whole.offset)};
  node->results = {whole_tensor};
  if (root->edge) node->inputs.push_back({0, 0, root->edge});
  if (edge) node->inputs.push_back({1, 0, edge});
  root->set_edge({node});
  ++root->writes;
}

// Where a gradient is concerned, these become a copy and a write, which have rules.
Value Tape::write_by_index(const ops::Operator& op, const Values& arguments) {
  static const ops::Operator& scatter = ops::table().get("relight::scatter");
  static const ops::Operator& index_put = ops::table().get("relight::index_put");
  static const ops::Operator& copy = ops::table().get("aten::copy_");
  // On stand-ins they would end the region, and with it the gradients of other tensors.
  const bool is_harmless = arguments[0].is_tensor() && tracked_inputs(op, arguments).empty();
  if (is_harmless || !driver_.grad_mode()) return driver_.run(op, arguments);
  const ops::Operator& pure = arguments[1].is_list() ? index_put : scatter;
  return apply(copy, {arguments[0], apply(pure, arguments), false});
}

// The tensor becomes a view of what it was. Only real tensors get here, since these operators end a plan.
Value Tape::change_geometry(const ops::Operator& op, const Values& arguments) {
  if (!arguments[0].is_tensor()) return driver_.run(op, arguments);
  const Tensor& tensor = arguments[0].tensor();
  const Value before = tensor.view(tensor.sizes(), tensor.strides(), tensor.offset());
  if (driver_.grad_mode()) check_writable(arguments[0]);
  Value returned = driver_.run(op, arguments);
  const GradientMark* mark = find_mark(arguments[0]);
  if (!is_differentiable(before) || (mark && mark->requires_grad)) return returned;
  driver_.record_of(before) = driver_.record_of(arguments[0]);
  const std::string_view name = op.kind.unqualified();
  if (name == "set_") {
    link_view(ops::table().get("aten::alias"), {arguments[1]}, arguments[0]);
  } else if (!name.starts_with("resize")) {
    Values of_view = arguments;
    of_view[0] = before;
    const std::string_view overload = name == "transpose_" ? "int" : std::string_view(op.overload);
    link_view(ops::table().get(text("aten::{}.{}", name.substr(0, name.size() - 1), overload)), of_view,
              arguments[0]);
  } else if (tensor.sizes() != before.tensor().sizes()) {
    if (is_derived(mark)) fail("a tensor that requires a gradient cannot be resized");
    driver_.record_of(arguments[0]) = {};
  }
  return returned;
}

}  // namespace rl::autodiff
