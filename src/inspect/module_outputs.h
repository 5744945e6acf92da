// What each module returns in one call.
#pragma once

#include <string>
#include <vector>

#include "runtime/session.h"

namespace rl::inspect {

// One return from a module's forward.
struct ModuleOutput {
  std::string path;
  Value value;  // a copy, as it was at that moment
  // A traced or exported file keeps only the tensors that are used afterwards, and not their structure.
  bool is_inferred = false;
  ir::TypePtr type;  // as declared; null for a tuple that is inferred
};

// Every return of the receiver and the modules under it, in order, so the receiver's is the last. `path` is
// the receiver's, which is the first argument. The state and the arguments stay as they are.
std::vector<ModuleOutput> module_outputs(runtime::Session& session, const ir::Function& method,
                                         const std::string& path, std::span<const Value> arguments);

}  // namespace rl::inspect
