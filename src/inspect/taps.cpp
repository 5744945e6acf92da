#include "inspect/taps.h"

#include <algorithm>
#include <unordered_map>

#include "base/escape.h"
#include "inspect/module_calls.h"
#include "inspect/patterns.h"
#include "inspect/whole_layers.h"
#include "ir/prim.h"
#include "ops/table.h"
#include "ops/taps.h"
#include "runtime/rehearsal.h"

namespace rl::inspect {
namespace {

using Paths = std::set<std::string>;

// An inlined graph, with the places where it can be tapped.
struct Inlined {
  explicit Inlined(const BoundMethod& bound) : modules(module_classes(bound.receiver, bound.path)) {
    std::vector<ir::InlinedCall> inlined;
    graph = ir::inline_calls(bound.method, bound.path, modules, inlined, whole_layer_bodies());
    calls = find_module_calls(*graph, inlined);
    // A frozen file's call stacks name modules that are gone, and whose work has been merged.
    std::erase_if(calls, [&](const ModuleCall& call) { return !modules.contains(call.path); });
    for (const ModuleCall& call : calls) (call.results.empty() ? unrecorded : tappable).insert(call.path);
  }

  bool is_layer_graph() const {
    bool found = false;
    ir::for_each_node(graph->body(), [&](const ir::Node& node) {
      found |= node.origin.frame && node.origin.frame->has_lost_bounds;
    });
    return found;
  }

  Paths select(const std::string& pattern) const {
    Paths paths = select_modules(pattern, modules);
    const std::string first = *paths.begin();
    std::erase_if(paths, [&](const std::string& path) { return !tappable.contains(path); });
    if (!paths.empty()) return paths;
    if (is_layer_graph())
      fail("a layer graph does not keep the output of '{}': tap the model that it was exported from",
           escape(first));
    if (unrecorded.contains(first))
      fail("the file does not keep the output of '{}': the trace found it unused, or the same as the input",
           escape(first));
    fail(
        "'{}' is never called: it is unused, a container such as a ModuleList, chosen only at run time, or left no operator in an exported graph",
        escape(first));
  }

  ir::TypePtr result_type(const std::string& path) const {
    ir::TypePtr type;
    for (const ModuleCall& call : calls) {
      if (call.path != path) continue;
      if (call.results.size() != 1 || (type && !ir::same_type(*type, *call.results[0]->type))) return nullptr;
      type = call.results[0]->type;
    }
    return type;
  }

  ModuleClasses modules;
  std::unique_ptr<ir::Graph> graph;
  std::vector<ModuleCall> calls;
  Paths tappable;
  Paths unrecorded;
};

// Makes the graph return (whether it was cut, result, logs). A log is a list of (tap number, value). Each
// statement of the body has its own, because a plan ends at a write to a list that it did not make.
class Rewriter {
 public:
  Rewriter(Inlined& inlined, const Paths& tapped, const std::optional<std::string>& until)
      : builder_(*inlined.graph), body_(inlined.graph->body()), tapped_(tapped), until_(until) {
    for (const ModuleCall& call : inlined.calls) {
      if (!call.results.empty() && (tapped.contains(call.path) || call.path == until))
        ending_[{call.block, call.end}].push_back(&call);
    }
  }

  std::vector<ModuleOutput> run() && {
    if (!body_.nodes.empty()) builder_.origin = body_.nodes.front()->origin;
    ir::Var* cut = rewrite(body_);
    body_.outputs = {outcome(cut != nullptr, cut ? cut : body_.outputs.at(0))};
    return std::move(taps_);
  }

 private:
  // Returns the result of a cut in the body, after which it drops every node.
  ir::Var* rewrite(ir::Block& block) {
    const std::vector<ir::Node*> nodes = std::exchange(block.nodes, {});
    for (size_t index = 0; index <= nodes.size(); ++index) {
      builder_.block = &block;
      if (&block == &body_) log_ = nullptr;
      if (ir::Var* cut = add_taps(block, index)) return cut;
      if (index == nodes.size()) break;
      builder_.origin = nodes[index]->origin;
      for (ir::Block* inner : nodes[index]->blocks) rewrite(*inner);
      block.nodes.push_back(nodes[index]);
    }
    return nullptr;
  }

