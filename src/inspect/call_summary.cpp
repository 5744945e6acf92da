#include "base/descent.h"
#include "base/dict.h"
#include "inspect/data.h"
#include "inspect/module_outputs.h"
#include "inspect/overview.h"
#include "inspect/profile.h"
#include "inspect/whole_layers.h"
#include "ir/quantized.h"

namespace rl::inspect {
namespace {

// A list can hold itself.
constexpr int kDeepestValue = 32;

void describe_tensors(const Value& value, Values& tensors, int depth = 0) {
  if (depth > kDeepestValue) return;
  const Descent descent(value);
  if (value.is_tensor()) {
    tensors.push_back(
        record({{"dtype", to_string(value.tensor().dtype())}, {"shape", value.tensor().sizes()}}));
  } else if (ir::is_quantized(value)) {
    const ir::Quantized parts = ir::quantized_of(value);
    tensors.push_back(record({{"dtype", parts.dtype.to_int() == ir::kQInt8 ? "qint8" : "quint8"},
                              {"shape", parts.levels.tensor().sizes()}}));
  } else if (value.is_sequence() || value.is_object()) {
    for (const Value& item : value.is_object() ? value.object().slots : value.items())
      describe_tensors(item, tensors, depth + 1);
  } else if (value.is_dict()) {
    for (const Dict::Entry& entry : value.dict().entries())
      describe_tensors(entry.second, tensors, depth + 1);
  }
}

// A share of a tensor would mean nothing, so a fused step's go whole to its first part.
void add_activations(CallSummary& summary, const runtime::Trace& trace, const std::string& top) {
  for (const runtime::Event& event : trace.events) {
    const runtime::Step* step = trace.step_of(event);
    if (!step || step->bytes_written == 0) continue;
    for (std::string path = step->node ? step->node->origin.scope() : top;; path = parent_path(path)) {
      summary.modules[path].bytes += static_cast<double>(step->bytes_written);
      if (path.size() <= top.size()) break;
    }
  }
}

}  // namespace

CallSummary summarize_call(const Subject& subject, const Call& call) {
  const auto entry = entry_by_module(call.session, call.method, subject.path);
  const runtime::Trace trace = runtime::trace_call(call.session, *entry, call.arguments);
  return summarize_call(subject, call, trace,
                        make_profile(trace, call.session.inlined_graph(*entry), subject.path));
}

CallSummary summarize_call(const Subject& subject, const Call& call, const runtime::Trace& trace,
                           const Profile& profile) {
  CallSummary summary{.method = call.method.name(), .arena_bytes = profile.arena_bytes};
  for (const ModuleCost& module : profile.modules) summary.modules[module.path].flops = module.total.flops;
  add_activations(summary, trace, subject.path);
  for (const ModuleOutput& output : module_outputs(call.session, call.method, subject.path, call.arguments)) {
    Values tensors;
    describe_tensors(output.value, tensors);
    summary.modules[output.path].outputs.push_back(Value::list(std::move(tensors)));
  }
  return summary;
}

}  // namespace rl::inspect
