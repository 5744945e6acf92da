// A function's bytecode, in one instruction set for every version of Python.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "py.h"
#include "relight/detail/capture.h"

namespace relight::python::capture {

enum class Op : uint8_t {
  Unknown,
  Nop,
  Pop,
  PushNull,
  Copy,
  Swap,
  Constant,
  Builtin,  // pushes `operand`, a class or a function
  Apply,    // calls `operand` on the top `argument` values. Most of Python's operators are this
  Perform,  // the same, for no result
  AddTo,    // operand(the collection `argument` down, the top value)
  AddPair,
  MergeKeywords,
  LoadLocal,
  TakeLocal,
  StoreLocal,
  DeleteLocal,
  MakeCell,
  LoadCell,
  StoreCell,
  DeleteCell,
  LoadGlobals,
  LoadGlobal,
  DeleteGlobal,
  LoadSuper,
  LoadSpecial,
  BuildTuple,
  Spread,  // pushes a tuple's items, the first on top
  Not,
  Jump,
  JumpIfTrue,
  JumpIfFalse,
  ForEach,
  Call,  // `operand` names the keywords
  CallUnpacked,
  Return,
  Yield,
  Send,
  Raise,
  Reraise,
  EnterHandler,
  LeaveHandler,
  MatchException,
  ExitWith,
};

struct Instruction {
  Op op = Op::Nop;
  size_t argument = 0;
  Py operand;
  size_t unit = 0;  // its place in co_code, in code units
  std::optional<size_t> handler;
};

struct Handler {
  size_t target;
  size_t depth;
  bool pushes_position;
};

// Whose code it is decides where a break in it is reported, and whether capture resumes inside it.
enum class Author : uint8_t { User, Layer, Plumbing, Library, Relight };

class Code {
 public:
  explicit Code(Py code);

  // Whether an instruction from `pc` on may read the local before it is set again.
  bool is_live(size_t local, size_t pc);
  // Whether a GeneratorExit at `pc` would leave the function with no handler's body run.
  bool closes_quietly(size_t pc) const;
  detail::capture::SourceLine line_at(size_t pc);
  // The code of `lambda f, a, k: f(*a, **k)`, as if it were this function at that instruction's line.
  const Py& trampoline_at(size_t pc);

  Py object;
  std::string name;
  Author author = Author::User;
  Pys local_names;  // plain locals, then cells, then free variables
  size_t free_count = 0;
  size_t positional_only = 0;
  size_t positional = 0;
  size_t keyword_only = 0;
  int flags = 0;
  std::vector<Instruction> instructions;
  std::vector<Handler> handlers;
  // Capture cannot resume inside it, so at a break the whole call is left to Python.
  bool is_atomic = false;
  std::vector<bool> starts_segment;  // by instruction

 private:
  void find_liveness();
  std::pair<int64_t, int64_t> position_of(size_t pc);

  std::vector<std::vector<bool>> live_;
  Py positions_;
  std::unordered_map<int64_t, Py> trampolines_;
};

// Fills the instructions and handlers. On a version that it does not know, the first is Unknown.
void decode(Code& code);

class Codes {
 public:
  Code& of(const Py& code);

 private:
  std::unordered_map<PyObject*, std::unique_ptr<Code>> codes_;
};

}  // namespace relight::python::capture
