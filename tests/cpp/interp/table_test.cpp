// The table is parsed and compiled on first use, so only these tests reach all of it.
#include <gtest/gtest.h>

#include <set>

#include "interp/composites.h"
#include "ir/graph.h"
#include "ops/table.h"

namespace rl {
namespace {

std::string unsupported_in(const interp::Code& code) {
  std::string kinds;
  for (const interp::Instruction& instruction : code.instructions) {
    if (instruction.opcode == interp::Opcode::Unsupported) kinds += text("{} ", instruction.node->kind);
    for (const interp::Code& block : instruction.blocks) kinds += unsupported_in(block);
  }
  return kinds;
}

TEST(OperatorTable, NoOverloadIsDeclaredTwice) {
  for (const Symbol kind : ops::table().kinds()) {
    std::set<std::string> names;
    for (const ops::Operator* op : ops::table().overloads(kind)) {
      EXPECT_TRUE(names.insert(op->overload).second) << op->name << "." << op->overload;
    }
  }
}

TEST(OperatorTable, EveryCompositeCompilesToKnownOperators) {
  for (const Symbol kind : ops::table().kinds()) {
    for (const ops::Operator* op : ops::table().overloads(kind)) {
      if (op->form != ops::Operator::Form::Composite) continue;
      EXPECT_EQ(unsupported_in(interp::program_of(*op).body), "") << op->name << "." << op->overload;
    }
  }
}

}  // namespace
}  // namespace rl
