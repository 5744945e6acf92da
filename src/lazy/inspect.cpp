#include "lazy/inspect.h"

#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/escape.h"

namespace rl::lazy {
namespace {

class Checker {
 public:
  explicit Checker(const Graph& graph) {
    for (const Node* node = graph.oldest(); node; node = node->newer) nodes_.push_back(node);
    counts_.reserve(nodes_.size());
    for (const Node* node : nodes_) count_forward(*node);
    for (const Node* node : nodes_ | std::views::reverse) give_upstream(*node);
    for (const Node* node : nodes_) compare(*node);
  }

  std::vector<std::string> faults;

 private:
  bool gives_forward(const Node& node) const {
    const auto found = counts_.find(&node);
    return found != counts_.end() && found->second.forward > 0 && !node.is_stop_grad;
  }

  bool passes_gradient(const Node& node) const {
    return !node.is_stop_grad && counts_.at(&node).forward > node.holders;
  }

  autodiff::Reads reads_of(const Node& node) const {
    if (node.is_variable || !passes_gradient(node)) return {};
    const auto& operation = static_cast<const Operation&>(node);
    return values_to_save(operation,
                          live_arguments(operation, [&](const Node& input) { return gives_forward(input); }));
  }

  void count_forward(const Node& node) {
    Counts counts{node.holders, node.holders, node.holders};
    for (const Edge& edge : node.inputs) {
      counts.forward += gives_forward(*edge.from) ? 1 : 0;
      if (node.is_variable && reads_of(*edge.from).results) ++counts.saved;
    }
    counts_[&node] = counts;
  }

  // All of the node's outputs have had their turn.
  void give_upstream(const Node& node) {
    const Counts own = counts_[&node];
    if (own.backward == 0 || (node.is_finished && !passes_gradient(node))) return;
    const autodiff::Mask read = reads_of(node).arguments;
    for (const Edge& edge : node.inputs) {
      Counts& input = counts_[edge.from];
      ++input.backward;
      if (!node.is_finished && own.pending > 0) ++input.pending;
      if ((!node.is_finished && own.saved > 0) || (read && (read >> edge.position & 1))) ++input.saved;
    }
  }

  void compare(const Node& node) {
    constexpr std::pair<const char*, int32_t Counts::*> kCounts[] = {{"forward", &Counts::forward},
                                                                     {"backward", &Counts::backward},
                                                                     {"pending", &Counts::pending},
                                                                     {"saved", &Counts::saved}};
    const Counts& right = counts_[&node];
    if (right.backward == 0) return report(node, "is leaked: no held array needs it");
    for (const auto& [name, count] : kCounts) {
      if (node.counts.*count != right.*count)
        report(node, text("has {} {}, but should have {}", name, node.counts.*count, right.*count));
    }
    if (!node.is_variable) return;
    const bool has_buffer = bool(static_cast<const Variable&>(node).value);
    const bool is_needed = right.pending > 0 || right.saved > 0;
    if (has_buffer && !is_needed) report(node, "keeps a buffer that nothing needs");
    if (!has_buffer && is_needed && node.is_finished) report(node, "has lost a buffer that is needed");
  }

  void report(const Node& node, std::string_view fault) {
    const char* sort = node.is_variable ? "variable" : "operation";
    faults.push_back(text("{} {} ({}) {}", sort, node.id, name_of(node), fault));
  }

  std::vector<const Node*> nodes_;
  std::unordered_map<const Node*, Counts> counts_;
};

std::string quoted_lines(std::span<const std::string> lines) {
  const auto inside_quotes = [](const std::string& line) {
    std::string safe;
    for (const char letter : escape(line)) {
      if (letter == '"' || letter == '\\') safe += '\\';
      safe += letter;
    }
    return safe;
  };
  return '"' + join(lines, "\\n", inside_quotes) + '"';
}

std::string graphviz_node(const Node& node) {
  std::vector<std::string> label = {text("{}: {}", node.id, name_of(node)),
                                    text("forward {}, backward {}, pending {}", node.counts.forward,
                                         node.counts.backward, node.counts.pending)};
  if (!node.is_variable && static_cast<const Operation&>(node).origin.range.source)
    label.push_back(static_cast<const Operation&>(node).origin.range.authored().location());
  return text("  n{} [label={}, shape={}, style={}, peripheries={}];\n", node.id, quoted_lines(label),
              node.is_variable ? "ellipse" : "box", node.is_finished ? "solid" : "dashed",
              node.holders ? 2 : 1);
}

}  // namespace

std::vector<std::string> check(const Graph& graph) { return Checker(graph).faults; }

Census take_census(const Graph& graph) {
  Census census;
  std::unordered_set<const Buffer*> buffers;
  for (const Node* node = graph.oldest(); node; node = node->newer) {
    census.held += node->holders;
    ++(node->is_variable ? census.variables : census.operations);
    if (!node->is_variable) continue;
    const Tensor& value = static_cast<const Variable*>(node)->value;
    if (value && buffers.insert(value.storage().buffer()).second)
      census.bytes += static_cast<int64_t>(value.storage().size());
  }
  return census;
}

std::string name_of(const Node& node) {
  if (node.is_variable) {
    const auto& variable = static_cast<const Variable&>(node);
    return text("{}{}", variable.dtype, variable.sizes);
  }
  const auto& operation = static_cast<const Operation&>(node);
  return operation.makes_leaf() ? "array" : to_string(operation.kind);
}

std::string to_graphviz(const Graph& graph) {
  std::string source = "digraph lazy {\n";
  for (const Node* node = graph.oldest(); node; node = node->newer) {
    source += graphviz_node(*node);
    for (const Edge& edge : node->inputs) source += text("  n{} -> n{};\n", edge.from->id, node->id);
  }
  return source + "}\n";
}

}  // namespace rl::lazy
