// Branches and loops.
#include "export/build/evaluator.h"

namespace rl::layers {
namespace {

constexpr int64_t kMaxUnrolledTrips = 64;
// For an operator's body, and for a loop that cannot stay one.
constexpr int64_t kMaxForcedTrips = 1 << 16;
constexpr int64_t kWhile = std::numeric_limits<int64_t>::max();

Values narrowed(Values values, const ir::Vars& vars) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = layers::narrowed(values[i], *vars[i]->type);
  return values;
}

// Gives a block to the emitter and facts to the prover, for the length of a scope.
class Inside {
 public:
  Inside(Evaluator& evaluator, Attempt& attempt)
      : evaluator_(evaluator), facts_(evaluator.prover.fact_count()), origin_(evaluator.emitter.origin) {
    evaluator.emitter.enter(attempt.draft);
    for (const Decision& fact : attempt.facts) evaluator.prover.assume(fact);
  }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() {
    evaluator_.prover.forget_since(facts_);
    evaluator_.emitter.leave();
    evaluator_.emitter.origin = origin_;
  }

 private:
  Evaluator& evaluator_;
  size_t facts_;
  ir::Origin origin_;
};

}  // namespace

Attempt Evaluator::attempt(const Junction& junction, std::vector<Decision> facts,
                           FunctionRef<Values()> body) {
  Attempt attempt{.draft = emitter.new_draft(), .facts = std::move(facts)};
  const Heap::Mark start{junction.start().births, heap.mark().writes};
  const auto outer =
      std::tuple(std::exchange(block_start_, start), instruction_, arguments_, operator_depth_);
  const auto leave = [&] {
    std::tie(block_start_, instruction_, arguments_, operator_depth_) = outer;
    attempt.changes = heap.roll_back(start);
  };
  try {
    const Inside inside(*this, attempt);
    attempt.results = body();
  } catch (const Raised& raised) {
    attempt.raised = raised;
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return attempt;
}

void Evaluator::revisit(const Junction& junction, Attempt& attempt, FunctionRef<void()> work) {
  const Heap::Mark start{junction.start().births, heap.mark().writes};
  const Inside inside(*this, attempt);
  heap.replay(attempt.changes);
  work();
  heap.roll_back(start);
}

bool Evaluator::widen(const Junction& junction, Carried& carried, Attempt& attempt,
                      std::span<const Value> values) {
  for (const Change& change : attempt.changes) {
    if (std::ranges::count(carried.cells, change.cell, &std::pair<Cell, Form>::first) == 0)
      carried.cells.emplace_back(change.cell, junction.describe(change.cell));
  }
  bool has_changed = false;
  revisit(junction, attempt, [&] {
    for (size_t i = 0; i < values.size(); ++i)
      has_changed |= junction.absorb(carried.values[i], junction.describe(values[i]));
    for (auto& [cell, form] : carried.cells) has_changed |= junction.absorb(form, junction.describe(cell));
  });
  return has_changed;
}

Operands Evaluator::flatten(const Junction& junction, const Carried& carried, std::span<const Value> values) {
  Operands operands;
  for (size_t i = 0; i < values.size(); ++i) junction.flatten(carried.values[i], values[i], operands);
  for (const auto& [cell, form] : carried.cells) junction.flatten(form, cell, operands);
  return operands;
}

namespace {

Values rebuild(const Junction& junction, const Carried& carried, Emitter& emitter,
               std::vector<ValueId>& leaves) {
  const auto make = [&](const Sketch& sketch, const std::string&) {
    return leaves.emplace_back(emitter.add_value(sketch));
  };
  Values values;
  for (const Form& form : carried.values) values.push_back(junction.rebuild(form, make));
  for (const auto& [cell, form] : carried.cells) junction.rebuild(form, cell, make);
  return values;
}

}  // namespace

std::optional<bool> Evaluator::truth(const Value& condition) const {
  require_expressible(condition);
  const auto* number = condition.capsule<NumberStandIn>();
  if (!number || !number->meaning) return condition.to_bool();
  const std::optional<bool> holds = prover.decide(number->meaning->test);
  return holds ? std::optional(*holds == number->meaning->outcome) : std::nullopt;
}

Values Evaluator::branch(const Instruction& instruction, const Values& arguments, passes::Scope& scope) {
  const auto side = [&](bool outcome) {
    Values results = run_block(instruction.blocks[outcome ? 0 : 1], {}, scope);
    // On this side it may be known whether a value is None.
    for (Value& result : results) {
      const auto* optional = result.capsule<MaybeNone>();
      const std::optional<bool> is_set = optional ? truth(optional->is_set) : std::nullopt;
      if (is_set) result = *is_set ? Value(optional->contents) : Value();
    }
    return results;
  };
  return narrowed(fork(arguments[0], side), instruction.node->outputs);
}

Values Evaluator::fork(const Value& condition, FunctionRef<Values(bool)> side) {
  if (const std::optional<bool> known = truth(condition)) return side(*known);
  Junction junction(prover, heap, emitter);
  junction.from_data = emitter.is_from_data(condition);
  junction.blame = refusal_here(junction.from_data ? "depends on a branch on tensors' values"
                                                   : "depends on a branch on sizes or numbers that vary");
  junction.blame.remedy = remedy();
  const Decision meaning = *condition.capsule<NumberStandIn>()->meaning;
  const bool grad_mode = grad_mode_;
  Attempt first = attempt(junction, {meaning}, [&] { return side(true); });
  const bool first_grad_mode = std::exchange(grad_mode_, grad_mode);
  Attempt second = attempt(junction, {meaning.negated()}, [&] { return side(false); });
  if (first.raised && second.raised) throw *first.raised;
  if (first.raised) return keep_only(second, condition, false, *first.raised);
  if (!second.raised && first_grad_mode != grad_mode_) cannot_export("the gradient mode depends on a branch");
  grad_mode_ = first_grad_mode;
  if (second.raised) return keep_only(first, condition, true, *second.raised);
  return merge(junction, condition, first, second);
}

// What an operator's body checks, the operator's node or its parts check again.
Values Evaluator::keep_only(Attempt& attempt, const Value& condition, bool outcome, const Raised& otherwise) {
  if (operator_depth_ == 0) {
    check(condition, outcome, otherwise.message);
  } else {
    prover.assume(attempt.facts[0]);
  }
  emitter.splice(attempt.draft);
  heap.replay(attempt.changes);
  return attempt.results;
}

// A tensor that passes through an If or a Loop would lose its history.
void Evaluator::require_no_history(const Junction& junction, const Attempt& attempt) const {
  if (!tape_) return;
  bool loses_history = false;
  const auto look_at = [&](const Value& part) {
    loses_history |= part.is_object() || (tensor_in(part) && tensor_in(part)->gradient_record);
  };
  for_each_part(Value::tuple(attempt.results), look_at);
  for (const auto& [cell, contents] : attempt.changes) {
    loses_history |= cell.is_memory() && tape_->has_recorded();
    for_each_part(contents, look_at);
  }
  if (!loses_history) return;
  Refusal refusal = junction.blame;
  refusal.cause = "what a gradient flows through " + refusal.cause;
  throw refusal;
}

Values Evaluator::merge(const Junction& junction, const Value& condition, Attempt& first, Attempt& second) {
  require_no_history(junction, first);
  require_no_history(junction, second);
  Carried carried;
  revisit(junction, first, [&] {
    for (const Value& result : first.results) carried.values.push_back(junction.describe(result));
    for (const Changes* changes : {&first.changes, &second.changes}) {
      for (const Change& change : *changes) {
        if (std::ranges::count(carried.cells, change.cell, &std::pair<Cell, Form>::first) == 0)
          carried.cells.emplace_back(change.cell, junction.describe(change.cell));
      }
    }
  });
  widen(junction, carried, second, second.results);
  Node node{.kind = Node::Kind::If, .arguments = {emitter.operand(condition)}};
  for (Attempt* side : {&first, &second}) {
    revisit(junction, *side, [&] { side->draft.block.outputs = flatten(junction, carried, side->results); });
    node.blocks.push_back(std::move(side->draft.block));
  }
  Values results = rebuild(junction, carried, emitter, node.outputs);
  emitter.add_node(std::move(node));
  return results;
}

Values Evaluator::loop(const Instruction& instruction, const Values& arguments, passes::Scope& scope) {
  require_expressible(arguments[0]);
  std::optional<Values> results = unroll(instruction, arguments, scope);
  return narrowed(results ? *results : emit_loop(instruction, arguments, scope), instruction.node->outputs);
}

// Gives nothing if the loop is long, or if only a run can tell when it ends.
std::optional<Values> Evaluator::unroll(const Instruction& instruction, const Values& arguments,
                                        passes::Scope& scope) {
  const Dim trips = prover.simplified(ir::dim_of(arguments[0]));
  const int64_t limit =
      scope.is_operator_body || remedies_.contains(&instruction) ? kMaxForcedTrips : kMaxUnrolledTrips;
  if (truth(arguments[1]) == false) return Values(arguments.begin() + 2, arguments.end());
  if (!trips.is_constant() || (trips.hint() > limit && trips.hint() != kWhile)) return std::nullopt;
  bool has_ended = false;
  const Junction junction(prover, heap, emitter);
  Attempt whole = attempt(junction, {}, [&] {
    Values carried(arguments.begin() + 1, arguments.end());
    for (int64_t trip = 0; trip < trips.hint(); ++trip) {
      const std::optional<bool> goes_on = truth(carried[0]);
      if (goes_on == false) break;
      if (!goes_on || trip == limit) return Values();
      carried[0] = trip;
      carried =
          run_block(instruction.blocks[0], narrowed(carried, instruction.node->blocks[0]->inputs), scope);
    }
    has_ended = true;
    return Values(carried.begin() + 1, carried.end());
  });
  if (whole.raised) throw *whole.raised;
  if (!has_ended) return std::nullopt;
  emitter.splice(whole.draft);
  heap.replay(whole.changes);
  return whole.results;
}

// The body is tried on ever wider forms, until what it hands on fits what it was given.
Values Evaluator::emit_loop(const Instruction& instruction, const Values& arguments, passes::Scope& scope) {
  Junction junction(prover, heap, emitter);
  junction.from_data = emitter.is_from_data(arguments[0]) || emitter.is_from_data(arguments[1]);
  junction.blame = refusal_here("changes from one trip of a loop to the next");
  junction.blame.remedy = remedy();
  Carried carried;
  require_no_history(junction, {.results = arguments});
  for (const Value& value : std::span(arguments).subspan(2))
    carried.values.push_back(junction.describe(value));
  // A second try shows what a write does to the values that the first one handed on.
  for (int tries = 1;; ++tries) {
    std::vector<ValueId> inputs;
    Attempt body = attempt(junction, {}, [&] {
      inputs = {emitter.add_value(Sketch::number(DType::Int64, junction.from_data))};
      const Value trip = emitter.stand_in(inputs[0]);
      prover.assume({{true, ir::dim_of(trip), 0}, false});
      prover.assume({{true, ir::dim_of(trip), ir::dim_of(arguments[0])}, true});
      Values values = rebuild(junction, carried, emitter, inputs);
      values.insert(values.begin(), trip);
      return run_block(instruction.blocks[0], narrowed(values, instruction.node->blocks[0]->inputs), scope);
    });
    if (body.raised) {
      const Value has_trips = call("aten::gt.int", {arguments[0], 0});
      check(call("aten::__and__.bool", {has_trips, arguments[1]}), false, body.raised->message);
      return {arguments.begin() + 2, arguments.end()};
    }
    require_expressible(body.results[0]);
    require_no_history(junction, body);
    const bool was_from_data = junction.from_data;
    junction.from_data |= emitter.is_from_data(body.results[0]);
    const bool has_changed = widen(junction, carried, body, std::span(body.results).subspan(1));
    body.draft.block.inputs = inputs;
    if (!has_changed && was_from_data == junction.from_data && tries > 1)
      return close_loop(junction, carried, arguments, body);
  }
}

Values Evaluator::close_loop(const Junction& junction, const Carried& carried, const Values& arguments,
                             Attempt& body) {
  Node node{.kind = Node::Kind::Loop, .arguments = emitter.operands({arguments[0], arguments[1]})};
  std::ranges::move(flatten(junction, carried, std::span(arguments).subspan(2)),
                    std::back_inserter(node.arguments));
  revisit(junction, body, [&] {
    Operands outputs = flatten(junction, carried, std::span(body.results).subspan(1));
    outputs.insert(outputs.begin(), emitter.operand(body.results[0]));
    body.draft.block.outputs = std::move(outputs);
  });
  node.blocks.push_back(std::move(body.draft.block));
  Values results = rebuild(junction, carried, emitter, node.outputs);
  emitter.add_node(std::move(node));
  return results;
}

}  // namespace rl::layers
