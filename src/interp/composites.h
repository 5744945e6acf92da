#pragma once

#include "interp/program.h"
#include "ir/unit.h"

namespace rl::interp {

// The body of a composite operator, compiled on first use. Safe from any thread.
const ir::Function& function_of(const ops::Operator& op);
const Program& program_of(const ops::Operator& op);

}  // namespace rl::interp
