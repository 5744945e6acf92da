#include "lazy/sync.h"

#include <algorithm>
#include <ranges>

#include "lazy/inspect.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::lazy {
namespace {

// A backlog may end at the first of these, and must at the second.
constexpr int64_t kManyOperations = 2048;
constexpr int64_t kMostOperations = 4096;
constexpr int64_t kMostLeafBytes = int64_t{256} << 20;

bool is_view(const Operation& operation) { return operation.op->form == ops::Operator::Form::View; }
bool is_elementwise(const Operation& operation) { return bool(operation.op->lanes); }

// What wants a variable's value once the batch has run.
enum class Need : uint8_t { None, Gradient, Pending, Now };

class Syncer {
 public:
  explicit Syncer(Graph& graph) : graph_(graph), mark_(graph.new_mark()) {}

  void run(std::span<Variable* const> targets) {
    gather(targets);
    std::erase_if(batch_.operations, [&](Operation* operation) { return finish_without_plan(*operation); });
    graph_.settle();
    if (batch_.operations.empty()) return;
    choose_outputs();
    number_slots();
    std::vector<Tensor> values;
    graph_.frozen([&] { values = graph_.plans.run(batch_); });
    for (size_t i = 0; i < values.size(); ++i) batch_.outputs[i]->value = std::move(values[i]);
    for (size_t i = 0; i < batch_.operations.size(); ++i) {
      if (deferred_[i] == Need::None) graph_.finish(*batch_.operations[i]);
    }
    graph_.settle();
  }

 private:
  // Marks the targets, and the operations that they wait for.
  void gather(std::span<Variable* const> targets) {
    std::vector<Operation*>& operations = batch_.operations;
    const auto add_producer = [&](const Variable& variable) {
      if (variable.is_finished) return;
      Operation* producer = variable.producer();
      if (std::exchange(producer->mark, mark_) != mark_) operations.push_back(producer);
    };
    for (Variable* target : targets) {
      target->mark = mark_;
      add_producer(*target);
    }
    for (size_t next = 0; next < operations.size(); ++next) {
      for (const Edge& edge : operations[next]->inputs) add_producer(input_of(edge));
    }
    std::ranges::sort(operations, {}, &Node::id);
  }

  // A view of what is known costs nothing now, and a plan that got it as an input serves any other offset.
  bool finish_without_plan(Operation& operation) {
    if (!operation.makes_leaf()) {
      if (!is_view(operation) || operation.inputs.size() > 1 || !input_of(operation.inputs[0]).value)
        return false;
      const Tensor& base = input_of(operation.inputs[0]).value;
      Variable& result = result_of(*operation.first_output);
      if (operation.kind == kView && !ops::view_strides(ir::TensorSpec(base), ir::to_shape(result.sizes)))
        return false;
      result.value =
          ops::invoke(*operation.op, arguments_with(operation, [&](const Edge&) { return base; })).tensor();
    }
    graph_.finish(operation);
    return true;
  }

  // A result that is wanted only later is deferred if it is cheap to make again: it stays unfinished, and its
  // inputs are kept in its place. So the chance of a gradient does not break a fused chain into pieces.
  void choose_outputs() {
    const std::vector<Operation*>& operations = batch_.operations;
    deferred_.resize(operations.size());
    for (size_t index = operations.size(); index-- > 0;) {
      Operation& operation = *operations[index];
      operation.slot = static_cast<uint32_t>(index);
      for (const Edge* edge = operation.first_output; edge; edge = edge->next) {
        Variable& result = result_of(*edge);
        const Need need = need_of(result);
        if (need == Need::None) continue;
        if (can_defer(operation, result, need)) {
          deferred_[index] = need;
          operation.was_deferred = true;
        } else {
          batch_.outputs.push_back(&result);
        }
      }
    }
  }

  Need need_of(const Variable& variable) const {
    if (variable.holders > 0 || variable.mark == mark_) return Need::Now;
    Need need = variable.from_producer.saves_to ? Need::Gradient : Need::None;
    for (const Edge* edge = variable.first_output; edge; edge = edge->next) {
      const auto& reader = static_cast<const Operation&>(*edge->to);
      if (reader.mark == mark_) {
        const bool is_read_by_rule = reader.reads.arguments >> edge->position & 1;
        need = std::max({need, deferred_[reader.slot], is_read_by_rule ? Need::Gradient : Need::None});
      } else if (reader.gives_pending) {
        need = Need::Pending;
      } else if (edge->saves_from) {
        need = std::max(need, Need::Gradient);
      }
    }
    return need;
  }

  bool can_defer(const Operation& operation, const Variable& result, Need need) const {
    if (need == Need::Now) return false;
    if (is_view(operation) || operation.kind == kFull) return true;
    // Deferring it again and again would make the gradient of a long chain quadratic.
    if (need != Need::Gradient || operation.was_deferred || !is_elementwise(operation)) return false;
    // Any other reader has it in memory anyway.
    for (const Edge* edge = result.first_output; edge; edge = edge->next) {
      if (edge->to->mark == mark_ && !is_elementwise(static_cast<const Operation&>(*edge->to))) return false;
    }
    return true;
  }

  void number_slots() {
    const uint64_t numbered = graph_.new_mark();
    for (const Operation* operation : batch_.operations) {
      for (const Edge& edge : operation->inputs) {
        Variable& input = input_of(edge);
        if (!input.is_finished || std::exchange(input.mark, numbered) == numbered) continue;
        RL_ASSERT(input.value);
        input.slot = batch_.slot_count++;
        batch_.inputs.push_back(&input);
      }
    }
    for (Operation* operation : batch_.operations) {
      operation->slot = batch_.slot_count;
      batch_.slot_count += operation->result_count;
      for (const Edge* edge = operation->first_output; edge; edge = edge->next)
        edge->to->slot = operation->slot + edge->position;
    }
  }

  Graph& graph_;
  const uint64_t mark_;
  Batch batch_;
  std::vector<Need> deferred_;  // by operation; None for one that finishes
};

}  // namespace

void sync(Graph& graph, std::span<Variable* const> targets) {
  Syncer(graph).run(targets);
  if (!graph.checks_at_sync) return;
  const std::vector<std::string> faults = check(graph);
  if (!faults.empty()) fail("the lazy graph is inconsistent:\n  {}", join(faults, "\n  ", std::identity()));
}

void sync_held(Graph& graph) {
  const std::vector<Variable*> held(graph.unfinished_held().begin(), graph.unfinished_held().end());
  sync(graph, held);
}

void bound_backlog(Graph& graph, size_t site) {
  const Graph::Backlog& backlog = graph.backlog();
  Graph::Flush& last = graph.last_flush;
  last.left_over.operations = std::min(last.left_over.operations, backlog.operations);
  last.left_over.leaf_bytes = std::min(last.left_over.leaf_bytes, backlog.leaf_bytes);
  const int64_t limit = site == last.site ? kManyOperations : kMostOperations;
  if (backlog.operations - last.left_over.operations < limit &&
      backlog.leaf_bytes - last.left_over.leaf_bytes < kMostLeafBytes) {
    return;
  }
  // If it fails, the error is not raised again for every operation that follows.
  last = {site, backlog};
  sync_held(graph);
}

}  // namespace rl::lazy
