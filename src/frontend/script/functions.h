// Makes functions out of definitions.
#pragma once

#include "frontend/script/context.h"

namespace rl::script {

using ContextPtr = std::shared_ptr<const Context>;

// `owner` is null for a free function.
std::unique_ptr<ir::Function> make_function(const ContextPtr& context, std::shared_ptr<const Def> def,
                                            ir::ClassType* owner, std::string name);
// A body that is the whole of the context's source.
std::unique_ptr<ir::Function> make_function(const ContextPtr& context, ir::Schema schema);

struct Hooks {
  std::vector<std::string> before;
  std::vector<std::string> after;
};

// The method __call__, which runs a module's forward between its hooks.
std::unique_ptr<ir::Function> make_hooked_call(const ContextPtr& context, Span span,
                                               const ir::ClassType& module, Hooks hooks);

}  // namespace rl::script
