// What passes ask of a specialised graph, which is one block of pure nodes.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ops/operator.h"

namespace rl::passes {

// Who reads each var, as of construction.
class Uses {
 public:
  explicit Uses(const ir::Graph& graph);

  // Each input and each output of the graph that is this var counts once.
  size_t count(const ir::Var* var) const { return uses_[var->id].count; }
  // The one node that reads the var, however often. Null if others do, or if it is an output.
  ir::Node* only_reader(const ir::Var* var) const;

 private:
  struct Use {
    size_t count = 0;
    ir::Node* reader = nullptr;
    bool is_shared = false;
  };
  std::vector<Use> uses_;
};

// A tensor var's dtype and sizes. Its strides say nothing of the plan's layout.
inline const ir::TensorSpec& spec_of(const ir::Var* var) { return *var->type->spec(); }
// Null unless the var is a tensor that is known now.
const Tensor* constant_tensor(const ir::Var* var);
// The node's inputs as rules take them: constants, and stand-ins for the rest.
Values arguments_of(const ir::Node& node);
// The node as one float32 instruction, if it is one.
std::optional<ops::LaneForm> lane_form_of(const ir::Node& node);

// The nodes of the unoptimised graph whose work this one does: itself, unless it is fused.
std::vector<const ir::Node*> parts_of(const ir::Node& node);

// Adds a call of `op` that takes over the last part's output, and keeps the origins of all the parts.
// The first part's origin becomes its own. The caller leaves the parts out of the block.
ir::Node* add_fused(ir::Builder& builder, const ops::Operator& op, ir::Vars inputs,
                    std::span<ir::Node* const> parts);

}  // namespace rl::passes
