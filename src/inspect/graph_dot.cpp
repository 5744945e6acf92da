#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/escape.h"
#include "inspect/graph_view.h"
#include "ir/prim.h"
#include "ir/printer.h"

namespace rl::inspect {
namespace {

// Graphviz refuses a very long string.
constexpr size_t kLongestLine = 200;
constexpr size_t kMostLines = 12;

// Graphviz reads backslashes and HTML entities even in a quoted label.
std::string label(std::span<const std::string> lines) {
  std::string quoted;
  for (const std::string& line : lines.first(std::min(lines.size(), kMostLines))) {
    if (!quoted.empty()) quoted += "\\n";
    for (const char c : escape(shorten(line, kLongestLine))) {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c == '&' ? "&amp;" : std::string(1, c);
    }
  }
  return text("label=\"{}\"", quoted);
}

std::string label(const std::string& line) { return label(std::span(&line, 1)); }

// Constants and the reads of attributes would be most of the picture, and say little.
bool is_drawn(const ir::Node* node) {
  if (node->kind == ir::prim::ListConstruct) return !std::ranges::all_of(node->inputs, ir::constant_of);
  return node->kind != ir::prim::Constant && node->kind != ir::prim::GetAttr;
}

class Drawing {
 public:
  Drawing(const GraphView& view, size_t number) : view_(view), prefix_(text("g{}", number)) {}

  std::string draw() {
    for (const ir::Node* node : view_.nodes) {
      for (const ir::Block* block : node->blocks) {
        for (const ir::Var* input : block->inputs) owners_[input] = node;
      }
      if (is_drawn(node)) add(*node);
    }
    const ir::Vars& outputs = view_.graph.body().outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!view_.shows(outputs[i]->node)) continue;
      clusters_[0].body += text("{}_out{} [shape=oval, {}];\n", prefix_, i, label("return"));
      connect(outputs[i], text("{}_out{}", prefix_, i));
    }
    const std::string body = contents(0) + edges_;
    return view_.title.empty()
               ? body
               : text("subgraph cluster_{} {{\n{};\n{}}}\n", prefix_, label(view_.title), body);
  }

 private:
  struct Cluster {
    std::string name;
    std::string class_name;
    std::string body;
    std::vector<size_t> children;
  };

  size_t cluster_of(const std::string& path) {
    if (const auto found = paths_.find(path); found != paths_.end()) return found->second;
    const size_t dot = path.rfind('.');
    const size_t parent = dot == std::string::npos ? 0 : cluster_of(path.substr(0, dot));
    clusters_[parent].children.push_back(clusters_.size());
    clusters_.push_back({path});
    return paths_[path] = clusters_.size() - 1;
  }

  std::string contents(size_t index) const {
    std::string body = clusters_[index].body;
    for (const size_t child : clusters_[index].children) {
      const Cluster& inner = clusters_[child];
      const std::string title =
          inner.class_name.empty() ? inner.name : text("{} ({})", inner.name, inner.class_name);
      body += text("subgraph cluster_{}_{} {{\n{};\n{}}}\n", prefix_, child, label(title), contents(child));
    }
    return body;
  }

  std::string id_of(const ir::Node* node) const { return text("{}_{}", prefix_, view_.index_of(node)); }

  std::vector<std::string> lines_of(const ir::Node& node) const {
    std::vector<std::string> lines = {to_string(node.kind)};
    if (node.find(ir::attr::name)) lines[0] += " " + node.value(ir::attr::name).string();
    if (const std::optional<size_t> step = view_.step_of(&node)) {
      for (const runtime::Operand& output : view_.plan->steps[*step].outputs)
        lines.push_back(operand_text(output));
    } else if (!view_.plan && node.outputs.size() == 1 && node.output()->type->spec()) {
      lines.push_back(ir::print_type(*node.output()->type));
    }
    for (const ir::Node* part : node.parts)
      lines.push_back(text("{} {}", part->kind.unqualified(), part->origin.scope()));
    return lines;
  }

  void add(const ir::Node& node) {
    for (const ir::Frame* frame = node.origin.frame.get(); frame && frames_.insert(frame).second;
         frame = frame->caller.get()) {
      const bool enters_module = frame->caller && frame->path != frame->caller->path;
      if (enters_module) clusters_[cluster_of(frame->path)].class_name = frame->class_name;
    }
    const std::string id = id_of(&node);
    const std::string style = node.blocks.empty() ? "" : "shape=diamond, style=filled, ";
    clusters_[cluster_of(node.origin.scope())].body += text("{} [{}{}];\n", id, style, label(lines_of(node)));
    for (const ir::Var* input : node.inputs) connect(input, id);
    for (const ir::Block* block : node.blocks) {
      for (const ir::Var* output : block->outputs) connect(output, id);
    }
  }

  void connect(const ir::Var* var, const std::string& target) {
    const ir::Node* maker = owners_.contains(var) ? owners_[var] : var->node;
    if ((maker && !is_drawn(maker)) || (!maker && var->type->class_type())) return;
    const bool is_outside = !view_.shows(maker);
    const std::string source = is_outside ? text("{}_in{}", prefix_, var->id) : id_of(maker);
    if (is_outside && outside_.insert(var).second) {
      clusters_[0].body +=
          text("{} [shape=oval, {}];\n", source, label(var->name.empty() ? "input" : var->name));
    }
    edges_ += text("{} -> {};\n", source, target);
  }

  const GraphView& view_;
  std::string prefix_;
  std::vector<Cluster> clusters_ = {{}};
  std::unordered_map<std::string, size_t> paths_ = {{"", 0}};
  std::unordered_map<const ir::Var*, const ir::Node*> owners_;  // of blocks' inputs
  std::unordered_set<const ir::Var*> outside_;
  std::unordered_set<const ir::Frame*> frames_;
  std::string edges_;
};

}  // namespace

std::string views_dot(std::span<const GraphView> views) {
  std::string dot = R"(digraph model {
graph [fontname="Helvetica", fontsize=11, style=rounded, color="#9aa4b2", labeljust=l, newrank=true];
node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", color="#9aa4b2", fillcolor="#eef2f8"];
edge [color="#667085", arrowsize=0.7];
)";
  for (size_t i = 0; i < views.size(); ++i) dot += Drawing(views[i], i).draw();
  return dot + "}\n";
}

}  // namespace rl::inspect
