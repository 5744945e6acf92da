#pragma once

#include "passes/specialize/importer.h"

namespace rl::passes {

// Describes how to rebuild the values that outlive a region, with the same sharing among them.
class Exporter {
 public:
  Exporter(Region& region, const Importer& importer) : region_(region), importer_(importer) {}

  // The number of the result that stands for `value`.
  size_t add(const Value& value);
  // The tensors that have been added, in lists and objects too.
  const Values& tensors() const { return tensors_; }
  // Has the plan copy an input's last contents into it.
  void write_back(const Alias& alias);

 private:
  Result describe(const Value& value);
  size_t whole_of(const Alias& alias);
  size_t add_output(ir::Var* var);
  size_t append(Result result);

  Region& region_;
  const Importer& importer_;
  Values tensors_;
  std::unordered_map<const void*, std::optional<size_t>> numbers_;  // empty while in progress
};

}  // namespace rl::passes
