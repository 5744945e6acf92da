// Runs a program on stand-ins and leaves its work in the graph.
#pragma once

#include <unordered_map>

#include "autodiff/tape.h"
#include "export/build/forms.h"
#include "export/build/rehearsal.h"
#include "passes/specialize/walker.h"

namespace rl::layers {

using Remedies = std::map<const interp::Instruction*, Remedy::Reach>;

// Thrown where the program raises, to end the path.
struct Raised {
  std::string message;
};

// What a loop, or a model from one call to the next, hands on: values, and the cells that it changes.
struct Carried {
  std::vector<Form> values;
  std::vector<std::pair<Cell, Form>> cells;
};

// One pass through a block, kept aside.
struct Attempt {
  Draft draft;
  Values results;
  Changes changes;
  std::vector<Decision> facts;
  std::optional<Raised> raised;
};

class Evaluator : public passes::Walker, private autodiff::Driver {
 public:
  Evaluator(const Target& target, Programs& programs, const Rehearsal& rehearsal, const Remedies& remedies);

  // One call from outside.
  Value run_method(const interp::Program& program, const Values& arguments);
  Value apply(const ops::Operator& op, const Values& arguments) override;
  // `name` is like "aten::add.int".
  Value call(std::string_view name, const Values& arguments);

  // A copy of a module or a constant, with stand-ins for its tensors.
  Value import(const Value& value);
  // For each memory, list, dict and object that was imported from a module: its attribute's path.
  const std::unordered_map<const void*, std::string>& paths() const { return paths_; }

  // Runs `body` in a draft of its own, then undoes its changes and forgets what it learnt.
  Attempt attempt(const Junction& junction, std::vector<Decision> facts, FunctionRef<Values()> body);
  // Runs `work` as if at the end of the attempt.
  void revisit(const Junction& junction, Attempt& attempt, FunctionRef<void()> work);
  // Widens `carried` to cover what the attempt left. Returns whether it had to.
  bool widen(const Junction& junction, Carried& carried, Attempt& attempt, std::span<const Value> values);
  Operands flatten(const Junction& junction, const Carried& carried, std::span<const Value> values);

  Prover prover;
  Heap heap;
  Emitter emitter;
  // For the user, by the message of the Check that enforces each.
  std::set<std::string> assumptions;
  std::set<std::string> remarks;

 private:
  using Instruction = interp::Instruction;
  using Special = std::optional<Value> (Evaluator::*)(const ops::Operator&, const Values&);

  // evaluator.cpp
  Value run_program(const interp::Program& program, const Values& arguments);
  void step(const Instruction& instruction, passes::Scope& scope) override;
  Value read_unset(interp::Register index, passes::Scope& scope) override;
  Value execute(const Instruction& instruction, Values arguments) override;
  Value import(const Value& value, const std::string& path, int depth);
  void name_weights(const Value& module, const std::string& path, std::set<const void*>& seen);
  Refusal refusal_here(std::string cause) const;
  void before_write(const Cell& cell);

  // assumptions.cpp
  std::vector<std::pair<Value, int64_t>> steady_numbers(Remedy::Reach reach) const;
  std::optional<Remedy> remedy() const;
  void apply_remedy(Remedy::Reach reach);
  std::optional<bool> always_seen_equal(Dim dim, int64_t value) const;
  void assume_as_seen(const Value& condition, bool outcome, std::string_view what);
  void check(const Value& condition, bool outcome, const std::string& message);

  // control.cpp
  Values branch(const Instruction& instruction, const Values& arguments, passes::Scope& scope) override;
  Values loop(const Instruction& instruction, const Values& arguments, passes::Scope& scope) override;
  std::optional<bool> truth(const Value& condition) const;
  Values fork(const Value& condition, FunctionRef<Values(bool)> side);
  Values keep_only(Attempt& attempt, const Value& condition, bool outcome, const Raised& otherwise);
  Values merge(const Junction& junction, const Value& condition, Attempt& first, Attempt& second);
  std::optional<Values> unroll(const Instruction& instruction, const Values& arguments, passes::Scope& scope);
  Values emit_loop(const Instruction& instruction, const Values& arguments, passes::Scope& scope);
  Values close_loop(const Junction& junction, const Carried& carried, const Values& arguments, Attempt& body);

