// Makes a region of as many instructions as stand-ins can get through.

#include "ops/grad_mode.h"
#include "ops/table.h"
#include "ops/taps.h"
#include "passes/specialize.h"
#include "passes/specialize/exporter.h"

namespace rl::passes {
namespace {

using interp::Code;
using interp::Instruction;
using interp::Opcode;
using interp::Register;

constexpr size_t kMaxTracedInstructions = 2'000'000;

const Symbol kCopy{"aten::copy_"};
const Symbol kIs{"aten::__is__"};
const Symbol kIsNot{"aten::__isnot__"};
const Symbol kIsGradEnabled{"aten::is_grad_enabled"};
const Symbol kSnapshot{"relight::snapshot"};

class Tracer : public Walker {
 public:
  Tracer(Region& region, const interp::Frame& frame, const Stabilities& stabilities)
      : region_(region), dataflow_(region), importer_(region, dataflow_, stabilities), frame_(frame) {}

  // Moves the region's end forward one instruction at a time, so that it shows where a throw came from.
  void trace(const Code& code, size_t limit) {
    for (region_.end = region_.begin; region_.end < limit; ++region_.end)
      step(code.instructions[region_.end], top_);
    // A failure from here on can only be blamed on the region as a whole.
    region_.end = region_.begin;
    finish(std::span(code.instructions).subspan(region_.begin, limit - region_.begin));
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
    for (const auto& [object, slot] : importer_.written_slots()) {
      const size_t result = exporter.add(object.object().slots[slot]);
      region_.attribute_writes.push_back({importer_.source_of(object).value(), slot, result});
    }
    importer_.separate_written_objects();
    for (const auto& alias : dataflow_.written_inputs()) exporter.write_back(*alias);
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
    if (!scope.is_operator_body) dataflow_.set_origin(instruction.node->origin);
    Walker::step(instruction, scope);
  }

  Value execute(const Instruction& instruction, Values arguments) override {
    if (instruction.opcode == Opcode::GetAttr) importer_.before_read(arguments[0], instruction.slot);
    if (instruction.opcode == Opcode::SetAttr) importer_.before_write(arguments[0], instruction.slot);
    return Walker::execute(instruction, std::move(arguments));
  }

  Value apply_core(const ops::Operator& op, const Values& arguments) override {
    if (op.kind == kIsGradEnabled) return region_.grad_mode.emplace(ops::grad_mode());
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
      if (importer_.source_of(arguments[i]) || arguments[i].capsule<TracedTensor>()) throw Break();
    }
    if (op.kind == kIs || op.kind == kIsNot) importer_.assume_distinct(arguments[0], arguments[1]);
    return op.takes_stand_ins ? op.function(arguments) : dataflow_.evaluate(op, arguments);
  }

  Region& region_;
  Dataflow dataflow_;
  Importer importer_;
  const interp::Frame& frame_;
  Scope top_;
  size_t traced_ = 0;
};

}  // namespace

// A throw leaves an instruction half traced, so each attempt starts afresh and stops short of it.
Region specialize(const Code& code, size_t begin, const interp::Frame& frame, Stabilities& stabilities) {
  size_t limit = code.instructions.size();
  bool ends_at_error = false;
  while (true) {
    Region region{begin, begin, ends_at_error};
    region.graph = std::make_unique<ir::Graph>();
    region.graph->shapes = std::make_shared<ir::ShapeContext>();
    try {
      Tracer(region, frame, stabilities).trace(code, limit);
      return region;
    } catch (const WeightWritten& written) {
      stabilities[region.sources[written.source].path] = Stability::Variable;
      continue;
    } catch (const Break&) {
      ends_at_error = false;
    } catch (const Error&) {
      ends_at_error = true;
    }
    limit = region.end;
  }
}

}  // namespace rl::passes
