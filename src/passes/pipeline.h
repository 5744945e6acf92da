// The passes by name, for those who look between them.
#pragma once

#include "ir/graph.h"

namespace rl::passes {

struct Pass {
  std::string_view name;
  void (*run)(ir::Graph& graph);
};

// What optimize() runs, in order.
std::span<const Pass> pipeline();
// Drops dead code before and after each.
void run_passes(ir::Graph& graph, std::span<const Pass> passes);

// While one lives, its thread verifies the graph after every pass, and that the results keep their dtypes and
// shapes. A session would hide the error by interpreting, so the first is also kept here.
class Checking {
 public:
  Checking();
  Checking(const Checking&) = delete;
  Checking& operator=(const Checking&) = delete;
  ~Checking();

  // "fuse_pointwise broke the graph: ...". Empty if all is well.
  const std::string& fault() const { return fault_; }

 private:
  mutable std::string fault_;
  std::string* outer_;
};

}  // namespace rl::passes
