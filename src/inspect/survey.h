// What a model's code does, found by reading it.
#pragma once

#include "inspect/module_tree.h"
#include "inspect/state_changes.h"

namespace rl::inspect {

struct Finding {
  std::string what;  // "cuda:0", "[2, -1]", "myops::scale", or an error's message
  std::string user;  // the operator that takes the device or the shape; the method that has the error
  ir::Origin origin;
};

struct MethodChange : StateChange {
  std::string method;  // of the top module, unless none of those reaches it: "forward", "lstm.reset"
};

struct Survey {
  std::vector<MethodChange> state;
  std::vector<Finding> devices;
  std::vector<Finding> shapes;
  std::vector<Finding> unsupported;
  std::vector<Finding> errors;
  Holdings constants;
  // The class of each module that a frame names, in the order of their first calls.
  std::vector<std::pair<std::string, std::string>> called;
};

// Reads every method of every module, and runs none.
Survey survey_code(const std::vector<ModuleEntry>& modules);

}  // namespace rl::inspect
