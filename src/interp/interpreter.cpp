#include "interp/interpreter.h"

#include "base/budget.h"
#include "interp/composites.h"
#include "interp/recording.h"
#include "interp/structure.h"
#include "interp/unsupported.h"
#include "ir/blame.h"
#include "ops/quantized_forms.h"
#include "ops/table.h"

namespace rl::interp {
namespace {

// An operator's body checks its arguments with assert and raise, but the class is no news to a user.
std::string without_exception_class(std::string_view message) {
  constexpr std::string_view kSuffix = "Error: ";
  const size_t end = message.find(kSuffix);
  const bool has_class = end != std::string_view::npos && message.find(' ') > end;
  return std::string(has_class ? message.substr(end + kSuffix.size()) : message);
}

}  // namespace

Value Interpreter::run(std::span<const Value> arguments) {
  const Code& body = program_.body;
  try {
    frame_.set(body.inputs, arguments);
    run_instructions(body);
  } catch (...) {
    frame_.clear_all();
    throw;
  }
  Value result = frame_[body.outputs[0]];
  frame_.clear(body.dead);
  return result;
}

void Interpreter::run_unaided(const Code& code, size_t begin, size_t end) {
  const bool was_aided = std::exchange(aided_, false);
  for (size_t index = begin; index < end; ++index) step(code.instructions[index]);
  aided_ = was_aided;
}

void Interpreter::run_instructions(const Code& code) {
  for (size_t index = 0; index < code.instructions.size();) {
    const size_t next = host_ && aided_ ? host_->accelerate(*this, code, index) : index;
    if (next == index) step(code.instructions[index]);
    index = std::max(next, index + 1);
  }
}

Values Interpreter::run_block(const Code& code, std::span<const Value> arguments) {
  frame_.set(code.inputs, arguments);
  run_instructions(code);
  Values results = read(code.outputs);
  frame_.clear(code.dead);
  return results;
}

void Interpreter::step(const Instruction& instruction) {
  if (watcher_) watcher_->before(instruction);
  try {
    Budget::step();
    execute(instruction);
  } catch (Stopped& stopped) {
    if (host_ && !stopped.error.located()) stopped.error.locate("", instruction.node->origin.place());
    throw;
  } catch (Error& error) {
    if (host_) ir::blame(error, *instruction.node, read(instruction.inputs));
    throw;
  }
  if (watcher_) watcher_->after(instruction, frame_);
  frame_.clear(instruction.dead);
}

void Interpreter::execute(const Instruction& instruction) {
  Values arguments = read(instruction.inputs);
  Value returned;
  switch (instruction.opcode) {
    case Opcode::If:
      frame_.set(instruction.outputs, run_block(instruction.blocks[arguments[0].to_bool() ? 0 : 1], {}));
      return;
    case Opcode::Loop:
      frame_.set(instruction.outputs, run_loop(instruction.blocks[0], std::move(arguments)));
      return;
    case Opcode::Unsupported: {
      Error error(describe_unsupported(program_, instruction));
      error.locate("", "");
      throw error;
    }
    case Opcode::Operator:
      if (Recording* recording = host_ ? Recording::current() : nullptr)
        recording->set_origin(instruction.node->origin);
      returned = call_operator(ops::form_for(*instruction.op, arguments), arguments);
      break;
    case Opcode::Call:
      RL_ASSERT(host_);
      returned = host_->call(*instruction.node, arguments);
      break;
    default: returned = move_values(instruction, std::move(arguments));
  }
  frame_.set(instruction.outputs, results_of(instruction, returned));
}

Values Interpreter::run_loop(const Code& body, Values arguments) {
  const int64_t most_trips = arguments[0].to_int();
  // The first is the condition on the way out of the body, and the trip's number on the way in.
  Values carried(arguments.begin() + 1, arguments.end());
  arguments.clear();
  for (int64_t trip = 0; trip < most_trips && carried[0].to_bool(); ++trip) {
    Budget::step();  // the body may be empty
    carried[0] = trip;
    carried = run_block(body, carried);
  }
  carried.erase(carried.begin());
  return carried;
}

Values Interpreter::read(const RegisterList& registers) const {
  Values values;
  values.reserve(registers.size());
  for (const Register index : registers) values.push_back(frame_[index]);
  return values;
}

Value call_operator(const ops::Operator& op, std::span<const Value> arguments) {
  if (op.form != ops::Operator::Form::Composite) {
    Recording* recording = Recording::current();
    if (!recording) return ops::invoke(op, arguments);
    return recording->tape().apply(op, {arguments.begin(), arguments.end()});
  }
  const Program& program = program_of(op);
  Frame frame(program, program.constants);
  try {
    return Interpreter(program, frame, nullptr).run(arguments);
  } catch (const Error& error) {
    throw Error(without_exception_class(error.what()));
  }
}

}  // namespace rl::interp
