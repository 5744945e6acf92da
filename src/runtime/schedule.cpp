#include "runtime/schedule.h"

#include <unordered_map>

#include "base/budget.h"
#include "ir/prim.h"
#include "ops/rules.h"
#include "ops/table.h"
#include "runtime/diagnostics.h"

namespace rl::runtime {
namespace {

using Evaluation = ir::ShapeContext::Evaluation;

const Symbol kReshape{"aten::reshape"};

Tensor unplaced(DType dtype, const Sizes& sizes, const Sizes& strides) {
  return {Storage::unplaced(span_in_bytes(dtype, sizes, strides)), dtype, sizes, strides};
}

Tensor unplaced(const ir::TensorSpec& spec) {
  return unplaced(spec.dtype, ir::hints(spec.sizes), ir::hints(spec.strides));
}

class Scheduler final : public ops::Steps {
 public:
  Scheduler(const passes::Region& region, Evaluation& evaluation, ScheduleNotes* notes)
      : region_(region),
        body_(region.graph->body()),
        evaluation_(evaluation),
        notes_(notes),
        values_(region.graph->var_count()) {}

  Schedule build(std::span<const Tensor> inputs) && {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor input = unplaced(inputs[i].dtype(), inputs[i].sizes(), inputs[i].strides());
      schedule_.inputs.emplace_back(&input.storage());
      values_[body_.inputs[i]->id] = input;
    }
    for (const ir::Node* node : body_.nodes) bind(*node);
    for (const passes::Result& result : region_.results) {
      if (result.kind == passes::Result::Kind::Output)
        bind_output(output(result.index), evaluated(*result.spec, evaluation_));
    }
    bind_tensor_writes();
    place_temporaries();
    return std::move(schedule_);
  }

  void add(std::function<void()> step) override { schedule_.steps.push_back(std::move(step)); }

  Tensor temporary(const ir::TensorSpec& spec) override {
    Tensor tensor = unplaced(spec);
    numbers_.emplace(&tensor.storage(), storages_.size());
    storages_.emplace_back(&tensor.storage());
    allocations_.push_back({tensor.storage().size(), now_, now_});
    return tensor;
  }

 private:
  void bind(const ir::Node& node) {
    if (node.kind == ir::prim::Constant) {
      values_[node.output()->id] = evaluation_.resolve(node.value(ir::attr::value));
      return;
    }
    Budget::check();
    ++now_;
    Values arguments;
    arguments.reserve(node.inputs.size());
    for (const ir::Var* input : node.inputs) arguments.push_back(keep_alive(values_[input->id]));
    const ops::Operator* op = ops::operator_of(node);
    if (node.kind == ir::prim::ListConstruct) {
      values_[node.output()->id] = Value::list(std::move(arguments));
    } else if (node.kind == kReshape) {
      values_[node.output()->id] = reshape(arguments[0].tensor(), ops::Args(arguments).shape(1));
    } else if (op->form == ops::Operator::Form::View) {
      values_[node.output()->id] = ops::invoke(*op, arguments);
    } else {
      bind_kernel(*op, arguments, node.outputs);
    }
    if (notes_) note(&node, values_of(node.inputs), values_of(node.outputs));
  }

  Values values_of(const ir::Vars& vars) const {
    Values values;
    for (const ir::Var* var : vars) values.push_back(values_[var->id]);
    return values;
  }

  // Ends the present moment.
  void note(const ir::Node* node, Values arguments, Values results) {
    notes_->moments.push_back({node, std::move(arguments), std::move(results), schedule_.steps.size()});
  }

  void bind_kernel(const ops::Operator& op, const Values& arguments, const ir::Vars& vars) {
    std::vector<Tensor> outputs;
    for (const ir::TensorSpec& spec : op.rule(arguments)) outputs.push_back(temporary(spec));
    if (std::ranges::any_of(outputs, &Tensor::numel)) op.binder(arguments, outputs, *this);
    for (size_t i = 0; i < vars.size(); ++i) values_[vars[i]->id] = outputs[i];
  }

  Tensor reshape(const Tensor& tensor, const ir::Shape& sizes) {
    const std::optional<ir::Shape> strides = ops::view_strides(ir::TensorSpec(tensor), sizes);
    if (!strides) return reshape(contiguous(tensor), sizes);
    return tensor.view(ir::hints(sizes), ir::hints(*strides), tensor.offset());
  }

