#include "autodiff/backward.h"

#include <unordered_set>

#include "ops/table.h"

namespace rl::autodiff {
namespace {

template <class Items>
auto& part_of(Items& arguments, const Node::Input& input) {
  auto& argument = arguments[input.argument];
  return argument.is_sequence() ? argument.items()[input.item] : argument;
}

}  // namespace

void Backward::add_output(const Edge& edge, const Value& gradient) {
  outputs_.push_back(edge);
  add(edge, gradient, gradient);
}

void Backward::add(const Edge& edge, const Value& gradient, const Value& model) {
  State& state = states_[edge.target()];
  if (state.gradients.size() <= edge.result) {
    state.gradients.resize(edge.node ? edge.node->results.size() : 1);
    state.zeros.resize(state.gradients.size());
  }
  const auto apply = [&](const ops::Operator& op, const Values& values) { return driver_.apply(op, values); };
  state.gradients[edge.result] = accumulated(state.gradients[edge.result], gradient, apply);
  if (gradient.is_none()) state.zeros[edge.result] = stand_in_for(model);
}

void Backward::discover() {
  std::unordered_set<const void*> seen;
  const auto reach = [&](const Edge& edge) {
    if (!seen.insert(edge.target()).second) return;
    edge.node ? nodes_.push_back(edge.node) : leaves_.push_back(edge.leaf);
  };
  std::ranges::for_each(outputs_, reach);
  for (size_t next = 0; next < nodes_.size(); ++next) {
    const Node& node = *nodes_[next];
    for (const Node::Input& input : node.inputs) reach(input.edge);
  }
  std::ranges::sort(nodes_, {}, [](const Ref<Node>& node) { return node->number; });
}

void Backward::run(std::span<const Edge> inputs) {
  discover();
  for (const Edge& edge : inputs) states_[edge.target()].is_wanted = true;
  propagate();
}

std::vector<std::pair<Ref<GradientMark>, Value>> Backward::run_to_leaves() {
  discover();
  std::vector<std::pair<Ref<GradientMark>, Edge>> receivers;
  for (const Ref<GradientMark>& leaf : leaves_) {
    if (leaf->requires_grad) receivers.emplace_back(leaf, Edge{.leaf = leaf});
  }
  for (const Ref<Node>& node : nodes_) {
    for (const History* history : node->retainers)
      receivers.emplace_back(Ref(history->retains), history->edge);
  }
  for (const auto& [mark, edge] : receivers) states_[edge.target()].is_wanted = true;
  propagate();
  std::vector<std::pair<Ref<GradientMark>, Value>> found;
  for (const auto& [mark, edge] : receivers) {
    if (Value gradient = gradient_of(edge); !gradient.is_none())
      found.emplace_back(mark, std::move(gradient));
  }
  return found;
}

bool Backward::is_needed(const Edge& edge) const {
  const auto found = states_.find(edge.target());
  return found != states_.end() && (found->second.is_wanted || found->second.leads_to_wanted);
}

void Backward::propagate() {
  for (const Ref<Node>& node : nodes_) {
    if (std::ranges::any_of(node->inputs, [&](const Node::Input& input) { return is_needed(input.edge); }))
      states_[node.get()].leads_to_wanted = true;
  }
  const ir::Origin caller = driver_.origin();
  for (size_t i = nodes_.size(); i-- > 0;) {
    Node& node = *nodes_[i];
    State& state = states_[&node];
    if (!state.leads_to_wanted) continue;
    driver_.set_origin(node.origin);
    try {
      visit(node, state);
    } catch (Error& error) {
      error.locate(node.op.kind.unqualified(), node.origin.place());
      throw;
    }
    if (!state.is_wanted) state.gradients.clear();
  }
  driver_.set_origin(caller);
}

void Backward::visit(Node& node, State& state) {
  if (node.is_released)
    fail(
        "the graph has been used for a gradient already; pass retain_graph=True the first time to use it twice");
  Mask wanted = 0;
  for (const Node::Input& input : node.inputs) wanted |= is_needed(input.edge) ? bit(input.argument % 64) : 0;
  state.gradients.resize(node.results.size());
  Values found;
  if (node.path.empty()) {
    Values arguments = node.arguments;
    Values results = node.results;
    if (driver_.grad_mode()) restore(node, arguments, results);
    const auto apply = [&](const ops::Operator& op, const Values& values) {
      return driver_.apply(op, values);
    };
    found = gradients({node.op, arguments, results}, state.gradients, wanted, apply);
  } else {
    found = of_written_view(node, state.gradients[0], wanted);
  }
  for (const Node::Input& input : node.inputs) {
    if (is_needed(input.edge)) add(input.edge, part_of(found, input), part_of(node.arguments, input));
  }
  const Reads read = reads(node.op, node.wanted);
  if (keeps_graph_ || !(read.arguments | read.results) || node.op.form == ops::Operator::Form::View) return;
  node.is_released = true;
  for (Values* values : {&node.arguments, &node.results}) {
    for (Value& value : *values) value = stand_in_for(value);
  }
}

// The source gets the gradient's view, and the whole gets the rest.
Values Backward::of_written_view(const Node& node, const Value& gradient, Mask wanted) {
  static const ops::Operator& view = ops::table().get("aten::view");
  static const ops::Operator& reshape = ops::table().get("aten::reshape");
  if (gradient.is_none()) return Values(2);
  const auto is_raw = [](const ViewStep& step) { return step.op->form != ops::Operator::Form::View; };
  if (std::ranges::any_of(node.path, is_raw) ||
      ((wanted & bit(0)) && !ir::spec_of(node.arguments[0]).is_dense()))
    fail("a gradient cannot be taken through a write to such a view; write to a clone() instead");
  const auto apply = [&](const ops::Operator& op, const Values& values) { return driver_.apply(op, values); };
  Values found = gradients({node.op, node.arguments, node.results}, {&gradient, 1}, wanted & bit(0), apply);
  if (!(wanted & bit(1))) return found;
  found[1] = gradient;
  for (auto [op, arguments] : node.path) {
    arguments[0] = found[1];
    found[1] = apply(op == &view ? reshape : *op, arguments);
  }
  return found;
}

// Gives the saved tensors their place in the graph again, for a gradient of the gradient.
void Backward::restore(Node& node, Values& arguments, Values& results) {
  const Reads read = reads(node.op, node.wanted);
  for (Value& argument : arguments) {
    if (argument.is_list()) argument = Value::list(argument.items());
  }
  for (const Node::Input& input : node.inputs) {
    if (!(read.arguments & bit(input.argument % 64))) continue;
    Value& argument = part_of(arguments, input);
    argument = with_edge(argument, input.edge);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if ((read.results & bit(i % 64)) && can_have_gradient(ir::spec_of(results[i]).dtype))
      results[i] = with_edge(results[i], {Ref(&node), i});
  }
}

Value Backward::with_edge(const Value& saved, const Edge& edge) {
  Value copy = driver_.snapshot(saved);
  history_for(ops::reset_mark(driver_.record_of(copy), false)).set_edge(edge);
  return copy;
}

Value Backward::gradient_of(const Edge& edge) const {
  static const ops::Operator& full = ops::table().get("aten::full");
  const State& state = states_.at(edge.target());
  if (edge.result < state.gradients.size() && !state.gradients[edge.result].is_none())
    return state.gradients[edge.result];
  if (edge.result >= state.zeros.size() || state.zeros[edge.result].is_none()) return {};
  const ir::TensorSpec spec = ir::spec_of(state.zeros[edge.result]);
  return driver_.apply(full, {ir::to_value(spec.sizes), 0.0, spec.dtype, Value(), Value(), Value()});
}

}  // namespace rl::autodiff
