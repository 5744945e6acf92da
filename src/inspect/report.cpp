// The page's scripts, in page/, are the only readers of the data that this makes.
#include "inspect/report.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/dict.h"
#include "base/error.h"
#include "inspect/data.h"
#include "inspect/graph_view.h"
#include "inspect/overview.h"
#include "inspect/profile.h"
#include "inspect/whole_layers.h"
#include "ir/inline.h"
#include "ir/prim.h"
#include "report_page.h"

namespace rl::inspect {
namespace {

constexpr double kSecondsOfTiming = 0.5;
// A long loop would make a page that no browser opens.
constexpr size_t kMostBars = 100'000;
constexpr size_t kMostEdges = 64;

bool holds_tensors(const ir::Type& type) {
  return type.is(ir::Type::Kind::Tensor) || type.is(ir::Type::Kind::Unknown) ||
         std::ranges::any_of(type.elements(), [](const ir::TypePtr& each) { return holds_tensors(*each); });
}

// Without the branch that a constant or `training` rules out.
std::vector<ir::Block*> blocks_in_eval(const ir::Node& node) {
  const ir::Node* test = node.kind == ir::prim::If ? node.inputs[0]->node : nullptr;
  if (test && test->kind == ir::prim::Constant)
    return {node.blocks[test->value(ir::attr::value).to_bool() ? 0 : 1]};
  const bool reads_mode =
      test && test->kind == ir::prim::GetAttr && test->value(ir::attr::name).string() == "training";
  return reads_mode ? std::vector{node.blocks[1]} : node.blocks;
}

// The operators that make tensors, joined through the lists, tuples and branches between them.
class Dataflow {
 public:
  explicit Dataflow(const ir::Graph& graph) : makers_(graph.var_count()) {
    for (const ir::Var* input : graph.body().inputs) {
      if (holds_tensors(*input->type)) makers_[input->id] = {kArgument};
    }
    visit(graph.body());
  }

  Values nodes;  // [kind, scope, numbers of the nodes that it reads]
  Values lines;  // [scope, file, line, text]

 private:
  using Makers = std::set<int64_t>;
  static constexpr int64_t kArgument = -1;

  void gather(const ir::Var* var, Makers& makers) const {
    for (const int64_t maker : makers_[var->id]) {
      if (makers.size() < kMostEdges) makers.insert(maker);
    }
  }

  void visit(const ir::Block& block) {
    for (const ir::Node* node : block.nodes) {
      Makers read;
      for (const ir::Var* input : node->inputs) gather(input, read);
      for (const ir::Block* inner : blocks_in_eval(*node)) {
        for (const ir::Var* input : inner->inputs) makers_[input->id] = read;
        visit(*inner);
        for (const ir::Var* output : inner->outputs) gather(output, read);
      }
      const auto is_data = [](const ir::Var* var) { return holds_tensors(*var->type); };
      const bool is_syntax =
          node->kind.str().starts_with("prim::") || node->kind.unqualified().starts_with("__");
      if (!is_syntax && std::ranges::any_of(node->outputs, is_data)) read = {add(*node, read)};
      for (const ir::Var* output : node->outputs) {
        if (is_data(output) || output->type->class_type()) makers_[output->id] = read;
      }
    }
  }

  int64_t add(const ir::Node& node, const Makers& read) {
    add_line(node.origin.scope(), node.origin.range);
    for (const ir::Frame* frame = node.origin.frame.get(); frame && frame->caller;
         frame = frame->caller.get()) {
      if (!frames_.insert(frame).second) break;
      add_line(frame->caller->path, frame->call_site);
    }
    nodes.push_back(Value::list({to_string(node.kind), node.origin.scope(), list_of(read)}));
    return std::ssize(nodes) - 1;
  }

  void add_line(const std::string& scope, const ir::SourceRange& range) {
    const ir::SourceRange original = range.authored();
    if (!original.source ||
        !known_lines_.emplace(scope, original.source->name, original.line_number()).second)
      return;
    lines.push_back(
        Value::list({scope, original.source->name, original.line_number(), original.line_text()}));
  }

