// Makes classes out of definitions.
#pragma once

#include "frontend/script/functions.h"

namespace rl::script {

// Adds the classes among `statements` to the unit. `added` starts empty, and lists them even after an error.
void add_classes(const ContextPtr& context, const Stmts& statements, std::vector<ir::ClassType*>& added);

// A property's accessors are named __NAME_getter and __NAME_setter, as in archives.
void add_method(const ContextPtr& context, const Stmt& definition, ir::ClassType& owner);

}  // namespace rl::script
