#pragma once

#include "lazy/recorder.h"
#include "runtime/session.h"

namespace rl::lazy {

// Session::call for arguments that hold arrays. It records the method's work, syncs where elements decide
// what happens, and gives an array for each tensor of the result. What the method writes to its module is
// computed and stored before this returns. The graph must be locked.
Value call_method(Graph& graph, const Context& context, runtime::Session& session, runtime::Entry& entry,
                  std::span<const Value> arguments);

}  // namespace rl::lazy