  std::vector<Makers> makers_;  // by var
  std::unordered_set<const ir::Frame*> frames_;
  std::set<std::tuple<std::string, std::string, int64_t>> known_lines_;
};

int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

// [kind, name, detail, depth, start, duration, FLOPs, the step that it is fused in]
Value span_data(const Span& span) {
  return Value::list({static_cast<int>(span.kind), span.name, span.detail, span.depth,
                      nanoseconds(span.start), nanoseconds(span.cost.seconds),
                      static_cast<int64_t>(span.cost.flops), span.fused_in});
}

// [start, end, offset, bytes, scope, what it holds]. `times` has the start of each step, and the end of the
// last.
Value timed_buffer_data(const runtime::BoundPlan& plan, size_t index, const std::vector<double>& times) {
  const runtime::Allocation& buffer = plan.buffers[index];
  const runtime::Step& maker = plan.steps[buffer.first_step];
  std::string contents = "working memory";
  for (const runtime::Operand& output : maker.outputs) {
    if (output.place == runtime::Operand::Place::Arena && output.buffer == index)
      contents = operand_text(output);
  }
  return Value::list({nanoseconds(times[buffer.first_step]), nanoseconds(times[buffer.last_step + 1]),
                      buffer.offset, buffer.bytes, maker.node ? maker.node->origin.scope() : "", contents});
}

Value arena_data(const runtime::Trace& trace) {
  Values buffers;
  std::vector<double> times;
  double now = 0;
  for (const runtime::Event& event : trace.events) {
    const double start = std::exchange(now, now + event.seconds);
    if (event.kind != runtime::Event::Kind::Step || buffers.size() >= kMostBars) continue;
    const runtime::BoundPlan& plan = trace.plans[event.plan];
    times.resize(event.index, start);
    times.push_back(start);
    if (times.size() < plan.steps.size()) continue;
    times.push_back(now);
    for (size_t index = 0; index < plan.buffers.size(); ++index)
      buffers.push_back(timed_buffer_data(plan, index, times));
  }
  return Value::list(std::move(buffers));
}

Value timing_data(const runtime::Trace& trace, const Profile& profile) {
  const auto module = [](const ModuleCost& each) {
    return Value::list({each.path, nanoseconds(each.total.seconds)});
  };
  const std::span<const Span> spans = profile.timeline;
  return record({{"duration", nanoseconds(profile.total.seconds)},
                 {"calls", profile.timed_calls},
                 {"modules", list_of(profile.modules, module)},
                 {"spans", list_of(spans.first(std::min(spans.size(), kMostBars)), span_data)},
                 {"is_cut_short", spans.size() > kMostBars},
                 {"buffers", arena_data(trace)}});
}

std::string page_of(const std::string& title, const Overview& overview, const ir::Graph& graph,
                    const Value& timing) {
  Dataflow flow(graph);
  const Value data = record({{"title", title},
                             {"overview", overview_data(overview)},
                             {"nodes", Value::list(std::move(flow.nodes))},
                             {"lines", Value::list(std::move(flow.lines))},
                             {"timing", timing}});
  std::string page(kPageBeforeData);
  // Without "<", nothing in the data can end its element or start a comment.
  for (const char c : to_json(data)) page += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return page.append(kPageAfterData);
}

}  // namespace

std::string make_report(const Subject& subject, const std::string& title, const std::string& method) {
  Overview overview = make_overview(subject);
  auto graph = std::make_unique<ir::Graph>();
  try {
    graph = ir::inline_calls(find_method(subject.type(), method), subject.path);
  } catch (const Error& error) {
    overview.notes.push_back(text("There is no graph to show: {}", error.what()));
  }
  return page_of(title, overview, *graph, Value());
}

std::string make_report(const Subject& subject, const std::string& title, const Call& call) {
  const auto entry = entry_by_module(call.session, call.method, subject.path);
  const ir::Graph& graph = call.session.inlined_graph(*entry);
  const runtime::Trace trace = runtime::trace_call(call.session, *entry, call.arguments, kSecondsOfTiming);
  const Profile profile = make_profile(trace, graph, subject.path);
  Overview overview = make_overview(subject);
  overview.call = summarize_call(subject, call, trace, profile);
  return page_of(title, overview, graph, timing_data(trace, profile));
}

}  // namespace rl::inspect
