// Prints syntax trees, breaking long lines as `ruff format` does.
#pragma once

#include "export/pytorch/syntax.h"

namespace rl::pytorch {

inline constexpr size_t kLineWidth = 88;

std::string on_one_line(const ExprPtr& expr);
// Ends with a newline. Throws if the code nests deeper than Python can compile.
std::string lay_out(const Stmt& stmt);

}  // namespace rl::pytorch
