// The IR's text form.
#include "harness.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"

void fuzz::run(std::string_view input) {
  rl::ir::Unit unit;
  unit.add_class("__torch__.m", rl::ir::ClassType::Flavor::Module);
  const auto graph = rl::ir::parse_graph(input, {.unit = &unit});
  rl::ir::print_graph(*graph);
  rl::ir::verify(*graph);
}
