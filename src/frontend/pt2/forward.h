#pragma once

#include "frontend/pt2/json.h"
#include "ir/unit.h"

namespace rl::pt2 {

// Gives the top module a `forward` that checks its arguments, runs the program's graph, and carries out the
// graph's writes. It is compiled at once, so the JSON is not needed afterwards.
void add_forward(ir::Unit& unit, ir::ClassType& owner, const Json& program);

}  // namespace rl::pt2
