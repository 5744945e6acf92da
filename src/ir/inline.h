#pragma once

#include <map>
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

// A call that has become nodes, or the entry's own.
struct InlinedCall {
  std::shared_ptr<const Frame> frame;
  Block* block;
  size_t end;  // the callee's nodes lie before this position in the block
  Vars results;
};

using OperatorBodies = std::map<const Schema*, const Function*>;

// Also lists the calls in the order of their return, and inlines those on an interface where `classes`, by
// path, says which module implements it. An operator in `bodies` becomes its body's nodes, and each of those
// that reads a weight of a submodule gets the frame that a call of that submodule would have.
std::unique_ptr<Graph> inline_calls(const Function& function, const std::string& path,
                                    const std::map<std::string, const ClassType*>& classes,
                                    std::vector<InlinedCall>& calls, const OperatorBodies& bodies = {});

}  // namespace rl::ir
