// A line inside PyTorch says no more than the operator and the scope do, so users are shown their own.
#pragma once

#include "ir/origin.h"

namespace rl::ir {

bool is_pytorch_file(std::string_view file);

// The innermost place on the way to a node that is outside PyTorch's files, or else the node's own. Like
// SourceRange::authored(), it is in the author's file if the archive says where.
SourceRange authors_range(const Origin& origin);

}  // namespace rl::ir
