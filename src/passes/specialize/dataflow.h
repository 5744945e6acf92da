// Turns operators on stand-ins into a pure graph: views and in-place writes become dataflow, and what is
// known before the plan runs is folded.
#pragma once

#include <unordered_map>

#include "passes/region.h"
#include "passes/specialize/walker.h"

namespace rl::passes {

// Thrown on a write to what was taken for a constant, which calls for another attempt.
struct WeightWritten {
  size_t source;
};

// The memory that a tensor and its views would share in the interpreter.
struct Alias {
  ir::TensorSpec whole;
  ir::Var* contents;
  std::optional<size_t> source;
  uint64_t version = 0;
};

// Its spec has the strides that the interpreter would give it, which decide what aliases what. The
// plan is free to lay the elements out otherwise.
struct TracedTensor : ir::SymbolicTensor {
  TracedTensor(const ir::TensorSpec& spec, std::shared_ptr<Alias> alias)
      : SymbolicTensor(spec), alias(std::move(alias)) {}

  std::shared_ptr<Alias> alias;

  // A view is taken of its parent again after each write.
  Ref<TracedTensor> parent;
  const ops::Operator* view = nullptr;
  ir::Vars view_operands;  // after the parent
  ir::Origin origin;
  ir::Var* cached = nullptr;
  uint64_t cached_version = 0;

  Ref<Counted> gradient_record;
};

class Dataflow {
 public:
  explicit Dataflow(Region& region);

  ir::ShapeContext& shapes() const { return *region_.graph->shapes; }
  void set_origin(const ir::Origin& origin) { builder_.origin = origin; }
  const ir::Origin& origin() const { return builder_.origin; }
  // From now on, a write to a small part of a large tensor does not end the region.
  void keep_small_writes() { keeps_small_writes_ = true; }
  size_t node_count() const { return builder_.block->nodes.size(); }

  Value input(const ir::TensorSpec& spec, size_t source);
  Value weight(const Tensor& tensor, size_t source);

  Value kernel(const ops::Operator& op, const Values& arguments);
  Value view(const ops::Operator& op, const Values& arguments);
  // For a function that does not take stand-ins: its arguments must be known by the time of binding.
  Value evaluate(const ops::Operator& op, const Values& arguments);
  void write(const Value& target, const Value& source);

  // The memory of the inputs that have been written.
  const std::vector<std::shared_ptr<Alias>>& written_inputs() const { return written_inputs_; }

 private:
  Value fresh(const ir::TensorSpec& spec, ir::Var* contents, std::optional<size_t> source = {});
  ir::Var* read(TracedTensor& tensor);
  ir::Var* operand(const Value& value);
  ir::Vars emit(const ops::Operator& op, const ir::Vars& inputs, const ops::Specs& specs);
  ir::Vars fold(const ops::Operator& op, const Values& arguments, const ops::Specs& specs);
  ir::Var* reshaped(ir::Var* var, const ir::Shape& sizes);
  ir::Var* overwritten(const TracedTensor& target, ir::Var* value);
  Value known(const Value& value);
  Value adopt(const Value& value);
  size_t derive(const ops::Operator& op, const Values& arguments);
  Value stand_in(size_t slot);

  Region& region_;
  ir::Builder builder_;
  bool keeps_small_writes_ = false;
  std::vector<std::shared_ptr<Alias>> written_inputs_;
  // Traced code passes each size through a 0-d tensor. Remembering it keeps the size's algebra.
  std::unordered_map<const ir::Var*, ir::Dim> boxed_sizes_;
};

}  // namespace rl::passes
