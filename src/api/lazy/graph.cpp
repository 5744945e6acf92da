// Graphs, and how modules meet them.
#include "api/copies.h"
#include "api/lazy/access.h"
#include "api/lazy/arguments.h"
#include "lazy/inspect.h"
#include "lazy/method.h"
#include "lazy/sync.h"

namespace rl::api {
namespace {

template <class Body>
auto locked(const relight::lazy::Graph& handle, Body body) {
  return guarded([&] {
    lazy::Graph& graph = LazyAccess::open(handle);
    const lazy::Graph::Lock lock(graph);
    return body(graph);
  });
}

// One that is held in two places comes under its first name. The caller holds the module's lock.
std::vector<std::pair<std::string, Tensor>> parameters_of(const relight::Module& root) {
  std::vector<std::pair<std::string, Tensor>> parameters;
  std::multimap<const Storage*, Tensor> seen;
  const auto is_new = [&](const Tensor& tensor) {
    const auto [first, last] = seen.equal_range(&tensor.storage());
    return std::none_of(first, last,
                        [&](const auto& entry) { return lazy::is_same_view(entry.second, tensor); });
  };
  for (const auto& [path, module] : root.named_modules()) {
    const Receiver& receiver = *Access::owner(module);
    const Values& slots = receiver.object.object().slots;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      const ir::ClassType::Field& field = receiver.type().fields().at(slot);
      if (field.role != ir::ClassType::Role::Parameter || !slots[slot].is_tensor() ||
          !is_new(slots[slot].tensor()))
        continue;
      parameters.emplace_back(path.empty() ? field.name : path + "." + field.name, slots[slot].tensor());
      seen.emplace(&slots[slot].tensor().storage(), slots[slot].tensor());
    }
  }
  return parameters;
}

relight::lazy::NodeInfo describe(const lazy::Node& node) {
  relight::lazy::NodeInfo info{.id = node.id,
                               .is_variable = node.is_variable,
                               .name = lazy::name_of(node),
                               .holders = node.holders,
                               .forward = node.counts.forward,
                               .backward = node.counts.backward,
                               .pending = node.counts.pending,
                               .is_finished = node.is_finished,
                               .is_stop_grad = node.is_stop_grad};
  if (node.is_variable) {
    info.has_buffer = bool(static_cast<const lazy::Variable&>(node).value);
  } else {
    info.source = static_cast<const lazy::Operation&>(node).origin.range.authored().location();
  }
  for (const lazy::Edge& edge : node.inputs) info.inputs.push_back(edge.from->id);
  for (const lazy::Edge* edge = node.first_output; edge; edge = edge->next)
    info.outputs.push_back(edge->to->id);
  std::ranges::sort(info.outputs);
  return info;
}

}  // namespace

bool holds_lazy_array(const Value& value) { return lazy::any_leaf(value, &lazy::is_array); }

Value without_lazy_arrays(const Value& value) {
  return lazy::map_leaves(value, [](const Value& leaf) {
    return lazy::is_array(leaf) ? Value(Access::open(publish_array(leaf).evaluate())) : leaf;
  });
}

Value call_lazily(runtime::Session& session, runtime::Entry& entry, std::span<const Value> arguments) {
  const Value all = Value::list({arguments.begin(), arguments.end()});
  lazy::Graph& graph = *graph_in(all);
  const auto is_stranger = [&](const Value& leaf) {
    return lazy::is_array(leaf) && graph_in(leaf) != &graph;
  };
  if (lazy::any_leaf(all, is_stranger)) fail("arrays of two graphs cannot be mixed");
  const lazy::Graph::Lock lock(graph);
  return lazy::call_method(graph, lazy_context(), session, entry, arguments);
}

}  // namespace rl::api

