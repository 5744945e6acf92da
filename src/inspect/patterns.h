// Chooses modules by their paths.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ir/unit.h"

namespace rl::inspect {

// The class of the module at `path`, and of each one under it.
using ModuleClasses = std::map<std::string, const ir::ClassType*>;
ModuleClasses module_classes(const Value& module, const std::string& path);

// In a pattern, * is any text, dots too, ? any one character, and [0-3] or [!0-3] one of a set of ASCII ones.
bool matches_glob(std::string_view pattern, std::string_view path);

// The module with this very path, or else those that it matches as a pattern. Throws, with the nearest paths,
// if there is none.
std::set<std::string> select_modules(const std::string& pattern, const ModuleClasses& modules);

}  // namespace rl::inspect
