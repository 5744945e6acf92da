// The paths that named_modules() gives. The root's is empty.
#pragma once

#include <string>

#include "ir/unit.h"

namespace rl::inspect {

inline bool is_module(const Value& value) {
  return value.is_object() && ir::class_of(value.object()).is_module();
}

inline std::string joined_path(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

inline std::string parent_path(const std::string& path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string::npos ? 0 : dot);
}

// Whether `path` is `outer` or a module under it.
inline bool is_within(std::string_view path, std::string_view outer) {
  return outer.empty() ||
         (path.starts_with(outer) && (path.size() == outer.size() || path[outer.size()] == '.'));
}

}  // namespace rl::inspect
