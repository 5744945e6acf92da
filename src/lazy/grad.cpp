#include "lazy/grad.h"

#include <ranges>
#include <unordered_map>

#include "ops/table.h"

namespace rl::lazy {
namespace {

using autodiff::Mask;

Value shape_only(const ir::TensorSpec& spec) {
  return Value(Ref<Capsule>(make_ref<ir::SymbolicTensor>(spec)));
}

Value for_rule(Variable& variable, bool is_read) {
  return is_read ? make_array(Holder::borrowing(variable))
                 : shape_only({variable.dtype, ir::to_shape(variable.sizes)});
}

Value filled_like(Recorder& recorder, const Variable& variable, int number) {
  static const ops::Operator& full = ops::table().get("aten::full");
  return recorder.apply(full, {variable.sizes, number, variable.dtype, {}, {}, {}});
}

// The operations between the inputs and the outputs stay alive throughout: each passes a gradient from a held
// variable to another.
class Sweep {
 public:
  explicit Sweep(Recorder& recorder) : recorder_(recorder), dataflow_(recorder.dataflow) {}

  Values run(const Values& outputs, const Values& seeds, const Values& inputs) {
    std::vector<Holder> sources;
    std::vector<Holder> sinks;
    for (const Value& input : inputs) sources.push_back(dataflow_.read(input));
    for (const Value& output : outputs) sinks.push_back(dataflow_.read(output));
    for (const Holder& source : sources) totals_[&*source].is_asked_for = true;
    const std::vector<Operation*> operations = operations_between(sources, sinks);
    for (size_t i = 0; i < sinks.size(); ++i) {
      if (totals_.contains(&*sinks[i]))
        accumulate(*sinks[i], seeds[i].is_none() ? filled_like(recorder_, *sinks[i], 1) : seeds[i]);
    }
    for (Operation* operation : operations | std::views::reverse) pass_through(*operation);
    Values gradients;
    for (const Holder& source : sources) gradients.push_back(totals_[&*source].gradient);
    return gradients;
  }

 private:
  struct Total {
    Value gradient;
    bool is_asked_for = false;
  };

  // In the order of recording. Each variable that depends on a source gets an entry in totals_.
  std::vector<Operation*> operations_between(std::span<const Holder> sources, std::span<const Holder> sinks) {
    int64_t oldest = INT64_MAX;
    for (const Holder& source : sources) oldest = std::min(oldest, source->id);
    const uint64_t mark = dataflow_.graph.new_mark();
    std::vector<Operation*> operations;
    const auto add_producer = [&](const Variable& variable) {
      Operation* producer =
          variable.id > oldest && variable.passes_gradient() ? variable.producer() : nullptr;
      if (producer && std::exchange(producer->mark, mark) != mark) operations.push_back(producer);
    };
    for (const Holder& sink : sinks) add_producer(*sink);
    for (size_t next = 0; next < operations.size(); ++next) {
      for (const Edge& edge : operations[next]->inputs) add_producer(input_of(edge));
    }
    std::ranges::sort(operations, {}, &Node::id);
    totals_.reserve(operations.size() + sources.size());
    std::vector<Operation*> between;
    for (Operation* operation : operations) {
      if (!wanted_of(*operation)) continue;
      between.push_back(operation);
      for (const Edge* edge = operation->first_output; edge; edge = edge->next) {
        if (!edge->to->is_stop_grad) totals_.try_emplace(edge->to);
      }
    }
    return between;
  }

  Mask wanted_of(const Operation& operation) const {
    const Mask live = live_arguments(operation, [&](const Node& input) { return totals_.contains(&input); });
    return operation.op ? live & autodiff::differentiable_arguments(*operation.op) : live;
  }

