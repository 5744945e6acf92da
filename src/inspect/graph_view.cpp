#include "inspect/graph_view.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "base/escape.h"
#include "inspect/subject.h"
#include "inspect/text.h"
#include "ir/prim.h"
#include "ir/printer.h"

namespace rl::inspect {
namespace {

using runtime::Operand;
using Align = Table::Align;

// Returns whether it kept any.
bool select(const ir::Block& block, const std::string& scope, std::unordered_set<const ir::Node*>& kept) {
  const auto is_inside = [&](const ir::Origin& origin) { return is_within(origin.scope(), scope); };
  bool kept_any = false;
  for (const ir::Node* node : block.nodes) {
    bool keeps = is_inside(node->origin) || std::ranges::any_of(node->fused_origins, is_inside);
    for (const ir::Block* inner : node->blocks) keeps |= select(*inner, scope, kept);
    if (!keeps) continue;
    kept_any = true;
    kept.insert(node);
    for (const ir::Var* input : node->inputs) {
      if (ir::constant_of(input)) kept.insert(input->node);
    }
  }
  return kept_any;
}

std::string placed(const Operand& operand) {
  const std::string place =
      operand.place == Operand::Place::Arena ? text("b{}", operand.buffer) : place_of(operand);
  return operand.place == Operand::Place::Weight ? "w" : place;
}

std::string output_text(const Operand& operand) {
  const std::string layout = layout_of(operand);
  return text("{} {}{}", placed(operand), operand_text(operand), layout == "contiguous" ? "" : " " + layout);
}

void add_step(Table& table, size_t index, const runtime::Step& step) {
  const std::string kind = step.node ? to_string(step.node->kind) : "copy";
  const bool is_fused = step.parts.size() > 1;
  const ir::Origin origin = step.node ? step.node->origin : ir::Origin();
  table.add({std::to_string(index), kind, origin.scope(), join(step.inputs, " ", placed),
             join(step.outputs, ", ", output_text), step.flops > 0 ? human_count(step.flops) : ""});
  for (size_t i = 0; is_fused && i < step.parts.size(); ++i) {
    table.add({"", "  " + to_string(step.parts[i].kind), step.parts[i].origin.scope(), "", "", ""});
  }
}

std::string plan_text(const GraphView& view) {
  const runtime::BoundPlan& plan = *view.plan;
  Table steps(
      {{"step", Align::Right}, {"operator"}, {"module"}, {"reads"}, {"writes"}, {"FLOPs", Align::Right}});
  std::set<size_t> used;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const runtime::Step& step = plan.steps[index];
    if (!view.is_whole && !view.shows(step.node)) continue;
    add_step(steps, index, step);
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Operand& operand : *operands) {
        if (operand.place == Operand::Place::Arena) used.insert(operand.buffer);
      }
    }
  }
  Table buffers({{"buffer"}, {"offset", Align::Right}, {"size", Align::Right}, {"alive in steps"}});
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    const runtime::Allocation& buffer = plan.buffers[index];
    if (!view.is_whole && !used.contains(index)) continue;
    buffers.add({text("b{}", index), with_commas(static_cast<int64_t>(buffer.offset)),
                 human_bytes(static_cast<double>(buffer.bytes)),
                 text("{} to {}", buffer.first_step, buffer.last_step)});
  }
  return steps.render("  ") + (plan.buffers.empty() ? "" : "\n" + buffers.render("  "));
}

}  // namespace

GraphView::GraphView(const ir::Graph& graph, const std::string& scope, const runtime::BoundPlan* plan)
    : graph(graph), plan(plan), is_whole(scope.empty()) {
  std::unordered_set<const ir::Node*> kept;
  select(graph.body(), scope, kept);
  ir::for_each_node(graph.body(), [&](const ir::Node& node) {
    if (!kept.contains(&node)) return;
    indices_[&node] = nodes.size();
    nodes.push_back(&node);
  });
  for (size_t index = 0; plan && index < plan->steps.size(); ++index)
    steps_.emplace(plan->steps[index].node, index);
}

std::optional<size_t> GraphView::step_of(const ir::Node* node) const {
  const auto found = steps_.find(node);
  return found == steps_.end() ? std::nullopt : std::optional(found->second);
}

std::string operand_text(const Operand& operand) { return text("{}{}", operand.dtype, operand.sizes); }

std::string layout_of(const Operand& operand) {
  const ir::TensorSpec spec(operand.dtype, ir::to_shape(operand.sizes), ir::to_shape(operand.strides), 0);
  if (spec.is_contiguous()) return "contiguous";
  return spec.rank() > 2 && spec.is_channels_last() ? "channels_last" : "strided";
}

std::string place_of(const Operand& operand) {
  switch (operand.place) {
    case Operand::Place::Arena: return "arena";
    case Operand::Place::Input: return "input";
    case Operand::Place::Result: return "result";
    case Operand::Place::Weight: return "weight";
    default: return "heap";
  }
}

std::string view_text(const GraphView& view) {
  const std::string title = view.title.empty() ? "" : text("# {}\n", escape(view.title));
  if (view.plan) return title + plan_text(view);
  return title + escape_lines(ir::print_graph(
                     view.graph, {.shows = [&](const ir::Node& node) { return view.shows(&node); }}));
}

}  // namespace rl::inspect