  ir::Var* add_taps(ir::Block& block, size_t end) {
    const auto found = ending_.find({&block, end});
    if (found == ending_.end()) return nullptr;
    for (const ModuleCall* call : found->second) {
      ir::Var* value = call->results.size() == 1 ? call->results[0] : tuple(call->results);
      if (tapped_.contains(call->path)) {
        ir::Var* number = builder_.constant(taps_.size());
        apply("aten::append.t", {log(), tuple({number, apply("relight::snapshot", {value})})});
        taps_.push_back(
            {call->path, {}, call->is_inferred, call->results.size() == 1 ? value->type : nullptr});
      }
      if (call->path != until_) continue;
      if (&block == &body_) return value;
      apply("relight::stop", {outcome(true, value)});
    }
    return nullptr;
  }

  // The body's present statement has not been put back yet, so a new log comes before it.
  ir::Var* log() {
    if (log_) return log_;
    ir::Block* block = std::exchange(builder_.block, &body_);
    log_ = logs_.emplace_back(list({}));
    builder_.block = block;
    return log_;
  }

  ir::Var* outcome(bool is_cut, ir::Var* result) {
    // In a loop, a tap that comes after the cut may have run on an earlier trip.
    if (builder_.block != &body_) log();
    return tuple({builder_.constant(is_cut), result, list(logs_)});
  }

  static const ir::TypePtr& any() { return ir::Type::of(ir::Type::Kind::Any); }

  ir::Var* list(const ir::Vars& items) {
    return builder_.add(ir::prim::ListConstruct, items, {ir::Type::list(any())})->output();
  }

  ir::Var* tuple(const ir::Vars& items) {
    ir::Types types;
    for (const ir::Var* item : items) types.push_back(item->type);
    return builder_.add(ir::prim::TupleConstruct, items, {ir::Type::tuple(std::move(types))})->output();
  }

  ir::Var* apply(std::string_view name, ir::Vars inputs) {
    const ops::Operator& op = ops::table().get(name);
    ir::Node* node = builder_.add(op.kind, std::move(inputs), ir::Types(op.results.size(), any()));
    node->schema = &op;
    return node->outputs.empty() ? nullptr : node->output();
  }

  ir::Builder builder_;
  ir::Block& body_;
  const Paths& tapped_;
  const std::optional<std::string>& until_;
  std::map<std::pair<const ir::Block*, size_t>, std::vector<const ModuleCall*>> ending_;
  std::vector<ModuleOutput> taps_;
  ir::Vars logs_;
  ir::Var* log_ = nullptr;
};

}  // namespace

TappedMethod::TappedMethod(const BoundMethod& bound, const std::vector<std::string>& patterns,
                           const std::optional<std::string>& until)
    : session_(bound.session) {
  Inlined inlined(bound);
  Paths tapped;
  for (const std::string& pattern : patterns) tapped.merge(inlined.select(pattern));
  if (until) {
    const Paths ends = inlined.select(*until);
    if (ends.size() > 1)
      fail("a call can stop after only one module, but '{}' matches {}", escape(*until), ends.size());
    until_ = *ends.begin();
  }
  result_type_ = inlined.result_type(until_.value_or(bound.path));
  taps_ = Rewriter(inlined, tapped, until_).run();
  entry_ = session_.entry(std::move(inlined.graph));
}

TappedMethod::TappedMethod(const BoundMethod& bound) : session_(bound.session) {
  Inlined inlined(bound);
  taps_ = Rewriter(inlined, inlined.tappable, until_).run();
  entry_ = session_.entry(std::move(inlined.graph));
}

Tapped TappedMethod::call(std::span<const Value> arguments) const {
  return read([&] { return session_.call(*entry_, arguments); });
}

Tapped TappedMethod::rehearse(std::span<const Value> arguments) const {
  return read([&] { return runtime::Rehearsal(session_, *entry_, arguments).run(); });
}

Tapped TappedMethod::read(FunctionRef<Value()> run) const {
  Value outcome;
  try {
    outcome = run();
  } catch (const ops::Stop& stop) {
    outcome = stop.result;
  }
  const Values& parts = outcome.items();
  if (until_ && !parts[0].to_bool()) fail("the call ran to its end without calling '{}'", escape(*until_));
  Tapped tapped{parts[1], result_type_};
  for (const Value& log : parts[2].items()) {
    for (const Value& entry : log.items())
      tapped.outputs.emplace_back(taps_.at(entry.items()[0].to_int())).value = entry.items()[1];
  }
  return tapped;
}

std::vector<ModuleOutput> module_outputs(runtime::Session& session, const ir::Function& method,
                                         const std::string& path, std::span<const Value> arguments) {
  return TappedMethod({session, method, arguments[0], path}).rehearse(arguments).outputs;
}

}  // namespace rl::inspect
