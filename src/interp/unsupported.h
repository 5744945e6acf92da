#pragma once

#include <string>

#include "interp/program.h"

namespace rl::interp {

// The error for reaching `reached`. It names every unsupported operator of the program, each with
// where it is used, so that a user learns of them all at once.
std::string describe_unsupported(const Program& program, const Instruction& reached);

// Each use of what Relight lacks, but for those that are opaque only because they read such a result.
std::vector<const ir::Node*> unsupported_nodes(const Program& program);
// "myops::scale"; for a known operator with no such overload, "aten::add(str, int)".
std::string unsupported_name(const ir::Node& node);

}  // namespace rl::interp
