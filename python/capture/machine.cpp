#include "machine.h"

#include <algorithm>

namespace relight::python::capture {
namespace {

Pys pop_many(Frame& frame, size_t count) {
  const auto first = frame.values.end() - static_cast<ptrdiff_t>(count);
  Pys values(std::make_move_iterator(first), std::make_move_iterator(frame.values.end()));
  frame.values.erase(first, frame.values.end());
  return values;
}

Py bound(Py value, const Frame& frame, size_t local) {
  if (value) return value;
  const std::string name = frame.code->local_names[local].text();
  const std::string rest = " variable '" + name + "' where it is not associated with a value";
  if (local < frame.code->local_names.size() - frame.code->free_count) {
    raise(PyExc_UnboundLocalError, "cannot access local" + rest);
  }
  raise(PyExc_NameError, "cannot access free" + rest + " in enclosing scope");
}

[[noreturn]] void no_such_name(const Py& name) {
  raise(PyExc_NameError, "name '" + name.text() + "' is not defined");
}

}  // namespace

Py Machine::pop(Frame& frame) {
  Py value = std::move(frame.values.back());
  frame.values.pop_back();
  return value;
}

const Py& Machine::callee_at(Frame& frame, size_t depth) {
  return peek(frame, depth) ? peek(frame, depth) : peek(frame, depth - 1);
}

void Machine::step() {
  try {
    execute(next_instruction(), frames.back());
  } catch (const Raised& raised) {
    unwind(raised);
  }
}

void Machine::unwind(const Raised& raised) {
  const Py exception = caught(raised);
  for (; !is_finished(); frames.pop_back()) {
    if (!next_instruction().handler) continue;
    Frame& frame = frames.back();
    const Handler& handler = frame.code->handlers[*next_instruction().handler];
    frame.values.resize(frame.code->local_names.size() + handler.depth);
    if (handler.pushes_position) frame.values.emplace_back(Py_None);
    frame.values.push_back(exception);
    frame.pc = handler.target;
    return;
  }
  throw raised;
}

void Machine::execute(const Instruction& instruction, Frame& frame) {
  const Op op = instruction.op;
  if (op == Op::Unknown || op >= Op::Yield) return control(instruction, frame);
  if (op >= Op::Jump) {
    if (const std::optional<size_t> next = execute_transfer(instruction, frame)) frame.pc = *next;
    return;
  }
  if (op >= Op::LoadLocal && op <= Op::DeleteGlobal) {
    execute_variable(instruction, frame);
  } else {
    execute_operation(instruction, frame);
  }
  ++frame.pc;
}

void Machine::execute_variable(const Instruction& instruction, Frame& frame) {
  const size_t n = instruction.argument;
  Pys& values = frame.values;
  switch (instruction.op) {
    case Op::LoadLocal: return values.push_back(bound(values[n], frame, n));
    case Op::TakeLocal: return values.push_back(std::exchange(values[n], {}));
    case Op::StoreLocal: values[n] = pop(frame); return;
    case Op::DeleteLocal: bound(std::move(values[n]), frame, n); return;
    case Op::MakeCell: values[n] = checked(PyCell_New(values[n])); return;
    case Op::LoadCell: return values.push_back(bound(cell_contents(values[n]), frame, n));
    case Op::StoreCell: return set_cell_contents(values[n], pop(frame));
    case Op::DeleteCell: bound(cell_contents(values[n]), frame, n); return set_cell_contents(values[n], {});
    case Op::LoadGlobals: return values.push_back(frame.globals);
    case Op::LoadGlobal: return values.push_back(load_global(instruction.operand, frame));
    default:
      if (!item(frame.globals, instruction.operand)) no_such_name(instruction.operand);
      call(GLUE("dict_delitem"), {{frame.globals, instruction.operand}});
  }
}

Py Machine::load_global(const Py& name, const Frame& frame) {
  if (Py found = item(frame.globals, name)) return found;
  if (Py found = item(frame.builtins, name)) return found;
  no_such_name(name);
}

void Machine::execute_operation(const Instruction& instruction, Frame& frame) {
  const size_t n = instruction.argument;
  const Py& operand = instruction.operand;
  Pys& values = frame.values;
  switch (instruction.op) {
    case Op::Pop: return values.pop_back();
    case Op::PushNull: return values.push_back({});
    case Op::Copy: return values.push_back(Py(peek(frame, n)));
    case Op::Swap: return std::swap(peek(frame, 1), peek(frame, n));
    case Op::Constant: return values.push_back(operand);
    case Op::Builtin: return values.push_back(builtin(operand));
    case Op::Apply: return values.push_back(call(operand, {pop_many(frame, n)}));
    case Op::Perform: call(operand, {pop_many(frame, n)}); return;
    case Op::AddTo: call(operand, {{peek(frame, n + 1), pop(frame)}}); return;
    case Op::AddPair: {
      const Pys pair = pop_many(frame, 2);
      call(GLUE("dict_setitem"), {{peek(frame, n), pair[0], pair[1]}});
      return;
    }
    case Op::MergeKeywords:
      call(GLUE("merge_keywords"), {{callee_at(frame, 5), peek(frame, 2), pop(frame)}});
      return;
    case Op::LoadSuper: {
      Pys arguments = pop_many(frame, 2);
      const Py callee = pop(frame);
      if (!n && !is_super(callee)) arguments.clear();
      return values.push_back(call(callee, {std::move(arguments)}));
    }
    case Op::LoadSpecial: return values.push_back(special_method(pop(frame), operand));
    case Op::BuildTuple: return values.push_back(tuple_of(pop_many(frame, n)));
    case Op::Spread: {
      const Pys items = spread(pop(frame));
      values.insert(values.end(), items.rbegin(), items.rend());
      return;
    }
    case Op::Not: return values.push_back(boolean(!truth(pop(frame))));
    default: return;
  }
}

std::optional<size_t> Machine::execute_transfer(const Instruction& instruction, Frame& frame) {
  const size_t target = instruction.argument;
  const size_t following = frame.pc + 1;
  Py value;
  switch (instruction.op) {
    case Op::Jump: return target;
    case Op::JumpIfTrue: return truth(pop(frame)) ? target : following;
    case Op::JumpIfFalse: return truth(pop(frame)) ? following : target;
    case Op::ForEach:
      value = next(Py(peek(frame, 1)));
      if (value) break;
      frame.values.pop_back();
      return target;
    case Op::Return:
      value = pop(frame);
      frames.pop_back();
      if (is_finished()) {
        result = std::move(value);
      } else {
        frames.back().values.push_back(std::move(value));
        ++frames.back().pc;
      }
      return std::nullopt;
    default: value = execute_call(instruction, frame);
  }
  if (!value) return std::nullopt;
  frame.values.push_back(std::move(value));
  return following;
}

Py Machine::execute_call(const Instruction& instruction, Frame& frame) {
  if (instruction.op == Op::CallUnpacked) {
    const Pys parts = pop_many(frame, 4);
    return enter_unpacked(parts[0] ? parts[0] : parts[1], parts[2], parts[3]);
  }
  Arguments arguments;
  const size_t keywords = instruction.operand ? instruction.operand.size() : 0;
  for (Py& value : pop_many(frame, keywords)) {
    arguments.keywords.emplace_back(instruction.operand.at(arguments.keywords.size()), std::move(value));
  }
  Pys& positional = arguments.positional = pop_many(frame, instruction.argument - keywords + 2);
  std::erase_if(positional, [](const Py& value) { return !value; });
  const Py callee = std::move(positional[0]);
  positional.erase(positional.begin());
  if (positional.empty() && keywords == 0 && is_super(callee)) positional = super_arguments(frame);
  return enter(callee, std::move(arguments));
}

Pys Machine::super_arguments(Frame& frame) {
  const Code& code = *frame.code;
  const size_t cell =
      std::ranges::find(code.local_names, NAME("__class__").get(), &Py::get) - code.local_names.begin();
  if (code.positional == 0) raise(PyExc_RuntimeError, "super(): no arguments");
  if (cell == code.local_names.size()) raise(PyExc_RuntimeError, "super(): __class__ cell not found");
  const auto boxes_self = [](const Instruction& each) {
    return each.op == Op::MakeCell && each.argument == 0;
  };
  const Py self =
      std::ranges::any_of(code.instructions, boxes_self) ? cell_contents(frame.values[0]) : frame.values[0];
  return {bound(cell_contents(frame.values[cell]), frame, cell), bound(self, frame, 0)};
}

}  // namespace relight::python::capture
