// Layouts start at the layers that have one, and spread through operators that keep their axes.
#include "export/build/finish.h"
#include "ops/rules.h"

namespace rl::layers {
namespace {

bool mentions(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

bool keeps_axes(const ops::Operator& op) {
  constexpr std::string_view kNames =
      " cat concat slice pad constant_pad_nd expand materialize mean sum amax amin var std slice_scatter index_select "
      "index_put repeat pixel_shuffle pixel_unshuffle glu where ";
  return op.lanes || kNames.find(text(" {} ", op.kind.unqualified())) != std::string_view::npos;
}

class Layouts {
 public:
  explicit Layouts(Graph& graph) : graph_(graph) {}

  void sweep(const Node& node) {
    if (!node.blocks.empty()) pass_through_blocks(node);
    if (!node.op || node.arguments.empty() || node.outputs.empty()) return;
    seed(node);
    const std::string_view name = node.op->kind.unqualified();
    if (name == "permute" || name == "transpose") reorder(node);
    if (keeps_axes(*node.op)) {
      for (const Operand& argument : node.arguments) share(argument, node.outputs[0]);
    } else if (keeps_shape(node)) {
      share(node.arguments[0], node.outputs[0]);
    }
  }

 private:
  void share(const Operand& operand, ValueId output) {
    for_each_value(operand, [&](ValueId input) {
      propose(output, graph_.values[input].layout);
      propose(input, graph_.values[output].layout);
    });
  }

  // Activations, norms and their like. A square result of the others says nothing.
  bool keeps_shape(const Node& node) const {
    const Operand& input = node.arguments[0];
    return input.is_value() && graph_.type(input.value).sizes == graph_.type(node.outputs[0]).sizes &&
           !mentions(node.op->name, {"permute", "transpose", "rot90", "addmm", "addbmm", "linalg", "inverse",
                                     "index", "gather", "take", "embedding"});
  }

  void pass_through_blocks(const Node& node) {
    const bool is_loop = node.kind == Node::Kind::Loop;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (is_loop) share(node.arguments[i + 2], node.outputs[i]);
      if (is_loop) share(Operand::of(node.blocks[0].inputs[i + 1]), node.outputs[i]);
      for (const Block& block : node.blocks) share(block.outputs[is_loop ? i + 1 : i], node.outputs[i]);
    }
  }

  void propose(ValueId value, const std::string& layout) {
    ValueInfo& info = graph_.values[value];
    if (info.layout.empty() && !info.type.is_list && layout.size() == info.type.sizes.size())
      info.layout = layout;
  }

  void propose(const Node& node, std::string_view parameter, const std::string& layout) {
    if (std::ranges::count(node.op->parameters, parameter, &ir::Parameter::name) &&
        node.argument(parameter).is_value())
      propose(node.argument(parameter).value, layout);
  }

  void seed(const Node& node) {
    const std::string_view name = node.op->kind.unqualified();
    const int64_t rank = graph_.type(node.outputs[0]).rank();
    const bool is_convolution = name.starts_with("conv") && name != "conv_tbc";
    const bool is_norm = mentions(name, {"batch_norm", "group_norm", "instance_norm"});
    if (name == "linear") {
      propose(node, "weight", "OI");
      propose(node, "bias", "O");
    } else if (!is_convolution && !is_norm && !mentions(name, {"_pool", "upsample_"})) {
      return;
    }
    if (rank < 2 || rank > 5 || (name == "linear" && rank > 2)) return;
    // One without a batch has an axis fewer than its name says.
    const size_t digit = name.find_first_of("123");
    const int64_t axes = digit == std::string_view::npos ? rank - 2 : name[digit] - '0';
    const std::string space = std::string("DHW").substr(3 - axes);
    const std::string layout = (axes + 2 == rank ? "NC" : "C") + space;
    propose(node, node.op->parameters[0].name, layout);
    for (const ValueId output : node.outputs) propose(output, layout);
    if (is_convolution) {
      const bool is_transposed =
          mentions(name, {"transpose"}) ||
          (name == "convolution" && identical(node.argument("transposed").constant, true));
      propose(node, "weight", (is_transposed ? "IO" : "OI") + space);
      propose(node, "bias", "O");
    }
    for (const char* role : {"weight", "bias", "running_mean", "running_var"}) {
      if (is_norm) propose(node, role, "C");
    }
  }

  void reorder(const Node& node) {
    if (!std::ranges::all_of(std::span(node.arguments).subspan(1), &Operand::is_constant)) return;
    const ValueId input = node.arguments[0].value;
    const int64_t rank = graph_.type(input).rank();
    const auto axis = [&](const Value& number) { return ops::wrap_axis(number.to_int(), rank); };
    const bool swaps = node.arguments.size() == 3;
    std::string before = graph_.values[input].layout;
    std::string after = graph_.values[node.outputs[0]].layout;
    const bool is_forward = !before.empty();
    if (!is_forward && after.empty()) return;
    (is_forward ? after : before).resize(rank);
    for (int64_t to = 0; to < rank; ++to) {
      int64_t from = swaps ? to : axis(node.arguments[1].constant.items()[to]);
      for (const size_t side : {1, 2}) {
        if (swaps && to == axis(node.arguments[side].constant))
          from = axis(node.arguments[3 - side].constant);
      }
      (is_forward ? after[to] : before[from]) = is_forward ? before[from] : after[to];
    }
    propose(input, before);
    propose(node.outputs[0], after);
  }

  Graph& graph_;
};

// A node with blocks comes both before and after theirs.
void list_nodes(const Block& block, std::vector<const Node*>& nodes) {
  for (const Node& node : block.nodes) {
    nodes.push_back(&node);
    for (const Block& inner : node.blocks) list_nodes(inner, nodes);
    if (!node.blocks.empty()) nodes.push_back(&node);
  }
}

}  // namespace

void infer_layouts(Graph& graph, const std::map<std::string, std::string>& given) {
  for (const auto& [name, layout] : given) {
    auto found = std::ranges::find(graph.values, name, &ValueInfo::name);
    if (found == graph.values.end()) found = std::ranges::find(graph.values, name + ":0", &ValueInfo::name);
    if (found == graph.values.end())
      fail("cannot set the layout of '{}': the graph has no such input or node", name);
    if (layout.size() != found->type.sizes.size() ||
        !std::ranges::all_of(layout, [](char letter) { return letter >= 'A' && letter <= 'Z'; }))
      fail("the layout of '{}' must be {} capital letters, got '{}'", name, found->type.rank(), layout);
    found->layout = layout;
  }
  std::vector<const Node*> nodes;
  list_nodes(graph.body, nodes);
  Layouts layouts(graph);
  for (const Node* node : nodes) layouts.sweep(*node);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) layouts.sweep(**node);
}

}  // namespace rl::layers
