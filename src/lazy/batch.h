#pragma once

#include "lazy/node.h"

namespace rl::lazy {

// The work of one sync. Each variable that it touches has a `slot`, and the inputs' come first.
struct Batch {
  std::vector<Operation*> operations;  // in the order of recording
  std::vector<Variable*> inputs;       // which have values
  std::vector<Variable*> outputs;      // which are to get them
  // The results of an operation have the slots from its own on, whether or not they are still alive.
  uint32_t slot_count = 0;
};

}  // namespace rl::lazy