namespace relight::lazy {

using detail::Access;
using detail::LazyAccess;
using rl::api::locked;

Graph::Graph() {
  auto graph = rl::make_ref<rl::lazy::Graph>();
  graph_ = std::shared_ptr<void>(graph.get(), [graph](void*) {});
}

const Graph& default_graph() {
  // Never destroyed, since an array may outlive static objects.
  static const Graph& graph = *new Graph;
  return graph;
}

Array Graph::array(const Tensor& tensor) const {
  return rl::api::recording(LazyAccess::open(*this), [&](rl::lazy::Recorder& recorder) {
    rl::lazy::Holder holder = recorder.dataflow.leaf(Access::open(tensor));
    holder->is_published = true;
    return rl::api::publish_array(rl::lazy::make_array(std::move(holder)));
  });
}

NamedArrays Graph::parameters(const Module& module) const {
  const auto lock = Access::owner(module)->lock();
  return rl::api::recording(LazyAccess::open(*this), [&](rl::lazy::Recorder& recorder) {
    rl::lazy::Graph& graph = recorder.dataflow.graph;
    NamedArrays arrays;
    for (const auto& [name, tensor] : rl::api::parameters_of(module)) {
      rl::lazy::Variable* known = graph.parameters.find(tensor);
      rl::lazy::Holder holder =
          known ? rl::lazy::Holder::sharing(graph, *known) : recorder.dataflow.leaf(tensor);
      holder->is_published = true;
      graph.parameters.bind(tensor, *holder);
      arrays.emplace_back(name, rl::api::publish_array(rl::lazy::make_array(std::move(holder))));
    }
    return arrays;
  });
}

void load_state_dict(const Module& module, Span<Keyword> state, bool strict) {
  std::map<std::string, Array> arrays;
  std::vector<Array> to_compute;
  for (const auto& [name, value] : state) {
    if (is_array(value)) arrays.insert_or_assign(name, to_compute.emplace_back(value));
  }
  sync(to_compute);
  StateDict tensors;
  for (const auto& [name, value] : state)
    tensors.emplace_back(name, is_array(value) ? Array(value).evaluate() : value.to_tensor());
  const auto lock = Access::owner(module)->lock();
  module.load_state_dict(tensors, strict);
  if (arrays.empty()) return;
  rl::api::guarded([&] {
    rl::lazy::Graph& graph = *rl::api::graph_in(rl::api::open_array(to_compute[0]));
    const rl::lazy::Graph::Lock turn(graph);
    for (const auto& [name, tensor] : rl::api::parameters_of(module)) {
      const auto found = arrays.find(name);
      if (found == arrays.end()) continue;
      rl::lazy::Variable& variable = *rl::lazy::array_of(rl::api::open_array(found->second)).holder;
      if (variable.dtype == tensor.dtype()) graph.parameters.bind(tensor, variable);
    }
  });
}

void Graph::sync() const { locked(*this, &rl::lazy::sync_held); }

std::vector<std::string> Graph::check_graph() const { return locked(*this, &rl::lazy::check); }

std::vector<NodeInfo> Graph::dump_graphs() const {
  return locked(*this, [](const rl::lazy::Graph& graph) {
    std::vector<NodeInfo> nodes;
    for (const rl::lazy::Node* node = graph.oldest(); node; node = node->newer)
      nodes.push_back(rl::api::describe(*node));
    return nodes;
  });
}

std::string Graph::dump_graphviz() const { return locked(*this, &rl::lazy::to_graphviz); }

Stats Graph::stats() const {
  return locked(*this, [](const rl::lazy::Graph& graph) {
    const rl::lazy::Census census = rl::lazy::take_census(graph);
    return Stats{census.held, census.variables, census.operations, census.bytes, graph.plans.compilations()};
  });
}

void Graph::set_threads(int threads) const {
  locked(*this, [&](rl::lazy::Graph& graph) { graph.plans.set_threads(threads); });
}

void Graph::set_check_at_sync(bool enabled) const {
  locked(*this, [&](rl::lazy::Graph& graph) { graph.checks_at_sync = enabled; });
}

}  // namespace relight::lazy
