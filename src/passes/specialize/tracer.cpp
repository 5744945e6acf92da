// Walks instructions as the interpreter would, on stand-ins.

#include "interp/composites.h"
#include "interp/structure.h"
#include "ops/grad_mode.h"
#include "ops/quantized_forms.h"
#include "passes/specialize.h"
#include "passes/specialize/exporter.h"

namespace rl::passes {
namespace {

using interp::Code;
using interp::Instruction;
using interp::Opcode;
using interp::Register;
using interp::RegisterList;

// A longer loop stays a loop, and its body becomes a region of its own.
constexpr int64_t kMaxUnrolledTrips = 64;
// An operator's body cannot be split, and its loops are mostly over lists of tensors.
constexpr int64_t kMaxOperatorTrips = 1024;
constexpr size_t kMaxTracedInstructions = 2'000'000;

const Symbol kCopy{"aten::copy_"};
const Symbol kIs{"aten::__is__"};
const Symbol kIsNot{"aten::__isnot__"};
const Symbol kIsGradEnabled{"aten::is_grad_enabled"};

// The registers of the region's own program, or of an operator's body.
struct Scope {
  const interp::Frame* outside = nullptr;
  const Values* constants = nullptr;
  std::unordered_map<Register, Value> registers;

  void set(const RegisterList& indices, std::span<const Value> values) {
    for (size_t i = 0; i < indices.size(); ++i) registers.insert_or_assign(indices[i], values[i]);
  }
  void clear(const RegisterList& indices) {
    for (const Register index : indices) registers.erase(index);
  }
};

class Tracer {
 public:
  Tracer(Region& region, const interp::Frame& frame, const Stabilities& stabilities)
      : region_(region), dataflow_(region), importer_(region, dataflow_, stabilities), top_{&frame} {}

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

  Value read(Register index, Scope& scope) {
    if (const auto found = scope.registers.find(index); found != scope.registers.end()) return found->second;
    if (!scope.outside) return (*scope.constants)[~index];
    const Value& value = (*scope.outside)[index];
    if (index < 0 && is_plain(value)) return value;
    return scope.registers[index] = importer_.import_register(index, value);
  }

  // Whether a constant is the same for every session, and nothing can change it.
  static bool is_plain(const Value& constant) {
    if (constant.is_sequence()) return std::ranges::all_of(constant.items(), is_plain);
    return !constant.is_tensor() && !constant.is_dict() && !constant.is_object();
  }

  Values read(const RegisterList& indices, Scope& scope) {
    Values values;
    values.reserve(indices.size());
    for (const Register index : indices) values.push_back(read(index, scope));
    return values;
  }

  Values run_block(const Code& code, const Values& arguments, Scope& scope) {
    scope.set(code.inputs, arguments);
    for (const Instruction& instruction : code.instructions) step(instruction, scope);
    Values results = read(code.outputs, scope);
    scope.clear(code.dead);
    return results;
  }

  void step(const Instruction& instruction, Scope& scope) {
    if (++traced_ > kMaxTracedInstructions) throw Break();
    if (scope.outside) dataflow_.set_origin(instruction.node->origin);
    Values arguments = read(instruction.inputs, scope);
    if (instruction.opcode == Opcode::If) {
      scope.set(instruction.outputs,
                run_block(instruction.blocks[arguments[0].to_bool() ? 0 : 1], {}, scope));
    } else if (instruction.opcode == Opcode::Loop) {
      scope.set(instruction.outputs, unroll(instruction.blocks[0], arguments, scope));
    } else {
      const Value returned = execute(instruction, std::move(arguments));
      scope.set(instruction.outputs, interp::results_of(instruction, returned));
    }
    scope.clear(instruction.dead);
  }

  Values unroll(const Code& body, const Values& arguments, Scope& scope) {
    const int64_t limit = scope.outside ? kMaxUnrolledTrips : kMaxOperatorTrips;
    const ir::Dim trips = ir::dim_of(arguments[0]);
    const bool is_while = trips.same_as(std::numeric_limits<int64_t>::max());
    if (!is_while && (trips.hint() > limit || (scope.outside && !trips.is_constant()))) throw Break();
    Values carried(arguments.begin() + 1, arguments.end());
    for (int64_t trip = 0; trip < trips.pin() && carried[0].to_bool(); ++trip) {
      if (trip == limit) throw Break();
      carried[0] = trip;
      carried = run_block(body, carried, scope);
    }
    carried.erase(carried.begin());
    return carried;
  }

  Value execute(const Instruction& instruction, Values arguments) {
    switch (instruction.opcode) {
      case Opcode::Operator: return apply(ops::form_for(*instruction.op, arguments), arguments);
      case Opcode::Unsupported: fail("unsupported operator");
      case Opcode::Call: throw Break();
      case Opcode::GetAttr: importer_.before_read(arguments[0], instruction.slot); break;
      case Opcode::SetAttr: importer_.before_write(arguments[0], instruction.slot); break;
      default: break;
    }
    return interp::move_values(instruction, std::move(arguments));
  }

  Value apply(const ops::Operator& op, const Values& arguments) {
    if (op.kind == kIsGradEnabled) return region_.grad_mode.emplace(ops::grad_mode());
    if (op.kind == kCopy && op.form == ops::Operator::Form::Function) {
      dataflow_.write(arguments[0], arguments[1]);
      return arguments[0];
    }
    if (op.is_impure) stop_at(op);
    switch (op.form) {
      case ops::Operator::Form::Kernel: return dataflow_.kernel(op, arguments);
      case ops::Operator::Form::View: return dataflow_.view(op, arguments);
      case ops::Operator::Form::Function: return apply_function(op, arguments);
      case ops::Operator::Form::Composite: break;
    }
    const interp::Program& program = interp::program_of(op);
    Scope scope{nullptr, &program.constants};
    return run_block(program.body, arguments, scope)[0];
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
