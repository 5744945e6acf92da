#include "runtime/diagnostics.h"

#include <cstdio>
#include <cstdlib>

#include "ir/printer.h"

namespace rl::runtime {

bool prints_plans() { return kStrict && std::getenv("RELIGHT_PRINT_PLANS"); }

void print_note(const std::string& note) { std::fputs((note + "\n").c_str(), stderr); }

void print_region(const passes::Region& region, const interp::Code& code) {
  print_note(ir::print_graph(*region.graph));
  if (region.end == code.instructions.size()) return;
  const ir::Node& next = *code.instructions[region.end].node;
  print_note(text("ends before {}\n{}", next.kind, next.origin.place()));
}

}  // namespace rl::runtime
