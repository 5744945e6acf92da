// Counts rise only while a node is added, and never on an old node from zero for forward. So a count that
// reaches zero in settle() is not about to rise again, whatever the order of the queue.
#include "lazy/graph.h"

namespace rl::lazy {
namespace {

void free_node(Node* node) {
  if (node->is_variable) {
    delete static_cast<Variable*>(node);
  } else {
    delete static_cast<Operation*>(node);
  }
}

void unlink(Edge& edge) {
  (edge.previous ? edge.previous->next : edge.from->first_output) = edge.next;
  if (edge.next) edge.next->previous = edge.previous;
}

int64_t leaf_bytes(const Variable& variable) {
  const Operation* producer = variable.producer();
  return producer && producer->makes_leaf() ? element_count(variable.sizes) * element_size(variable.dtype)
                                            : 0;
}

}  // namespace

Graph::Lock::Lock(Graph& graph) : graph_(graph), lock_(graph.mutex_) {
  if (graph.is_frozen_) fail("a custom operator cannot use the lazy graph that is running it");
  graph.release_deferred();
}

Graph::Lock::~Lock() { graph_.release_deferred(); }

Graph::~Graph() {
  while (oldest_) free_node(std::exchange(oldest_, oldest_->newer));
}

void Graph::adopt(Node& node) {
  node.id = next_id_++;
  node.older = std::exchange(newest_, &node);
  (node.older ? node.older->newer : oldest_) = &node;
}

void Graph::link(Edge& edge, Node& to) {
  edge.to = &to;
  edge.next = std::exchange(edge.from->first_output, &edge);
  if (edge.next) edge.next->previous = &edge;
  ++edge.from->counts.backward;
  to.counts.forward += edge.from->gives_forward ? 1 : 0;
}

Operation& Graph::add(std::unique_ptr<Operation> operation) {
  Operation& added = *operation.release();
  adopt(added);
  added.inputs = added.edges;
  for (Edge& edge : added.inputs) link(edge, added);
  give_forward(added);
  return added;
}

Variable& Graph::add_result(Operation& producer, DType dtype, const Sizes& sizes, Tensor value) {
  Variable& variable = *new Variable(dtype, sizes);
  adopt(variable);
  variable.is_stop_grad = !autodiff::can_have_gradient(dtype);
  variable.value = std::move(value);
  variable.holders = 1;
  variable.counts = {.forward = 1, .backward = 1, .pending = 1};
  variable.from_producer = {.from = &producer, .position = producer.result_count++};
  variable.inputs = {&variable.from_producer, 1};
  link(variable.from_producer, variable);
  enqueue(variable);
  return variable;
}

void Graph::hold(Variable& variable) {
  RL_ASSERT(variable.holders > 0);
  ++variable.holders;
  ++variable.counts.forward;
  ++variable.counts.backward;
  ++variable.counts.pending;
}

void Graph::let_go(Variable& variable) noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && !is_frozen_) return drop_holder(variable);
  const std::lock_guard deferring(deferred_mutex_);
  deferred_.push_back(&variable);
  has_deferred_.store(true, std::memory_order_release);
}

void Graph::release_deferred() {
  if (!has_deferred_.load(std::memory_order_acquire)) return;
  std::vector<Variable*> variables;
  {
    const std::lock_guard deferring(deferred_mutex_);
    variables.swap(deferred_);
    has_deferred_.store(false, std::memory_order_relaxed);
  }
  for (Variable* variable : variables) drop_holder(*variable);
}

void Graph::drop_holder(Variable& variable) {
  --variable.counts.forward;
  --variable.counts.backward;
  --variable.counts.pending;
  if (--variable.holders > 0) return;
  if (variable.is_parameter) parameters.forget(variable);
  enqueue(variable);
  settle();
  if (!oldest_) plans.release_arena();
}

void Graph::frozen(FunctionRef<void()> body) {
  is_frozen_ = true;
  try {
    body();
  } catch (...) {
    is_frozen_ = false;
    throw;
  }
  is_frozen_ = false;
}

void Graph::finish(Operation& operation) {
  operation.is_finished = true;
  enqueue(operation);
  for (const Edge* edge = operation.first_output; edge; edge = edge->next) {
    edge->to->is_finished = true;
    enqueue(*edge->to);
  }
}

void Graph::enqueue(Node& node) {
  if (!std::exchange(node.is_queued, true)) queue_.push_back(&node);
}

