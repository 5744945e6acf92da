// One call of the model is the body of a loop, and its state is what that loop carries.
#include "export/build.h"

#include "base/dict.h"
#include "export/build/finish.h"
#include "export/build/signature.h"
#include "export/replay.h"
#include "ops/scalars.h"

namespace rl::layers {
namespace {

// Each further try assumes more, or unrolls a loop.
constexpr size_t kMaxTries = 100;

class Builder {
 public:
  Builder(const exporting::Request& request, const Target& target, Programs& programs,
          const Rehearsal& rehearsal, const Remedies& remedies)
      : request_(request),
        program_(programs.of(*request.method, "")),
        evaluator_(target, programs, rehearsal, remedies),
        emitter_(evaluator_.emitter),
        graph_(emitter_.graph()),
        module_(import_model()),
        between_calls_(evaluator_.prover, evaluator_.heap, emitter_),
        signature_(request, evaluator_) {}

  Graph build() {
    Junction& junction = between_calls_;
    junction.blame.cause = "in the model's state changes from one call to the next";
    Carried carried;
    for (int tries = 1;; ++tries) {
      Attempt call = evaluator_.attempt(junction, {}, [&] { return run(junction, carried); });
      if (call.raised) cannot_export("the model raises in every call: {}", call.raised->message);
      const bool has_changed = evaluator_.widen(junction, carried, call, {});
      // A second try shows what a write does to the state that the first one left.
      if (has_changed || (tries == 1 && !carried.cells.empty())) continue;
      close(junction, carried, call);
      return finish();
    }
  }

 private:
  Value import_model() {
    Value module = evaluator_.import(request_.module);
    for (const Value& constant : program_.constants) evaluator_.import(constant);
    return module;
  }

  std::string path_of(const Cell& cell) const {
    const auto found = evaluator_.paths().find(cell.owner.identity());
    const std::string path = found == evaluator_.paths().end() ? "" : found->second;
    if (!cell.owner.is_object()) return path.empty() ? "constant" : path;
    return (path.empty() ? "" : path + ".") + ir::class_of(cell.owner.object()).fields().at(cell.slot).name;
  }

  Values run(const Junction& junction, const Carried& carried) {
    graph_.states.clear();
    for (const auto& [cell, form] : carried.cells) {
      junction.rebuild(form, cell, [&, whole = path_of(cell)](const Sketch& sketch, const std::string& part) {
        std::string path = whole + part;
        if (sketch.is_list) cannot_export("the list {} changes its length from one call to the next", path);
        while (std::ranges::count(graph_.states, path, &State::path)) path += "_";
        const ValueId input = emitter_.add_value(sketch);
        graph_.values[input].name = "state." + path;
        graph_.states.push_back({path, input});
        return input;
      });
    }
    Values arguments = signature_.arguments();
    arguments.insert(arguments.begin(), module_);
    return {evaluator_.run_method(program_, arguments)};
  }

  Tensor initial_value(const Operand& operand, const Type& type) const {
    if (operand.is_constant()) return ops::scalar_tensor(operand.constant, type.dtype);
    const Tensor& data = graph_.values[operand.value].data;
    if (data) return data;
    // It starts as None, so nothing reads these elements.
    Sizes sizes;
    for (const Size& size : type.sizes) sizes.push_back(size.is_constant() ? size.value : 0);
    return ops::scalar_tensor(0, type.dtype).view(sizes, Sizes(sizes.size()), 0);
  }

  void close(const Junction& junction, const Carried& carried, Attempt& call) {
    Draft scratch = emitter_.new_draft();
    emitter_.enter(scratch);
    const Operands initial = evaluator_.flatten(junction, carried, {});
    emitter_.leave();
    evaluator_.revisit(junction, call, [&] {
      emitter_.origin = {};
      const Operands next = evaluator_.flatten(junction, carried, {});
      RL_ASSERT(next.size() == graph_.states.size() && initial.size() == next.size());
      for (size_t i = 0; i < next.size(); ++i) {
        graph_.states[i].initial = initial_value(initial[i], graph_.type(graph_.states[i].input));
        graph_.states[i].next = next[i];
      }
      graph_.result = result_of(call.results[0], request_.method->schema().results[0].type.get());
    });
    graph_.body.nodes = std::move(call.draft.block.nodes);
    for (const std::string& name : signature_.written_inputs())
      graph_.notes.push_back(text("the model may write to argument {}, and the export does not", name));
  }

