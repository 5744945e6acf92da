// What the whole of a model does, which decides how each part may be written.
#pragma once

#include <map>
#include <set>

#include "ir/unit.h"

namespace rl::pytorch {

using Member = std::pair<const ir::ClassType*, std::string>;

struct Survey {
  Survey(ir::Unit& unit, const Object& root);

  bool is_assigned(const ir::ClassType& type, const std::string& name) const {
    return assigned.contains({&type, name});
  }
  bool may_change_container(const std::string& attribute) const {
    return changes_unknown_containers || changed_in_place.contains(attribute);
  }

  std::map<const ir::ClassType*, std::vector<const Object*>> instances;
  // Of the first instance of each class.
  std::map<const ir::ClassType*, std::string> paths;
  std::set<Member> assigned;
  // The fields and methods that are used by code that is neither their own class's nor torch.nn's. The class
  // is null for an interface's.
  std::set<Member> used_from_outside;
  // The names of attributes that are written in place, directly or through a view.
  std::set<std::string> changed_in_place;
  // Whether a list or a dict is changed that may be any attribute.
  bool changes_unknown_containers = false;
  bool changes_attribute_containers = false;
  // Whether some operator changes a tensor's sizes or its place in autograd, rather than its elements.
  bool changes_metadata = false;
  bool writes_tensors = false;
  bool has_traced_code = false;
};

const ir::Var* without_casts(const ir::Var* var);
bool holds(const ir::Var* var, const Value& constant);
const std::string& name_of(const ir::Node& node);
// The module in a slot, or null.
const Object* module_in(const Value& value);
// Whether the class is one of torch.nn's own, and no subclass.
bool is_from_torch_nn(const ir::ClassType& type);

}  // namespace rl::pytorch
