#pragma once

#include "interp/program.h"

namespace rl::interp {

// The body of a composite operator, compiled on first use. Safe from any thread.
const Program& program_of(const ops::Operator& op);

}  // namespace rl::interp
