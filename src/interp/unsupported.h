#pragma once

#include <string>

#include "interp/program.h"

namespace rl::interp {

// The error for reaching `reached`. It names every unsupported operator of the program, each with
// where it is used, so that a user learns of them all at once.
std::string describe_unsupported(const Program& program, const Instruction& reached);

}  // namespace rl::interp
