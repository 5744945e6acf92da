#include "export/onnx/emitter.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/convert.h"
#include "base/escape.h"

namespace rl::onnx {
namespace {

// Larger constants are the same only if they are the same view of the same memory.
constexpr int64_t kMostComparedElements = 1024;

std::string identity_of(const Tensor& tensor) {
  const std::string type = text("{}{}", tensor.dtype(), tensor.sizes());
  if (tensor.numel() == 0) return type;
  if (tensor.numel() > kMostComparedElements)
    return text("{}{}{}", type, tensor.strides(), static_cast<const void*>(tensor.data()));
  const Tensor dense = converted(tensor, tensor.dtype());
  return type + std::string(dense.data<char>(), dense.numel() * element_size(dense.dtype()));
}

std::string signature_of(const Setting& setting) {
  if (const auto* integer = std::get_if<int64_t>(&setting)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&setting)) return text("{}", *real);
  if (const auto* integers = std::get_if<Sizes>(&setting)) return to_string(*integers);
  if (const auto* string = std::get_if<std::string>(&setting)) return *string;
  return join(std::get<std::vector<std::string>>(setting), ",", std::identity());
}

// No name holds a line feed.
std::string signature_of(const Node& node, size_t result_count) {
  std::string signature =
      text("{} {}\n{}", node.type, result_count, join(node.inputs, "\n", std::identity()));
  for (const auto& [name, setting] : node.settings) signature += text("\n{}={}", name, signature_of(setting));
  return signature;
}

ValueInfo describe(std::string name, const TermType& type) {
  ValueInfo value{std::move(name), type.dtype, {}, type.is_sequence};
  for (const int64_t size : type.sizes)
    value.shape.push_back(size == kUnknown ? Dimension("") : Dimension(size));
  return value;
}

void prune(Graph& graph, std::unordered_set<std::string>& needed) {
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); }))
      continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    for (const auto& subgraph : node.subgraphs) prune(*subgraph.second, needed);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace

Emitter::Emitter(Model& model) : model_(model) { levels_.push_back({&model.graph}); }

std::string Emitter::claim(std::string_view wanted) {
  const std::string stem = escape(wanted);
  std::string name = stem;
  while (!uses_of_name_.emplace(name, 1).second) name = text("{}_{}", stem, uses_of_name_[stem]++);
  return name;
}

Term Emitter::add_input(const ValueInfo& input, const TermType& type, const Tensor& default_value) {
  model_.graph.inputs.push_back(input);
  if (default_value) model_.initializers.push_back({input.name, default_value});
  return Term(type, input.name);
}

void Emitter::add_output(const ValueInfo& output, const Term& term) {
  add_identity(place(term), output.name);
  model_.graph.outputs.push_back(output);
}

void Emitter::add_identity(const std::string& input, const std::string& output) {
  levels_.back().graph->nodes.push_back({claim(output + "/Identity"), "Identity", {input}, {output}});
}

std::string Emitter::place(const Term& term) {
  if (!term) return "";
  if (term.constant()) return place_constant(term);
  const Term::Data& data = term.data();
  if (!data.name.empty()) return data.name;
  for (const Level& level : levels_) {
    if (const auto found = level.parameters.find(&data); found != level.parameters.end())
      return found->second;
    if (const auto found = level.placed.find(data.source); found != level.placed.end())
      return found->second[data.index];
  }
  RL_ASSERT(data.source);
  const Names names = place_expression(*data.source);
  levels_.back().placed.emplace(data.source, names);
  return names[data.index];
}

std::string Emitter::place_constant(const Term& term) {
  // A small weight keeps its own name, even if it happens to equal another.
  const std::string& wanted = term.data().name;
  const bool is_small = term.constant().numel() <= kMostComparedElements;
  std::string& name = constants_[identity_of(term.constant()) + (is_small ? wanted : "")];
  if (name.empty()) {
    name = claim(wanted.empty() ? "constant" : wanted);
    model_.initializers.push_back({name, term.constant()});
  }
  return name;
}

Emitter::Names Emitter::place_expression(const Expression& expression) {
  Node node{.type = expression.type};
  for (const Term& input : expression.inputs) node.inputs.push_back(place(input));
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  for (const auto& [name, setting] : expression.attributes) node.settings.emplace_back(name, setting);
  const bool is_shareable = expression.bodies.empty() && !node.type.starts_with("Random");
  const std::string signature = signature_of(node, expression.result_count);
  for (const Level& level : levels_) {
    if (const auto found = level.by_signature.find(signature); found != level.by_signature.end())
      return found->second;
  }
  node.name = claim(scope_.empty() ? node.type : scope_ + "/" + node.type);
  for (size_t i = 0; i < expression.result_count; ++i)
    node.outputs.push_back(claim(text("{}:{}", node.name, i)));
  for (const Body& body : expression.bodies)
    node.subgraphs.emplace_back(body.name, subgraph(body, node.name));
  if (is_shareable) levels_.back().by_signature.emplace(signature, node.outputs);
  return levels_.back().graph->nodes.emplace_back(std::move(node)).outputs;
}

std::unique_ptr<Graph> Emitter::subgraph(const Body& body, const std::string& owner) {
  auto graph = std::make_unique<Graph>();
  graph->name = text("{}/{}", owner, body.name);
  const std::string scope = scope_;
  levels_.push_back({graph.get()});
  for (const Term& parameter : body.parameters) {
    graph->inputs.push_back(describe(claim(graph->name + "/input"), parameter.type()));
    levels_.back().parameters.emplace(&parameter.data(), graph->inputs.back().name);
  }
  // Each result needs a node of the subgraph's own.
  for (const Term& result : body.results()) {
    const TermType type{result.dtype(), unknown_sizes(result.rank()), result.type().is_sequence};
    graph->outputs.push_back(describe(claim(graph->name + "/output"), type));
    add_identity(place(result), graph->outputs.back().name);
  }
  levels_.pop_back();
  scope_ = scope;
  return graph;
}

void Emitter::finish() {
  std::unordered_set<std::string> needed;
  for (const ValueInfo& input : model_.graph.inputs) needed.insert(input.name);
  prune(model_.graph, needed);
  std::erase_if(model_.initializers, [&](const Initializer& item) { return !needed.contains(item.name); });
}

}  // namespace rl::onnx
