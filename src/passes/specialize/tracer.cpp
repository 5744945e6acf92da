// Makes a region of as many instructions as stand-ins can get through.

#include <unordered_set>

#include "base/budget.h"
#include "base/dict.h"
#include "interp/recording.h"
#include "ops/grad_mode.h"
#include "ops/table.h"
#include "ops/taps.h"
#include "passes/gradients.h"
#include "passes/specialize.h"
#include "passes/specialize/autograd.h"
#include "passes/specialize/exporter.h"

namespace rl::passes {
namespace {

using interp::Code;
using interp::Instruction;
using interp::Opcode;
using interp::Register;

constexpr size_t kMaxTracedInstructions = 2'000'000;
// With its node and its type.
constexpr size_t kBytesPerVar = 512;

const Symbol kCopy{"aten::copy_"};
const Symbol kIs{"aten::__is__"};
const Symbol kIsNot{"aten::__isnot__"};
const Symbol kIsGradEnabled{"aten::is_grad_enabled"};
const Symbol kSnapshot{"relight::snapshot"};
const Symbol kSetGradEnabled{"aten::set_grad_enabled"};

// Thrown if a tensor's history would outlive the region, which must then end before any is recorded.
struct HistoryEscapes {
  size_t first_recording;
};

class Tracer : public Walker {
 public:
  Tracer(Region& region, const Code* method, const interp::Frame& frame, const Stabilities& stabilities)
      : region_(region),
        method_(method),
        dataflow_(region),
        importer_(region, dataflow_, stabilities),
        frame_(frame) {
    if (!region.uses_autograd) return;
    region.grad_mode = grad_mode_;
    autograd_.emplace(*this, dataflow_, grad_mode_, std::bind_front(&Tracer::run, this));
  }

  // Moves the region's end forward one instruction at a time, so that it shows where a throw came from.
  void trace(const Code& code, size_t limit) {
    for (region_.end = region_.begin; region_.end < limit; ++region_.end) {
      if (autograd_ && !autograd_->has_recorded()) first_recording_ = region_.end;
      step(code.instructions[region_.end], top_);
    }
    // A failure from here on can only be blamed on the region as a whole.
    region_.end = region_.begin;
    finish(std::span(code.instructions).subspan(region_.begin, limit - region_.begin));
    if (autograd_ && autograd_->has_recorded()) simplify_gradients(*region_.graph);
    region_.end = limit;
  }

 private:
  void finish(std::span<const Instruction> instructions) {
    Exporter exporter(region_, importer_);
    Register first_defined = std::numeric_limits<Register>::max();
    for (const Instruction& instruction : instructions) {
      for (const Register output : instruction.outputs) {
        first_defined = std::min(first_defined, output);
        const auto live = top_.registers.find(output);
        if (live != top_.registers.end())
          region_.register_writes.push_back({output, exporter.add(live->second)});
      }
      // Registers are numbered in the order of their definition.
      for (const Register dead : instruction.dead) {
        if (dead < first_defined) region_.dead_registers.push_back(dead);
      }
    }
    for (const Value& dict : importer_.written_dicts()) {
      const Value entries(make_ref<Dict>());
      for (const auto& [key, item] : dict.dict().entries()) entries.dict().set(key, item);
      region_.dict_writes.push_back({exporter.add(dict), exporter.add(dict_entries_.emplace_back(entries))});
    }
    const size_t for_caller = exporter.tensors().size();
    for (const auto& [object, slot] : importer_.written_slots()) {
      const size_t result = exporter.add(object.object().slots[slot]);
      region_.attribute_writes.push_back({importer_.source_of(object).value(), slot, result});
    }
    importer_.separate_written_objects();
    for (const auto& alias : dataflow_.written_inputs()) exporter.write_back(*alias);
    if (!autograd_) return;
    write_marks(exporter);
    check_histories(std::span(exporter.tensors()).subspan(region_.ended_call ? for_caller : 0));
  }

  void write_marks(Exporter& exporter) {
    std::unordered_set<const void*> done;
    const auto write = [&](const Value& tensor, bool had_flag, const Value& old_grad) {
      const ops::GradientMark* mark = Autograd::mark_of(tensor);
      if (!mark || !done.insert(tensor.identity()).second) return;
      if (mark->requires_grad == had_flag && mark->grad.identity() == old_grad.identity()) return;
      region_.mark_writes.push_back({exporter.add(tensor), exporter.add(mark->grad), mark->requires_grad});
    };
    const Values outliving = exporter.tensors();
    for (const auto& [tensor, requires_grad, grad] : importer_.marked_tensors())
      write(tensor, requires_grad, grad);
    for (const Value& tensor : outliving) write(tensor, false, {});
  }

  // A view that loses its link to its base would not pass on the gradient of a later write.
  void check_histories(std::span<const Value> outliving) const {
    for (const Value& tensor : outliving) {
      const ops::GradientMark* mark = Autograd::mark_of(tensor);
      const autodiff::History* history = autodiff::history_in(mark);
      if (autodiff::is_derived(mark) || (history && history->view && !region_.ended_call))
        throw HistoryEscapes{first_recording_};
    }
    for (const Importer::Marked& source : importer_.marked_tensors()) {
      if (autodiff::is_derived(Autograd::mark_of(source.tensor))) throw HistoryEscapes{first_recording_};
    }
  }

  Value read_unset(Register index, Scope& scope) override {
    if (scope.is_operator_body) return Walker::read_unset(index, scope);
    const Value& value = frame_[index];
    if (index < 0 && is_plain(value)) return value;
    return scope.registers[index] = importer_.import_register(index, value);
  }