  // For the tape, which a method has if it uses autograd.
  Value run(const ops::Operator& op, const Values& arguments) override;
  Ref<Counted>& record_of(const Value& tensor) override { return tensor_of(tensor).gradient_record; }
  Value snapshot(const Value& tensor) override { return emitter.stand_in(emitter.read(tensor_of(tensor))); }
  bool& grad_mode() override { return grad_mode_; }
  const ir::Origin& origin() const override { return emitter.origin; }
  void set_origin(const ir::Origin& origin) override { emitter.origin = origin; }
  void require_no_history(const Junction& junction, const Attempt& attempt) const;

  // operators.cpp
  Value apply_core(const ops::Operator& op, const Values& arguments) override;
  std::optional<Value> settle_arguments(const ops::Operator& op, const Values& arguments);
  Value expand(const ops::Operator& op, const Values& arguments);
  std::optional<Value> keep(const ops::Operator& op, const Values& arguments, const Value& result,
                            const Junction& junction);
  std::vector<Sketch> infer(const Values& arguments, FunctionRef<ops::Specs()> rule,
                            Packing* packing = nullptr);
  Value kernel(const ops::Operator& op, const Values& arguments);

  // views.cpp
  Value view(const ops::Operator& op, const Values& arguments);
  Value make_view(const ops::Operator* op, Values arguments, const Sketch& sketch, Packing packing);
  Value maybe_shared(const Value& tensor, Value copy, Packing packing);
  void write(TensorStandIn& target, ValueId value);
  ValueId written_back(TensorStandIn& view, ValueId value);
  std::optional<Value> reshape(const ops::Operator& op, const Values& arguments);
  std::optional<Value> squeeze(const ops::Operator& op, const Values& arguments);
  std::optional<Value> contiguous(const ops::Operator& op, const Values& arguments);
  std::optional<Value> clone(const ops::Operator& op, const Values& arguments);
  std::optional<Value> copy(const ops::Operator& op, const Values& arguments);
  std::optional<Value> change_geometry(const ops::Operator& op, const Values& arguments);

  // numbers.cpp
  Value function(const ops::Operator& op, const Values& arguments);
  Value symbolic_function(const ops::Operator& op, const Values& arguments);
  Value number_function(const ops::Operator& op, const Values& arguments);
  Value condition_for(const Comparison& test);
  std::optional<Dim> boxed_size(const Value& value);
  void box_result(const ops::Operator& op, const Values& arguments, const Value& result);
  std::optional<Value> logic(const ops::Operator& op, const Values& arguments);
  std::optional<Value> range_length(const ops::Operator& op, const Values& arguments);
  std::optional<Value> identity_test(const ops::Operator& op, const Values& arguments);

  // lists.cpp
  std::optional<Value> list_operator(const ops::Operator& op, const Values& arguments);
  ValueId runtime_list(const Value& list);
  Value list_item(const Value& list, const Value& index);
  ValueId joined_lists(const Value& first, const Value& second);
  Value join_tensors(const ops::Operator& op, const Values& arguments);

  // specials.cpp
  static Special special_for(Symbol kind);
  std::optional<Value> effect(const ops::Operator& op, const Values& arguments);
  std::optional<Value> layout_query(const ops::Operator& op, const Values& arguments);
  std::optional<Value> sized_by_data(const ops::Operator& op, const Values& arguments);
  std::optional<Value> without_masks(const ops::Operator& op, const Values& arguments);
  std::optional<Value> random(const ops::Operator& op, const Values& arguments);
  std::optional<Value> complex_view(const ops::Operator& op, const Values& arguments);
  std::optional<Value> to_list(const ops::Operator& op, const Values& arguments);

  const Target& target_;
  Programs& programs_;
  const Rehearsal& rehearsal_;
  const Remedies& remedies_;

  // The model's own instruction that is running, and its arguments.
  const Instruction* instruction_ = nullptr;
  Values arguments_;
  int operator_depth_ = 0;
  int call_depth_ = 0;
  size_t steps_ = 0;
  bool grad_mode_ = false;
  std::optional<autodiff::Tape> tape_;
  // When the innermost block began.
  Heap::Mark block_start_{};

  std::unordered_map<const void*, std::pair<Value, Value>> imported_;  // originals and copies
  std::unordered_map<const Storage*, Value> memories_;
  std::unordered_map<const void*, std::string> paths_;
  // Traced code passes each size through a 0-d tensor. Remembering it keeps the size's algebra.
  std::unordered_map<ValueId, Dim> boxed_sizes_;
};

// A value that may be None, as it is to code that has ruled that out.
Value narrowed(const Value& value, const ir::Type& type);

}  // namespace rl::layers
