#include "inspect/module_calls.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/prim.h"

namespace rl::inspect {
namespace {

using Frames = std::unordered_set<const ir::Frame*>;

const Symbol kNumToTensor{"prim::NumToTensor"};
const Symbol kCopy{"aten::copy_"};
const Symbol kMayGiveItsInput[] = {Symbol("aten::to"), Symbol("aten::type_as"), Symbol("aten::contiguous")};

// A trace numbers a module's later calls, as forward1, and a script its overloads, as forward__0.
bool enters_module(const ir::Frame& frame) {
  constexpr std::string_view kForward = "forward";
  if (!frame.caller || frame.caller->path == frame.path || frame.has_lost_bounds) return false;
  return frame.method == "__call__" ||
         (frame.method.starts_with(kForward) &&
          frame.method.find_first_not_of("_0123456789", kForward.size()) == std::string::npos);
}

// Whether the var holds a tensor that was computed, and is no weight and no traced size.
bool is_activation(const ir::Var* var) {
  if (!var->type->is(ir::Type::Kind::Tensor) && !var->type->is(ir::Type::Kind::Unknown)) return false;
  return !var->node || (var->node->kind != kNumToTensor && var->node->kind != ir::prim::GetAttr);
}

bool is_made_in(const ir::Var* var, const ir::Frame& call) {
  const ir::Frame* frame = var->node ? var->node->origin.frame.get() : nullptr;
  while (frame && frame != &call) frame = frame->caller.get();
  return frame != nullptr;
}

// Where x.to() or x.contiguous() gives x itself, tracing takes every later read of x for a read of that
// result, which so seems to leave the module.
ir::Vars without_inputs(ir::Vars results, const ir::Frame& call) {
  const auto is_input = [&](const ir::Var* var) {
    while (is_made_in(var, call) && !var->node->inputs.empty() &&
           std::ranges::count(kMayGiveItsInput, var->node->kind) > 0)
      var = var->node->inputs[0];
    return !is_made_in(var, call);
  };
  if (!std::ranges::all_of(results, is_input)) std::erase_if(results, is_input);
  return results;
}

// Tells traced code from scripted, by the debug records: a trace has a Python stack in place of source.
class Tracing {
 public:
  Tracing(const ir::Graph& graph, const std::vector<ir::InlinedCall>& calls) {
    ir::for_each_node(graph.body(),
                      [&](const ir::Node& node) { note(node.origin.frame.get(), node.origin.range); });
    for (const ir::InlinedCall& call : calls) note(call.frame->caller.get(), call.frame->call_site);
  }

  bool made(const ir::Frame& frame) const { return has_traces_ && !scripted_.contains(&frame); }

 private:
  void note(const ir::Frame* frame, const ir::SourceRange& range) {
    const ir::SourceRange authored = range.authored();
    if (authored.source == range.source) return;
    if (authored.source->text.starts_with("traced in ")) {
      has_traces_ = true;
    } else {
      scripted_.insert(frame);
    }
  }

  bool has_traces_ = false;
  Frames scripted_;
};

ir::Var* through_tuples(ir::Var* var) {
  while (var->node && var->node->kind == ir::prim::TupleUnpack) {
    const ir::Node* tuple = var->node->inputs[0]->node;
    if (!tuple || tuple->kind != ir::prim::TupleConstruct ||
        tuple->inputs.size() != var->node->outputs.size())
      break;
    var = tuple->inputs[std::ranges::find(var->node->outputs, var) - var->node->outputs.begin()];
  }
  return var;
}

// A traced method returns whatever later code reads of it, sizes and weights too, in the order of those
// reads.
ir::Vars traced_results(ir::Var* returned) {
  const bool is_tuple = returned->node && returned->node->kind == ir::prim::TupleConstruct;
  ir::Vars results = is_tuple ? returned->node->inputs : ir::Vars{returned};
  std::ranges::transform(results, results.begin(), through_tuples);
  std::erase_if(results, [](const ir::Var* var) { return !is_activation(var); });
  std::ranges::sort(results, {}, &ir::Var::id);
  return results;
}

// An exported program has no calls, but its nodes have frames. A call's results are the tensors that its
// nodes make and later ones read.
class ExportedCalls {
 public:
  ExportedCalls(const Frames& inlined, std::vector<ModuleCall>& calls) : inlined_(inlined), calls_(calls) {}

