#pragma once

#include <gmock/gmock.h>

#include <map>

#include "base/error.h"
#include "frontend/script/compiler.h"
#include "ir/prim.h"
#include "ir/verifier.h"

namespace rl::script {

class ScriptTest : public testing::Test {
 protected:
  static std::shared_ptr<const ir::Source> source(std::string text) {
    return std::make_shared<ir::Source>(ir::Source{"<string>", std::move(text)});
  }

  // The graph of the last method.
  const ir::Graph& define(std::string text) {
    define_methods(unit, module, source(std::move(text)));
    for (const auto& method : module.methods()) ir::verify(method->graph());
    return module.methods().back()->graph();
  }

  template <class Action>
  static std::string error_of(Action action) {
    try {
      action();
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  }

  // Of all nodes but constants.
  static std::vector<std::string> kinds(const ir::Graph& graph) {
    std::vector<std::string> found;
    ir::for_each_node(graph.body(), [&](const ir::Node& node) {
      if (node.kind != ir::prim::Constant) found.push_back(to_string(node.kind));
    });
    return found;
  }

  static const ir::Node& find(const ir::Graph& graph, std::string_view kind) {
    const ir::Node* found = nullptr;
    ir::for_each_node(graph.body(), [&](const ir::Node& node) {
      if (node.kind.str() == kind) found = &node;
    });
    if (!found) fail("the graph has no {}", kind);
    return *found;
  }

  ir::Unit unit;
  ir::ClassType& module = unit.add_class("__torch__.m", ir::ClassType::Flavor::Module);
};

}  // namespace rl::script
