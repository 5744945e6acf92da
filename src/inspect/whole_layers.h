// PyTorch's fast path runs a whole layer as one operator, and never calls the layer's submodules. To show
// them, these take such an operator apart. The plans that result are the same but for their origins.
#pragma once

#include "ir/inline.h"
#include "runtime/session.h"

namespace rl::inspect {

const ir::OperatorBodies& whole_layer_bodies();

// The method's own entry, unless it has such an operator. It must not outlive the session.
std::shared_ptr<runtime::Entry> entry_by_module(runtime::Session& session, const ir::Function& method,
                                                const std::string& path);

}  // namespace rl::inspect