void Graph::change(Node& node, int32_t Counts::* count, int32_t amount) {
  const int32_t before = std::exchange(node.counts.*count, node.counts.*count + amount);
  // Which of an operation's inputs are forward-live decides what its rule reads.
  if (before == 0 || node.counts.*count == 0 || count == &Counts::forward) enqueue(node);
}

void Graph::settle() {
  while (!queue_.empty()) {
    Node& node = *queue_.back();
    queue_.pop_back();
    update(node);
  }
}

// The node stays marked as queued meanwhile, since it takes its own changes into account.
void Graph::update(Node& node) {
  if (node.counts.backward == 0) return destroy(node);
  give_forward(node);
  if (node.is_finished && !node.passes_gradient()) {
    cut_inputs(node);
  } else {
    give_pending(node, !node.is_finished && node.counts.pending > 0);
    give_saved(node);
  }
  if (node.is_variable) {
    auto& variable = static_cast<Variable&>(node);
    list_if_unfinished(variable);
    if (node.counts.pending == 0 && node.counts.saved == 0) variable.value = {};
  }
  node.is_queued = false;
}

void Graph::give_forward(Node& node) {
  const bool gives = node.counts.forward > 0 && !node.is_stop_grad;
  if (std::exchange(node.gives_forward, gives) == gives) return;
  for (Edge* edge = node.first_output; edge; edge = edge->next)
    change(*edge->to, &Counts::forward, gives ? 1 : -1);
}

void Graph::give_pending(Node& node, bool gives) {
  if (std::exchange(node.gives_pending, gives) == gives) return;
  const int32_t amount = gives ? 1 : -1;
  if (node.is_variable) {
    backlog_.leaf_bytes += amount * leaf_bytes(static_cast<Variable&>(node));
  } else {
    backlog_.operations += amount;
  }
  for (Edge& edge : node.inputs) change(*edge.from, &Counts::pending, amount);
}

void Graph::set_saved(bool& is_given, bool gives, Node& receiver) {
  if (std::exchange(is_given, gives) != gives) change(receiver, &Counts::saved, gives ? 1 : -1);
}

void Graph::give_saved(Node& node) {
  const bool may_run_later = !node.is_finished && node.counts.saved > 0;
  if (node.is_variable) {
    for (Edge& edge : node.inputs) set_saved(edge.saves_from, may_run_later, *edge.from);
    return;
  }
  auto& operation = static_cast<Operation&>(node);
  const autodiff::Mask wanted =
      node.passes_gradient()
          ? live_arguments(operation, [](const Node& input) { return input.gives_forward; })
          : 0;
  if (std::exchange(operation.wanted, wanted) != wanted) operation.reads = values_to_save(operation, wanted);
  const auto is_in = [](autodiff::Mask mask, const Edge& edge) { return mask >> edge.position & 1; };
  for (Edge& edge : node.inputs)
    set_saved(edge.saves_from, may_run_later || is_in(operation.reads.arguments, edge), *edge.from);
  for (Edge* edge = node.first_output; edge; edge = edge->next)
    set_saved(edge->saves_to, operation.reads.results != 0, *edge->to);
}

void Graph::cut_inputs(Node& node) {
  give_pending(node, false);
  for (Edge& edge : node.inputs) {
    set_saved(edge.saves_from, false, *edge.from);
    set_saved(edge.saves_to, false, node);
    if (edge.from->gives_forward) --node.counts.forward;
    unlink(edge);
    change(*edge.from, &Counts::backward, -1);
  }
  node.inputs = {};
  for (Edge* edge = node.is_variable ? nullptr : node.first_output; edge; edge = edge->next)
    set_saved(edge->saves_to, false, *edge->to);
}

void Graph::list_if_unfinished(Variable& variable) {
  const bool belongs = variable.holders > 0 && !variable.is_finished;
  if (belongs == (variable.place_in_list != Variable::kUnlisted)) return;
  if (belongs) {
    variable.place_in_list = unfinished_held_.size();
    unfinished_held_.push_back(&variable);
    return;
  }
  Variable* last = unfinished_held_.back();
  unfinished_held_[last->place_in_list = variable.place_in_list] = last;
  unfinished_held_.pop_back();
  variable.place_in_list = Variable::kUnlisted;
}

void Graph::destroy(Node& node) {
  cut_inputs(node);
  if (node.is_variable) list_if_unfinished(static_cast<Variable&>(node));
  (node.older ? node.older->newer : oldest_) = node.newer;
  (node.newer ? node.newer->older : newest_) = node.older;
  free_node(&node);
}

}  // namespace rl::lazy
