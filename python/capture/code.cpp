#include "code.h"

#include <algorithm>

namespace relight::python::capture {
namespace {

// These read their caller's locals, which only a real frame has.
bool looks_at_frame(const Instruction& instruction) {
  if (instruction.op == Op::LoadGlobal)
    return checked(PySet_Contains(GLUE("FRAME_BUILTINS"), instruction.operand));
  return instruction.op == Op::Constant && PyUnicode_CheckExact(instruction.operand.get()) &&
         checked(PySet_Contains(GLUE("FRAME_ATTRIBUTES"), instruction.operand));
}

bool is_on_way_past_errors(const Instruction& instruction) {
  const Op op = instruction.op;
  if (op == Op::LoadGlobal) return checked(PySet_Contains(GLUE("ERROR_NAMES"), instruction.operand));
  return op == Op::EnterHandler || op == Op::BuildTuple || op == Op::MatchException || op == Op::Copy ||
         op == Op::LeaveHandler;
}

bool falls_through(Op op) {
  return op != Op::Jump && op != Op::Return && op != Op::Raise && op != Op::Reraise;
}

bool jumps(Op op) {
  return op == Op::Jump || op == Op::JumpIfTrue || op == Op::JumpIfFalse || op == Op::ForEach ||
         op == Op::Send;
}

bool reads_local(Op op) { return op >= Op::LoadLocal && op <= Op::DeleteCell && op != Op::StoreLocal; }

}  // namespace

Code::Code(Py code) : object(std::move(code)), name(object.attr("co_name").text()) {
  author = static_cast<Author>(GLUE("author_of")(object).to_int());
  local_names = GLUE("local_names")(object).items();
  free_count = object.attr("co_freevars").size();
  positional_only = object.attr("co_posonlyargcount").to_int();
  positional = object.attr("co_argcount").to_int();
  keyword_only = object.attr("co_kwonlyargcount").to_int();
  flags = static_cast<int>(object.attr("co_flags").to_int());
  decode(*this);
  const auto is_beyond_us = [](const Instruction& each) {
    return each.op == Op::Unknown || looks_at_frame(each);
  };
  is_atomic =
      author >= Author::Library || (flags & CO_GENERATOR) || std::ranges::any_of(instructions, is_beyond_us);
  starts_segment.resize(instructions.size());
}

bool Code::is_live(size_t local, size_t pc) {
  // super() reads the first argument and the class's cell without naming them.
  if (free_count > 0 && (local == 0 || local >= local_names.size() - free_count)) return true;
  if (live_.empty()) find_liveness();
  return live_[pc][local];
}

bool Code::closes_quietly(size_t pc) const {
  while (instructions[pc].handler) {
    // The way past `except SomeError:` clauses, and through the code that tidies up after them.
    for (pc = handlers[*instructions[pc].handler].target; instructions[pc].op != Op::Reraise;) {
      if (!is_on_way_past_errors(instructions[pc])) return false;
      pc = instructions[pc].op == Op::MatchException ? instructions[pc + 1].argument : pc + 1;
    }
  }
  return true;
}

void Code::find_liveness() {
  live_.assign(instructions.size() + 1, std::vector<bool>(local_names.size()));
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t pc = instructions.size(); pc-- > 0;) {
      const Instruction& instruction = instructions[pc];
      std::vector<bool> live(local_names.size());
      const auto join = [&](size_t next) {
        for (size_t i = 0; i < live.size(); ++i) live[i] = live[i] || live_[next][i];
      };
      if (falls_through(instruction.op)) join(pc + 1);
      if (jumps(instruction.op)) join(instruction.argument);
      if (instruction.op == Op::StoreLocal) live[instruction.argument] = false;
      if (reads_local(instruction.op)) live[instruction.argument] = true;
      if (instruction.handler) join(handlers[*instruction.handler].target);
      changed |= std::exchange(live_[pc], live) != live;
    }
  }
}

std::pair<int64_t, int64_t> Code::position_of(size_t pc) {
  if (!positions_) positions_ = GLUE("positions_of")(object);
  const Py position = positions_.at(instructions[pc].unit);
  const Py line = position.at(0).is_none() ? object.attr("co_firstlineno") : position.at(0);
  return {line.to_int(), position.at(2).is_none() ? 0 : position.at(2).to_int()};
}

detail::capture::SourceLine Code::line_at(size_t pc) {
  const auto [number, column] = position_of(pc);
  const Py file = object.attr("co_filename");
  return {file.text(), number, column, GLUE("source_line")(file, integer(number)).text()};
}

const Py& Code::trampoline_at(size_t pc) {
  const int64_t line = position_of(pc).first;
  if (const auto found = trampolines_.find(line); found != trampolines_.end()) return found->second;
  return trampolines_.emplace(line, GLUE("trampoline_code")(object, integer(line))).first->second;
}

Code& Codes::of(const Py& code) {
  if (const auto found = codes_.find(code); found != codes_.end()) return *found->second;
  auto decoded = std::make_unique<Code>(code);
  return *codes_.emplace(code, std::move(decoded)).first->second;
}

}  // namespace relight::python::capture
