// What the graph cannot express for all calls, it may for calls like the examples. That is never done for
// what tensors' elements decide, and is always checked and reported.
#include "export/build/evaluator.h"

namespace rl::layers {
namespace {

using Reach = Remedy::Reach;

struct Sighted {
  Value number;
  bool is_size;
  std::set<int64_t> values;
};

// Empty if the rehearsal does not tell.
std::vector<Sighted> sighted(const Rehearsal& rehearsal, const interp::Instruction* instruction,
                             const Values& arguments) {
  const auto found = rehearsal.sightings.find(instruction);
  if (found == rehearsal.sightings.end()) return {};
  std::vector<Sighted> all;
  for (const Value& argument : arguments) {
    for_each_sighted(argument, [&](const Value& number, bool is_size) { all.push_back({number, is_size}); });
    if (instruction->opcode == interp::Opcode::Loop) break;
  }
  for (const std::vector<int64_t>& sighting : found->second) {
    if (sighting.size() != all.size()) return {};
    for (size_t i = 0; i < all.size(); ++i) all[i].values.insert(sighting[i]);
  }
  return all;
}

}  // namespace

// The present instruction's arguments that may vary but never did, each with its value.
std::vector<std::pair<Value, int64_t>> Evaluator::steady_numbers(Reach reach) const {
  std::vector<std::pair<Value, int64_t>> steady;
  for (const auto& [number, is_size, values] : sighted(rehearsal_, instruction_, arguments_)) {
    if (!ir::is_symbolic(number) || values.size() != 1 || emitter.is_from_data(number)) continue;
    if (reach >= (is_size ? Reach::Sizes : Reach::Numbers)) steady.emplace_back(number, *values.begin());
  }
  return steady;
}

std::optional<Remedy> Evaluator::remedy() const {
  const auto found = remedies_.find(instruction_);
  const Reach tried = found == remedies_.end() ? Reach::Nothing : found->second;
  // For a loop, the remedy is also to unroll it however long it is.
  const bool can_unroll = instruction_->opcode == interp::Opcode::Loop && arguments_[0].is_int();
  if (can_unroll && tried == Reach::Nothing) return Remedy{instruction_, Reach::Numbers};
  for (const Reach reach : {Reach::Numbers, Reach::Sizes}) {
    if (reach > tried && steady_numbers(reach).size() > steady_numbers(tried).size())
      return Remedy{instruction_, reach};
  }
  return std::nullopt;
}

void Evaluator::apply_remedy(Reach reach) {
  for (const auto& [number, value] : steady_numbers(reach)) {
    if (ir::kind_of(number) == Value::Kind::Bool) {
      assume_as_seen(number, value != 0, text("a condition is {}", value ? "true" : "false"));
    } else {
      assume_as_seen(condition_for({false, ir::dim_of(number), value}), true,
                     text("a size or a number is {}", value));
    }
  }
}

std::optional<bool> Evaluator::always_seen_equal(Dim dim, int64_t value) const {
  if (prover.is_from_data(dim)) return std::nullopt;
  for (const auto& [number, is_size, values] : sighted(rehearsal_, instruction_, arguments_)) {
    if (ir::kind_of(number) != Value::Kind::Int || !ir::dim_of(number).same_as(dim)) continue;
    if (!values.contains(value)) return false;
    if (values.size() == 1) return true;
  }
  return std::nullopt;
}

void Evaluator::assume_as_seen(const Value& condition, bool outcome, std::string_view what) {
  const std::string message = text("the export assumes that {}, as in the examples", what);
  assumptions.insert(message);
  check(condition, outcome, message);
}

// A target that cannot raise gets only the checks of assumptions.
void Evaluator::check(const Value& condition, bool outcome, const std::string& message) {
  if (const std::optional<bool> known = truth(condition)) {
    if (*known != outcome) throw Raised{message};
    return;
  }
  if (target_.can_raise || assumptions.contains(message)) {
    const Value holds = outcome ? condition : call("aten::__not__", {condition});
    emitter.emit(Node::Kind::Check, emitter.operands({holds, message}), {});
  }
  const Decision& meaning = *condition.capsule<NumberStandIn>()->meaning;
  prover.assume(outcome ? meaning : meaning.negated());
}

}  // namespace rl::layers