  void find(ir::Block& block, const std::vector<const ir::Frame*>& outer) {
    const LastReads reads = last_reads(block);
    std::vector<std::pair<const ir::Frame*, size_t>> open;  // with their first nodes
    for (size_t index = 0; index <= block.nodes.size(); ++index) {
      std::vector<const ir::Frame*> frames;
      if (index < block.nodes.size()) frames = frames_of(*block.nodes[index]);
      for (; !open.empty() && std::ranges::count(frames, open.back().first) == 0; open.pop_back()) {
        const auto [frame, begin] = open.back();
        calls_.push_back(
            {frame->path, &block, index, without_inputs(results(block, begin, index, reads), *frame), true});
      }
      if (index == block.nodes.size()) break;
      for (const ir::Frame* frame : frames) {
        const bool is_open = std::ranges::any_of(open, [&](const auto& each) { return each.first == frame; });
        if (!is_open && std::ranges::count(outer, frame) == 0) open.emplace_back(frame, index);
      }
      frames.insert(frames.end(), outer.begin(), outer.end());
      for (ir::Block* inner : block.nodes[index]->blocks) find(*inner, frames);
    }
  }

 private:
  using LastReads = std::unordered_map<const ir::Var*, size_t>;

  // From the outermost to the innermost.
  std::vector<const ir::Frame*> frames_of(const ir::Node& node) const {
    std::vector<const ir::Frame*> frames;
    for (const ir::Frame* frame = node.origin.frame.get(); frame; frame = frame->caller.get()) {
      if (!inlined_.contains(frame) && enters_module(*frame)) frames.insert(frames.begin(), frame);
    }
    return frames;
  }

  static LastReads last_reads(const ir::Block& block) {
    LastReads reads;
    size_t index = 0;
    const auto note = [&](const ir::Node& node) {
      // What a graph without writes stores in its buffers at the end is no module's result.
      if (node.kind == kCopy && !node.origin.range.source) return;
      for (const ir::Var* input : node.inputs) reads[input] = index;
      for (const ir::Block* inner : node.blocks) {
        for (const ir::Var* output : inner->outputs) reads[output] = index;
      }
    };
    for (; index < block.nodes.size(); ++index) {
      note(*block.nodes[index]);
      for (const ir::Block* inner : block.nodes[index]->blocks) ir::for_each_node(*inner, note);
    }
    for (const ir::Var* output : block.outputs) reads[output] = index;
    return reads;
  }

  // If nothing is read later, the last tensor that was made.
  static ir::Vars results(const ir::Block& block, size_t begin, size_t end, const LastReads& reads) {
    ir::Vars read_later;
    ir::Vars last;
    for (const ir::Node* node : std::span(block.nodes).subspan(begin, end - begin)) {
      for (ir::Var* output : node->outputs) {
        if (node->kind == ir::prim::Constant || !is_activation(output)) continue;
        last = {output};
        const auto read = reads.find(output);
        if (read != reads.end() && read->second >= end) read_later.push_back(output);
      }
    }
    return read_later.empty() ? last : read_later;
  }

  const Frames& inlined_;
  std::vector<ModuleCall>& calls_;
};

}  // namespace

std::vector<ModuleCall> find_module_calls(ir::Graph& graph, const std::vector<ir::InlinedCall>& inlined) {
  std::vector<ModuleCall> calls;
  Frames frames;
  for (const ir::InlinedCall& call : inlined) frames.insert(call.frame.get());
  ExportedCalls(frames, calls).find(graph.body(), {});
  const Tracing tracing(graph, inlined);
  for (const auto& [frame, block, end, results] : inlined) {
    if (frame->caller && !enters_module(*frame)) continue;
    const bool is_traced = frame->caller && tracing.made(*frame);
    calls.push_back({frame->path, block, end,
                     is_traced ? without_inputs(traced_results(results.at(0)), *frame) : results, is_traced});
  }
  return calls;
}

}  // namespace rl::inspect
