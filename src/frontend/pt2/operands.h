// The arguments of an exported graph's nodes.
#pragma once

#include <string>
#include <unordered_map>

#include "frontend/pt2/emitter.h"
#include "frontend/pt2/json.h"

namespace rl::pt2 {

// The values of one graph, by the names that the file gives them.
class Names {
 public:
  void define(const std::string& name, Var* var);
  // Empty for what Relight has no value for, such as a graph or a float8 dtype.
  std::optional<Operand> find_operand(const Json& argument) const;
  // Throws in that case.
  Operand operand(const Json& argument) const;

 private:
  std::optional<Operand> single(std::string_view tag, const Json& value) const;
  std::optional<Operand> list(std::string_view item_tag, const Json& items) const;

  std::unordered_map<std::string, Var*> vars_;
};

// The name of a tensor or a symbolic number. Null for a literal or a list.
const std::string* name_of(const Json& argument);
// The type of what has a name.
ir::TypePtr declared_type(const Json& argument);

}  // namespace rl::pt2