  void pass_through(Operation& operation) {
    Values incoming(operation.result_count);
    for (const Edge* edge = operation.first_output; edge; edge = edge->next) {
      const auto total = totals_.find(edge->to);
      if (total == totals_.end()) continue;
      incoming[edge->position] = total->second.gradient;
      if (!total->second.is_asked_for) totals_.erase(total);
    }
    if (std::ranges::all_of(incoming, &Value::is_none)) return;
    const ir::Origin* caller = std::exchange(dataflow_.origin, &operation.origin);
    try {
      distribute(operation, apply_rule(operation, incoming));
    } catch (Error& error) {
      dataflow_.origin = caller;
      locate(error, operation.kind, operation.origin);
      throw;
    }
    dataflow_.origin = caller;
  }

  Values apply_rule(const Operation& operation, const Values& incoming) {
    if (!operation.op) fail("it has no gradient; stop_grad() keeps gradients from reaching it");
    const ops::Operator& op = *operation.op;
    const Mask wanted = wanted_of(operation);
    const Mask saved = values_to_save(operation, wanted).arguments;
    const Values arguments = arguments_with(
        operation, [&](const Edge& edge) { return for_rule(input_of(edge), saved >> edge.position & 1); });
    const bool reads_results = autodiff::reads(op, wanted).results != 0;
    Values results;
    if (operation.result_count == 1) {
      results.push_back(for_rule(result_of(*operation.first_output), reads_results));
    } else if (reads_results) {
      results = recorder_.apply(op, arguments).items();
    } else {
      for (const ir::TensorSpec& spec : op.rule(arguments)) results.push_back(shape_only(spec));
    }
    return autodiff::gradients({op, arguments, results}, incoming, wanted, apply_);
  }

  void distribute(const Operation& operation, const Values& gradients) {
    const Edge* next = operation.inputs.data();
    const auto give = [&](const Value& argument, const Value& gradient) {
      if (argument.is_tensor()) accumulate(input_of(*next++), gradient);
    };
    for (size_t i = 0; i < operation.arguments.size(); ++i) {
      const Value& argument = operation.arguments[i];
      give(argument, gradients[i]);
      for (size_t k = 0; argument.is_sequence() && k < argument.items().size(); ++k)
        give(argument.items()[k], gradients[i].is_none() ? Value() : gradients[i].items()[k]);
    }
  }

  void accumulate(const Variable& variable, const Value& gradient) {
    const auto total = totals_.find(&variable);
    if (total == totals_.end() || gradient.is_none()) return;
    total->second.gradient = autodiff::accumulated(total->second.gradient, gradient, apply_);
  }

  struct Apply {
    Value operator()(const ops::Operator& op, const Values& arguments) const {
      return recorder.apply(op, arguments);
    }
    Recorder& recorder;
  };

  Recorder& recorder_;
  Dataflow& dataflow_;
  const Apply apply_{recorder_};
  std::unordered_map<const Node*, Total> totals_;
};

}  // namespace

Values record_gradients(Recorder& recorder, const Values& outputs, const Values& seeds,
                        const Values& inputs) {
  for (const Values* values : {&outputs, &inputs}) {
    for (const Value& value : *values) {
      const ir::TensorSpec spec = ir::spec_of(value);
      if (!autodiff::can_have_gradient(spec.dtype))
        fail("only floating-point arrays have gradients, got {}{}", spec.dtype, spec.sizes);
    }
  }
  return Sweep(recorder).run(outputs, seeds, inputs);
}

Values grad(Recorder& recorder, const Value& y, const Values& xs) {
  try {
    const Variable& result = *array_of(y).holder;
    if (is_complex(result.dtype)) fail("the array to differentiate must be real, got {}", result.dtype);
    Values gradients = record_gradients(recorder, {y}, {Value()}, xs);
    for (size_t i = 0; i < xs.size(); ++i) {
      if (!gradients[i].is_none()) continue;
      const Variable& x = *array_of(xs[i]).holder;
      if (x.is_parameter && x.id > result.id)
        fail(
            "a parameter is newer than the array to differentiate: hold parameters() while the module is called");
      gradients[i] = filled_like(recorder, x, 0);
    }
    return recorder.dataflow.publish(Value::list(std::move(gradients))).items();
  } catch (Error& error) {
    error.locate("grad", recorder.dataflow.origin->place());
    throw;
  }
}

}  // namespace rl::lazy
