// Freezing inlines every call and drops the submodules. A file that was saved for the lite interpreter with
// its debug information still says which calls each operator came from.
#pragma once

#include <functional>
#include <string>

#include "frontend/archive/zip.h"
#include "ir/graph.h"

namespace rl::archive {

// Gives the nodes of a method, such as "__torch__.Net.forward", their frames. It leaves alone a method that
// still makes calls, and any node that the records do not match for certain.
using RestoreFrames = std::function<void(const std::string& method, ir::Graph& graph)>;

// Empty if the file kept no call stacks.
RestoreFrames read_call_stacks(Zip& zip);

}  // namespace rl::archive
