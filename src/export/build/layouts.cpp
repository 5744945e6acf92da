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
      " cat slice pad constant_pad_nd softmax log_softmax layer_norm rms_norm _to_copy expand materialize mean sum amax "
      "prelu slice_scatter index_select flip roll ";
  return op.lanes || kNames.find(text(" {} ", op.kind.unqualified())) != std::string_view::npos;
}

class Layouts {
 public:
  explicit Layouts(Graph& graph) : graph_(graph) {}

  void sweep(const Node& node) {
    if (!node.op || node.arguments.empty() || node.outputs.empty()) return;
    seed(node);
    const std::string_view name = node.op->kind.unqualified();
    if (name == "permute" || name == "transpose") reorder(node);
    if (!keeps_axes(*node.op)) return;
    for (const Operand& argument : node.arguments) {
      for_each_value(argument, [&](ValueId input) {
        propose(node.outputs[0], graph_.values[input].layout);
        propose(input, graph_.values[node.outputs[0]].layout);
      });
    }
  }

 private:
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
    const bool is_convolution = name.starts_with("conv");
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
  for_each_node(graph.body, [&](const Node& node) { nodes.push_back(&node); });
  Layouts layouts(graph);
  for (const Node* node : nodes) layouts.sweep(*node);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) layouts.sweep(**node);
}

}  // namespace rl::layers