  // Whether a constant is the same for every session, and nothing can change it.
  static bool is_plain(const Value& constant) {
    if (constant.is_sequence()) return std::ranges::all_of(constant.items(), is_plain);
    return !constant.is_tensor() && !constant.is_dict() && !constant.is_object();
  }

  void step(const Instruction& instruction, Scope& scope) override {
    if (++traced_ > kMaxTracedInstructions) throw Break();
    Budget::require_room(region_.graph->var_count() * kBytesPerVar);
    if (!scope.is_operator_body) dataflow_.set_origin(instruction.node->origin);
    Walker::step(instruction, scope);
  }

  Value execute(const Instruction& instruction, Values arguments) override {
    if (instruction.opcode == Opcode::GetAttr) importer_.before_read(arguments[0], instruction.slot);
    if (instruction.opcode == Opcode::SetAttr) importer_.before_write(arguments[0], instruction.slot);
    return Walker::execute(instruction, std::move(arguments));
  }

  Value apply_core(const ops::Operator& op, const Values& arguments) override {
    return autograd_ ? autograd_->record(op, arguments) : run(op, arguments);
  }

  Value run(const ops::Operator& op, const Values& arguments) {
    if (op.kind == kIsGradEnabled) {
      if (!region_.last_grad_mode) region_.grad_mode = ops::grad_mode();
      return grad_mode_;
    }
    if (op.kind == kSetGradEnabled) {
      region_.last_grad_mode = grad_mode_ = arguments[0].to_bool();
      return {};
    }
    if (op.kind == kCopy && op.form == ops::Operator::Form::Function) {
      dataflow_.write(arguments[0], arguments[1]);
      return arguments[0];
    }
    if (op.kind == kSnapshot) return snapshot(arguments[0]);
    if (op.is_impure) stop_at(op);
    switch (op.form) {
      case ops::Operator::Form::Kernel: return dataflow_.kernel(op, arguments);
      case ops::Operator::Form::View: return dataflow_.view(op, arguments);
      default: return apply_function(op, arguments);
    }
  }

  // In dataflow, a clone costs nothing.
  Value snapshot(const Value& value) {
    static const ops::Operator& clone = ops::table().get("aten::clone");
    return ops::snapshot(value,
                         [&](const Value& tensor) { return dataflow_.kernel(clone, {tensor, Value()}); });
  }

  [[noreturn]] static void stop_at(const ops::Operator& op) {
    static const Symbol raise("prim::RaiseException");
    if (op.kind == raise) fail("the program raises");
    throw Break();
  }

  Value apply_function(const ops::Operator& op, const Values& arguments) {
    for (size_t i = 0; i < op.parameters.size(); ++i) {
      if (!op.parameters[i].written) continue;
      if (is_argument_dict(arguments[i])) {
        importer_.before_write(arguments[i]);
      } else if (importer_.source_of(arguments[i]) || arguments[i].capsule<TracedTensor>()) {
        throw Break();
      }
    }
    if (op.kind == kIs || op.kind == kIsNot) importer_.assume_distinct(arguments[0], arguments[1]);
    return op.takes_stand_ins ? op.function(arguments) : dataflow_.evaluate(op, arguments);
  }

  // Potentials keep their work in the dict that they are given, and a break there would leave it to the tape.
  bool is_argument_dict(const Value& value) const {
    const std::optional<size_t> index = value.is_dict() ? importer_.source_of(value) : std::nullopt;
    if (!index || !method_) return false;
    const Source& source = region_.sources[*index];
    return source.access == Source::Access::Register &&
           std::ranges::find(method_->inputs, source.index) != method_->inputs.end();
  }

  Region& region_;
  const Code* method_;  // the one that was called, if it uses autograd and the region is at its top level
  Dataflow dataflow_;
  Importer importer_;
  const interp::Frame& frame_;
  Scope top_;
  Values dict_entries_;  // the exporter knows values by their addresses
  size_t traced_ = 0;
  bool grad_mode_ = ops::grad_mode();
  std::optional<Autograd> autograd_;
  size_t first_recording_ = 0;
};

}  // namespace

// A throw leaves an instruction half traced, so each attempt starts afresh and stops short of it.
Region specialize(const Code& code, size_t begin, const interp::Frame& frame, Stabilities& stabilities) {
  size_t limit = code.instructions.size();
  bool ends_at_error = false;
  const interp::Recording* recording = interp::Recording::current();
  const Code* method = recording && &recording->body() == &code ? &code : nullptr;
  // What is folded is no part of the interpreter's graph.
  const autodiff::Override<interp::Recording*> pause(interp::Recording::current(), nullptr);
  while (true) {
    Region region{begin, begin, ends_at_error};
    region.uses_autograd = recording != nullptr;
    if (limit == code.instructions.size()) region.ended_call = method;
    region.graph = std::make_unique<ir::Graph>();
    region.graph->shapes = std::make_shared<ir::ShapeContext>();
    try {
      Tracer(region, method, frame, stabilities).trace(code, limit);
      return region;
    } catch (const WeightWritten& written) {
      stabilities[region.sources[written.source].path] = Stability::Variable;
      continue;
    } catch (const HistoryEscapes& escape) {
      region.end = escape.first_recording;
      ends_at_error = false;
    } catch (const Break&) {
      ends_at_error = false;
    } catch (const Error&) {
      ends_at_error = true;
    }
    limit = region.end;
  }
}

}  // namespace rl::passes
