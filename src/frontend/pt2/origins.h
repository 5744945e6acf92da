// Origins, from the module stack and the stack trace that each node of an exported graph records.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "frontend/pt2/json.h"
#include "ir/origin.h"

namespace rl::pt2 {

// These are views of the node's JSON.
struct ModuleCall {
  std::string_view stack;       // the record up to here, which tells two calls of one module apart
  std::string_view path;        // "up.0.fc"
  std::string_view class_name;  // "Linear"
};

// From the outermost call to the innermost.
std::vector<ModuleCall> module_stack(const Json& node);

// The nodes' JSON must outlive it.
class Origins {
 public:
  explicit Origins(std::string class_name);

  // For what belongs to `forward` as a whole.
  ir::Origin of_program() const { return {root_}; }
  // What the node leaves unsaid comes from `outer`.
  ir::Origin of(const Json& node, const ir::Origin& outer);

 private:
  ir::SourceRange range_of(std::string_view trace_entry);

  std::shared_ptr<const ir::Frame> root_;
  std::map<std::string_view, std::shared_ptr<const ir::Frame>> frames_;
  std::map<std::string_view, ir::SourceRange> ranges_;
};

}  // namespace rl::pt2
