// Turns terms into the nodes of a model.
#pragma once

#include <unordered_map>

#include "export/onnx/term.h"

namespace rl::onnx {

// Equal expressions share a node, and equal constants an initializer.
class Emitter {
 public:
  explicit Emitter(Model& model);

  // Valid text that no node or value has yet, as near to `wanted` as can be.
  std::string claim(std::string_view wanted);
  // New nodes are named "SCOPE/TYPE".
  void set_scope(std::string scope) { scope_ = std::move(scope); }

  // These take a name that was claimed. An input with a default may be left out of a run.
  Term add_input(const ValueInfo& input, const TermType& type, const Tensor& default_value = {});
  void add_output(const ValueInfo& output, const Term& term);

  // Adds the nodes that the term needs to the graph being filled, and gives its value's name.
  std::string place(const Term& term);

  // Drops the nodes and initializers that no output needs.
  void finish();

 private:
  using Names = std::vector<std::string>;

  // A graph, and what it offers to those inside it.
  struct Level {
    Graph* graph;
    std::unordered_map<std::shared_ptr<const Expression>, Names> placed;
    std::unordered_map<std::string, Names> by_signature;
    std::unordered_map<const Term::Data*, std::string> parameters;
  };

  std::string place_constant(const Term& term);
  Names place_expression(const Expression& expression);
  std::unique_ptr<Graph> subgraph(const Body& body, const std::string& owner);
  void add_identity(const std::string& input, const std::string& output);

  Model& model_;
  std::string scope_;
  std::vector<Level> levels_;
  std::unordered_map<std::string, size_t> uses_of_name_;
  std::unordered_map<std::string, std::string> constants_;
};

}  // namespace rl::onnx
