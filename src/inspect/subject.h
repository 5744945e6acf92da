// What inspect, graph and report look at.
#pragma once

#include "frontend/archive/archive.h"
#include "inspect/paths.h"

namespace rl::runtime {
class Session;
}

namespace rl::inspect {

// A module. Its tensors may lack their elements, and its __setstate__ calls may not have run.
struct Subject {
  archive::Archive archive;  // whose root is the module
  std::string path;          // of the module, in the model that it belongs to

  const ir::ClassType& type() const { return ir::class_of(archive.root.object()); }
};

// A call of one of the subject's methods. It is made on copies of the state and the arguments.
struct Call {
  runtime::Session& session;
  const ir::Function& method;
  std::span<const Value> arguments;  // the receiver first
};

// The module at a path, counted as the subject's own is. Null if there is none.
const Object* find_module(const Subject& subject, std::string_view path);
// Throws, listing those that there are, if the class lacks the method. No name means what calling it runs.
const ir::Function& find_method(const ir::ClassType& type, std::string_view name);

// Freezing leaves one module, without even its `training` flag.
bool is_frozen(const Subject& subject);

// The source of "forward", "encoder.layers.0.forward" or, for its forward, "encoder.layers.0".
std::string code_of(const Subject& subject, const std::string& name);

}  // namespace rl::inspect