  const Value& keep_alive(const Value& value) {
    if (value.is_list()) std::ranges::for_each(value.items(), [&](const Value& item) { keep_alive(item); });
    if (!value.is_tensor()) return value;
    const auto found = numbers_.find(&value.tensor().storage());
    if (found != numbers_.end()) allocations_[found->second].last_step = now_;
    return value;
  }

  const Tensor& output(size_t index) const { return values_[body_.outputs[index]->id].tensor(); }

  // Where the layouts agree, the kernel that makes a result writes it straight into the caller's memory.
  void bind_output(const Tensor& tensor, const ir::TensorSpec& wanted) {
    ++now_;
    const Tensor target = unplaced(wanted);
    const auto found = numbers_.find(&tensor.storage());
    if (found != numbers_.end() && tensor.storage().size() == target.storage().size() &&
        ir::same_geometry(ir::TensorSpec(tensor), wanted)) {
      schedule_.outputs.push_back(std::exchange(storages_[found->second], {}));
      allocations_[found->second].bytes = 0;
      numbers_.erase(found);
      if (notes_) note(nullptr, {}, {});
      return;
    }
    keep_alive(tensor);
    if (target.numel()) copy(tensor, target);
    schedule_.outputs.emplace_back(&target.storage());
    if (notes_) note(nullptr, {tensor}, {target});
  }

  // These come last, so that a step that fails leaves everything as it was.
  void bind_tensor_writes() {
    ++now_;
    const auto is_written = [&](const Tensor& tensor) {
      return std::ranges::any_of(region_.tensor_writes, [&](const auto& write) {
        return schedule_.inputs[write.input].get() == &tensor.storage();
      });
    };
    std::vector<std::pair<Tensor, Tensor>> copies;
    for (const auto& write : region_.tensor_writes) {
      Tensor contents = keep_alive(output(write.output)).tensor();
      if (contents.numel() == 0) continue;
      if (is_written(contents)) {
        const Tensor saved = temporary({contents.dtype(), ir::to_shape(contents.sizes())});
        copy(std::exchange(contents, saved), saved);
      }
      copies.emplace_back(contents, values_[body_.inputs[write.input]->id].tensor());
    }
    for (const auto& [from, to] : copies) copy(from, to);
    if (!notes_) return;
    note(nullptr, {}, {});
    for (const auto& [from, to] : copies) {
      notes_->moments.back().arguments.emplace_back(from);
      notes_->moments.back().results.emplace_back(to);
    }
  }

  void place_temporaries() {
    schedule_.arena_bytes = lay_out(allocations_);
    if (prints_plans()) {
      print_note(text("{} steps, an arena of {} bytes for at most {} alive", schedule_.steps.size(),
                      schedule_.arena_bytes, peak_live_bytes(allocations_)));
    }
    for (size_t i = 0; i < storages_.size(); ++i) {
      if (!storages_[i]) continue;
      schedule_.temporaries.push_back({storages_[i], allocations_[i].offset});
      if (notes_) notes_->temporaries.push_back(allocations_[i]);
    }
  }

  const passes::Region& region_;
  const ir::Block& body_;
  Evaluation& evaluation_;
  ScheduleNotes* notes_;
  Values values_;  // by var
  Schedule schedule_;
  size_t now_ = 0;
  std::vector<Allocation> allocations_;
  std::vector<Ref<Storage>> storages_;  // by allocation; null once it has become an output
  std::unordered_map<const Storage*, size_t> numbers_;
};

}  // namespace

Schedule make_schedule(const passes::Region& region, std::span<const Tensor> inputs, Evaluation& evaluation,
                       ScheduleNotes* notes) {
  return Scheduler(region, evaluation, notes).build(inputs);
}

ir::TensorSpec evaluated(const ir::TensorSpec& spec, Evaluation& evaluation) {
  ir::TensorSpec result = spec;
  for (ir::Dim& dim : result.sizes) dim = evaluation(dim);
  for (ir::Dim& dim : result.strides) dim = evaluation(dim);
  result.offset = evaluation(spec.offset);
  return result;
}

}  // namespace rl::runtime
