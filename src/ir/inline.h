#pragma once

#include <memory>
#include <string>

#include "ir/unit.h"

namespace rl::ir {

// A copy of the function's graph in which each call has become its callee's nodes, and each node's
// origin has the chain of frames that leads to it. `path` is that of the instance whose method this
// is: empty for the root module.
//
// Calls on an interface or a native class stay, as do calls whose callee does not compile. Throws if
// the function itself does not compile, on recursion, and on an absurd depth or size.
std::unique_ptr<Graph> inline_calls(const Function& function, const std::string& path);

}  // namespace rl::ir
