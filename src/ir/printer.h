// The IR's text form, in PyTorch's style:
//
//   graph(%self : __torch__.m, %x : Tensor):
//     %2 : int = prim::Constant[value=1]() # <string>:2:9
//     %y : Tensor = aten::add(%x, %x, %2) # model.py:3:10 in up.0.fc
//     return (%y)
#pragma once

#include <string>

#include "ir/graph.h"

namespace rl::ir {

struct PrintOptions {
  // The comment with each node's source location and scope.
  bool origins = true;
  // If set, other nodes are left out. Vars keep the names that they have in the whole text.
  std::function<bool(const Node&)> shows;
};

// Ends with a newline. Vars are named in the order of the text, so equal graphs print alike.
// Large tensors, objects and capsules print as a summary in angle brackets, which does not parse back.
std::string print_graph(const Graph& graph, const PrintOptions& options = {});

// "Tensor?", "int[]", "(int, str)", "Dict(str, float)", "Float(2, 2*s0 + 1)"
std::string print_type(const Type& type);

// A constant as it appears in an attribute: 1, 1.0, "a", None, [1, 2], Float(2){0.5, 1.0}.
std::string print_value(const Value& value);

}  // namespace rl::ir
