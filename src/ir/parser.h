#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "ir/unit.h"

namespace rl::ir {

struct ParseOptions {
  // Where the names of classes are looked up.
  Unit* unit = nullptr;
  // Gives an operator's node, which has its inputs and outputs, its schema. It may return null.
  std::function<const Schema*(const Node&)> find_schema;
  // The example value of each symbol s0, s1 and so on. A symbol beyond these gets a small prime.
  Values hints;
};

// Reads what print_graph() writes. A node without a comment takes its line of the text as its origin.
// A graph that uses symbols gets a shape context of its own.
std::unique_ptr<Graph> parse_graph(std::string_view text, const ParseOptions& options = {});
// The same, into an empty graph, as a Function's Lower needs it.
void parse_into(Graph& graph, std::string_view text, const ParseOptions& options = {});

}  // namespace rl::ir
