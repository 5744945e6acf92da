#include "inspect/listing.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/escape.h"
#include "inspect/data.h"
#include "inspect/graph_view.h"
#include "inspect/text.h"
#include "inspect/whole_layers.h"
#include "ir/inline.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"

namespace rl::inspect {
namespace {

constexpr size_t kFirstPass = 3;

std::vector<std::string> stage_names() {
  std::vector<std::string> names = {"written", "inlined", "specialized"};
  for (const passes::Pass& pass : passes::pipeline()) names.emplace_back(pass.name);
  names.emplace_back("plan");
  return names;
}

size_t stage_number(const std::string& stage) {
  const std::vector<std::string> names = stage_names();
  const auto found = std::ranges::find(names, stage);
  if (found == names.end())
    fail("there is no stage '{}'; the stages are {}", escape(stage), join(names, ", ", std::identity()));
  return found - names.begin();
}

void verify(const ir::Graph& graph, std::string_view maker) {
  try {
    ir::verify(graph);
  } catch (const Error& error) {
    fail("{} broke the graph: {}", maker, error.what());
  }
}

[[noreturn]] void no_module(const Subject& subject, const std::string& scope) {
  fail("there is no module '{}'{}", escape(scope),
       is_frozen(subject) ? ": the model is frozen, and kept no call stack that names it"
                          : "; `inspect` lists them");
}

// `checked` counts the stages that were verified.
Listing render(const Subject& subject, const ir::Function& method, const ListingRequest& request,
               std::span<const GraphView> views, size_t checked) {
  const bool is_empty = std::ranges::all_of(views, [](const GraphView& view) { return view.nodes.empty(); });
  if (is_empty && !request.scope.empty() && !find_module(subject, request.scope))
    no_module(subject, request.scope);
  std::vector<std::string> stages = stage_names();
  stages.resize(request.check ? checked : 0);
  const Value data = record({{"version", kFormatVersion},
                             {"method", method.name()},
                             {"stage", request.stage},
                             {"checked", list_of(stages)},
                             {"graphs", list_of(views, view_data)}});
  std::string lines = views.empty() ? "# no plan runs here\n" : join(views, "\n", view_text);
  if (request.check) lines += text("# verified: {}\n", join(stages, ", ", std::identity()));
  return {std::move(lines), to_json(data), views_dot(views)};
}

std::string title_of(const runtime::BoundPlan& plan, size_t number, bool is_bound) {
  std::string title = text("{} {}", is_bound ? "plan" : "region", number);
  if (is_bound)
    title += text(": {}, arena {}", counted(plan.steps.size(), "step"),
                  human_bytes(static_cast<double>(plan.arena_bytes)));
  if (!plan.ended_by) return title;
  return text("{}; ends before {} in {}", title, plan.ended_by->kind,
              shown_path(plan.ended_by->origin.scope()));
}

runtime::Trace trace_checked(runtime::Session& session, runtime::Entry& entry, const Call& call) {
  const passes::Checking checking;
  try {
    runtime::Trace trace = runtime::trace_call(session, entry, call.arguments);
    if (checking.fault().empty()) return trace;
  } catch (const Error&) {
    if (checking.fault().empty()) throw;
  }
  fail("{}", checking.fault());
}

}  // namespace

bool needs_call(const std::string& stage) { return stage_number(stage) > 1; }

Listing list_code(const Subject& subject, const ir::Function& method, const ListingRequest& request) {
  if (request.stage == "written") {
    const Object* module = request.scope.empty() ? nullptr : find_module(subject, request.scope);
    if (!request.scope.empty() && !module) no_module(subject, request.scope);
    const std::string name = method.name() == "__call__" ? "" : method.name();
    const ir::Function& written = module ? find_method(ir::class_of(*module), name) : method;
    if (request.check) verify(written.graph(), "the compiler");
    const GraphView view(written.graph(), "", nullptr);
    return render(subject, written, request, {&view, 1}, 1);
  }
  if (request.check) verify(method.graph(), "the compiler");
  const std::unique_ptr<ir::Graph> graph = ir::inline_calls(method, subject.path);
  if (request.check) verify(*graph, "the inliner");
  const GraphView view(*graph, request.scope, nullptr);
  return render(subject, method, request, {&view, 1}, 2);
}

Listing list_plans(const Subject& subject, const Call& call, const ListingRequest& request) {
  // The model's own session may have its plans already, or make none.
  runtime::Session session(subject.archive.unit, subject.archive.root,
                           {.threads = call.session.options().threads});
  const auto entry = entry_by_module(session, call.method, subject.path);
  if (request.check) verify(call.method.graph(), "the compiler");
  if (request.check) verify(session.inlined_graph(*entry), "the inliner");
  const runtime::Trace trace = request.check ? trace_checked(session, *entry, call)
                                             : runtime::trace_call(session, *entry, call.arguments);

  const bool is_bound = request.stage == "plan";
  const size_t pass_count = stage_number(request.stage) + 1 - kFirstPass;
  std::vector<GraphView> views;
  std::unordered_set<const passes::Region*> regions;
  for (const runtime::BoundPlan& plan : trace.plans) {
    if (!is_bound && !regions.insert(plan.unoptimised.get()).second) continue;
    ir::Graph& graph = *(is_bound ? plan.region.get() : plan.unoptimised.get())->graph;
    if (!is_bound && pass_count > 0) passes::run_passes(graph, passes::pipeline().first(pass_count));
    GraphView view(graph, request.scope, is_bound ? &plan : nullptr);
    view.title = title_of(plan, is_bound ? &plan - trace.plans.data() : regions.size() - 1, is_bound);
    if (view.is_whole || !view.nodes.empty()) views.push_back(std::move(view));
  }
  return render(subject, call.method, request, views, stage_names().size() - 1);
}

}  // namespace rl::inspect
