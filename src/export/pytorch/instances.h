// The code that builds each module in its present state, and the tensors that go with it.
#pragma once

#include "export/pytorch/program.h"
#include "export/safetensors.h"

namespace rl::pytorch {

// A module that needs a class of its own, or one that it can share with others like it.
struct Instance {
  const ir::ClassType* type;
  Stmts setup;  // the body of __init__
  Stmts methods;
};

struct Construction {
  // Children come before their parents.
  std::vector<Instance> instances;
  ExprPtr root;
  // These act on the variable `model`.
  Stmts ties;
  Stmts modes;
  exporting::NamedTensors tensors;
  // Whether the tensors are just the state dict.
  bool is_state_dict = true;
};

Construction construct(Program& program, const Object& root);

// Makes one class of alike instances, with parameters for the numbers in which they differ. Returns the
// classes, and replaces the instances in `root`.
Stmts merge_classes(Program& program, std::vector<Instance> instances, ExprPtr& root);

}  // namespace rl::pytorch
