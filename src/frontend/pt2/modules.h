// The tree of modules that holds an exported program's weights under their original names.
#pragma once

#include <map>
#include <string>

#include "frontend/pt2/package.h"
#include "ir/unit.h"

namespace rl::pt2 {

// Each instance has a class of its own, with no methods.
class ModuleTree {
 public:
  ModuleTree(ir::Unit& unit, const Package& package);

  Value root() const { return Value(modules_.at("").object); }
  ir::ClassType& root_class() const { return *modules_.at("").type; }

 private:
  struct Module {
    void add(const std::string& name, const Value& value, ir::ClassType::Role role = {}) const;

    ir::ClassType* type;
    Ref<Object> object;
  };

  void note_class_names(const Json& graph, size_t depth);
  const Module& module_at(const std::string& path);
  void add_weight(const std::string& path, const Value& weight, ir::ClassType::Role role);

  ir::Unit& unit_;
  std::map<std::string, std::string, std::less<>> class_names_;  // by path
  std::map<std::string, Module> modules_;
};

// The path of the attribute behind one of the graph's inputs. Null unless the input is a weight.
const std::string* weight_path(const Choice& input_spec);

// "up.0.fc" gives "up.0" and "fc".
std::pair<std::string, std::string> split_path(const std::string& path);

}  // namespace rl::pt2