  // `declared` may be null.
  Operand result_of(const Value& value, const ir::Type* declared) {
    require_expressible(value);
    if (value.capsule<MaybeNone>()) cannot_export("a result is None in some calls only");
    if (value.is_object())
      cannot_export("a result is a {}, which a graph cannot hold", value.object().type->name());
    if (runtime_items_of(value) || (!value.is_sequence() && !value.is_dict())) {
      if (tensor_in(value) && tensor_in(value)->may_be_blank)
        cannot_export("a result's number of dimensions varies");
      const Operand leaf = emitter_.operand(value);
      if (leaf.is_value() || number_dtype(leaf.constant)) graph_.body.outputs.push_back(leaf);
      return leaf;
    }
    Operand operand{.kind = value.is_dict()   ? Operand::Kind::Dict
                            : value.is_list() ? Operand::Kind::List
                                              : Operand::Kind::Tuple};
    const std::optional<ir::Types> fields = declared ? ir::tuple_elements(*declared) : std::nullopt;
    const ir::Type* item_type =
        declared && !fields && !declared->elements().empty() ? declared->elements().back().get() : nullptr;
    if (value.is_dict()) {
      for (const auto& [key, item] : value.dict().entries()) {
        operand.keys.push_back(ir::pinned(key));
        operand.items.push_back(result_of(item, item_type));
      }
      return operand;
    }
    const bool has_fields = fields && fields->size() == value.items().size();
    for (const Value& item : value.items())
      operand.items.push_back(
          result_of(item, has_fields ? (*fields)[operand.items.size()].get() : item_type));
    if (has_fields && declared->class_type()) {
      operand.tuple_name = declared->class_type()->short_name();
      for (const auto& field : declared->class_type()->fields()) operand.keys.emplace_back(field.name);
    }
    return operand;
  }

  void note_assumptions() {
    std::set<std::string> notes = evaluator_.remarks;
    for_each_node(graph_.body, [&](const Node& node) {
      if (node.kind != Node::Kind::Check) return;
      const std::string& message = node.arguments[1].constant.string();
      if (evaluator_.assumptions.contains(message)) notes.insert(message + "\n" + node.origin.place());
    });
    graph_.notes.insert(graph_.notes.end(), notes.begin(), notes.end());
  }

  Graph finish() {
    graph_.name = ir::class_of(request_.module.object()).short_name();
    emitter_.list_symbols();
    prune(graph_);
    compact(graph_);
    std::map<std::string, SizeSymbol> symbols;
    for (SizeSymbol symbol : graph_.symbols) {
      const std::string provisional = std::exchange(symbol.name, {});
      symbols[provisional] = symbol;
    }
    signature_.name_symbols(symbols);
    assign_names(graph_, std::move(symbols));
    infer_layouts(graph_, request_.layouts);
    note_assumptions();
    return std::move(graph_);
  }

  const exporting::Request& request_;
  const interp::Program& program_;
  Evaluator evaluator_;
  Emitter& emitter_;
  Graph& graph_;
  Value module_;
  // Made before the inputs, whose sizes and numbers do not last from one call to the next.
  Junction between_calls_;
  Signature signature_;
};

}  // namespace

Graph build_graph(const exporting::Request& request, const Target& target) {
  if (request.examples.empty()) fail("this format needs an example of forward()'s arguments");
  Programs programs(*request.unit);
  const Rehearsal rehearsal = rehearse(request, programs);
  Remedies remedies;
  for (size_t tries = 1;; ++tries) {
    try {
      Graph graph = Builder(request, target, programs, rehearsal, remedies).build();
      replay(graph, request, rehearsal.results);
      return graph;
    } catch (const Refusal& refusal) {
      if (!refusal.remedy || tries == kMaxTries) {
        Error error("cannot export: " + refusal.cause);
        error.locate("", refusal.place);
        throw error;
      }
      remedies[refusal.remedy->instruction] = refusal.remedy->reach;
    }
  }
}

}  // namespace rl::layers
