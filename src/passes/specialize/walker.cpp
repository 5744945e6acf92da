#include "passes/specialize/walker.h"

#include <limits>

#include "base/budget.h"
#include "interp/composites.h"
#include "interp/structure.h"
#include "ops/quantized_forms.h"

namespace rl::passes {
namespace {

using interp::Instruction;
using interp::Opcode;

// A longer loop stays a loop.
constexpr int64_t kMaxUnrolledTrips = 64;
// An operator's body cannot be split, and its loops are mostly over lists of tensors.
constexpr int64_t kMaxOperatorTrips = 1024;

}  // namespace

void Scope::set(const interp::RegisterList& indices, std::span<const Value> values) {
  for (size_t i = 0; i < indices.size(); ++i) registers.insert_or_assign(indices[i], values[i]);
}

void Scope::clear(const interp::RegisterList& indices) {
  for (const interp::Register index : indices) registers.erase(index);
}

Value Walker::apply(const ops::Operator& op, const Values& arguments) {
  if (op.form != ops::Operator::Form::Composite || op.is_impure) return apply_core(op, arguments);
  const interp::Program& program = interp::program_of(op);
  Scope scope{&program.constants, /*is_operator_body=*/true};
  return run_block(program.body, arguments, scope)[0];
}

void Walker::step(const Instruction& instruction, Scope& scope) {
  Budget::step();
  Values arguments = read(instruction.inputs, scope);
  if (instruction.opcode == Opcode::If) {
    scope.set(instruction.outputs, branch(instruction, arguments, scope));
  } else if (instruction.opcode == Opcode::Loop) {
    scope.set(instruction.outputs, loop(instruction, arguments, scope));
  } else {
    const Value returned = execute(instruction, std::move(arguments));
    scope.set(instruction.outputs, interp::results_of(instruction, returned));
  }
  scope.clear(instruction.dead);
}

Value Walker::read_unset(interp::Register index, Scope& scope) { return (*scope.constants)[~index]; }

Values Walker::branch(const Instruction& instruction, const Values& arguments, Scope& scope) {
  return run_block(instruction.blocks[arguments[0].to_bool() ? 0 : 1], {}, scope);
}

Values Walker::loop(const Instruction& instruction, const Values& arguments, Scope& scope) {
  const int64_t limit = scope.is_operator_body ? kMaxOperatorTrips : kMaxUnrolledTrips;
  const ir::Dim trips = ir::dim_of(arguments[0]);
  const bool is_while = trips.same_as(std::numeric_limits<int64_t>::max());
  if (!is_while && (trips.hint() > limit || (!scope.is_operator_body && !trips.is_constant()))) throw Break();
  Values carried(arguments.begin() + 1, arguments.end());
  for (int64_t trip = 0; trip < trips.pin() && carried[0].to_bool(); ++trip) {
    if (trip == limit) throw Break();
    carried[0] = trip;
    carried = run_block(instruction.blocks[0], carried, scope);
  }
  carried.erase(carried.begin());
  return carried;
}

Value Walker::execute(const Instruction& instruction, Values arguments) {
  switch (instruction.opcode) {
    case Opcode::Operator: return apply(ops::form_for(*instruction.op, arguments), arguments);
    case Opcode::Unsupported: fail("unsupported operator");
    case Opcode::Call: throw Break();
    default: return interp::move_values(instruction, std::move(arguments));
  }
}

Values Walker::read(const interp::RegisterList& indices, Scope& scope) {
  Values values;
  values.reserve(indices.size());
  for (const interp::Register index : indices) {
    const auto found = scope.registers.find(index);
    values.push_back(found == scope.registers.end() ? read_unset(index, scope) : found->second);
  }
  return values;
}

Values Walker::run_block(const interp::Code& code, const Values& arguments, Scope& scope) {
  scope.set(code.inputs, arguments);
  for (const Instruction& instruction : code.instructions) step(instruction, scope);
  Values results = read(code.outputs, scope);
  scope.clear(code.dead);
  return results;
}

}  // namespace rl::passes
