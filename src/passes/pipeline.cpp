#include "passes/pipeline.h"

#include "base/budget.h"
#include "base/error.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/passes.h"

namespace rl::passes {
namespace {

constexpr Pass kPipeline[] = {
    {"recognize_activations", recognize_activations},
    {"recognize_norms", recognize_norms},
    {"recognize_attention", recognize_attention},
    {"hoist_reshapes", hoist_reshapes},
    {"sink_permutes", sink_permutes},
    {"fuse_epilogues", fuse_epilogues},
    {"fuse_separable_blocks", fuse_separable_blocks},
    {"fuse_pointwise", fuse_pointwise},
};

// Of the thread's innermost Checking.
thread_local std::string* first_fault = nullptr;

// Without strides, which a pass may change.
std::string result_types(const ir::Graph& graph) {
  return join(graph.body().outputs, ", ", [](const ir::Var* result) {
    const ir::TensorSpec* spec = result->type->spec();
    if (!spec) return ir::print_type(*result->type);
    return text("{}[{}]", spec->dtype,
                join(spec->sizes, ", ", [](ir::Dim size) { return std::to_string(size.hint()); }));
  });
}

void run(const Pass& pass, ir::Graph& graph) {
  Budget::step();
  if (!first_fault) return pass.run(graph);
  try {
    const std::string before = result_types(graph);
    pass.run(graph);
    ir::verify(graph);
    const std::string after = result_types(graph);
    if (after != before) fail("its results were ({}) and are now ({})", before, after);
  } catch (const Error& error) {
    const std::string fault = text("{} broke the graph: {}", pass.name, error.what());
    if (first_fault->empty()) *first_fault = fault;
    fail("{}", fault);
  }
}

}  // namespace

std::span<const Pass> pipeline() { return kPipeline; }

void run_passes(ir::Graph& graph, std::span<const Pass> passes) {
  // A dead reader would count as a use, and block a fusion.
  constexpr Pass kSweep = {"eliminate_dead_code", eliminate_dead_code};
  run({"the specialiser", [](ir::Graph&) {}}, graph);
  run(kSweep, graph);
  for (const Pass& pass : passes) {
    run(pass, graph);
    run(kSweep, graph);
  }
}

void optimize(ir::Graph& graph) { run_passes(graph, kPipeline); }

Checking::Checking() : outer_(std::exchange(first_fault, &fault_)) {}

Checking::~Checking() { first_fault = outer_; }

}  // namespace rl::passes
