// Executes instructions. What an operation on values means is left to a subclass: one does it for real, and
// the other traces it.
#pragma once

#include <deque>

#include "code.h"

namespace relight::python::capture {

struct Frame {
  Code* code = nullptr;
  size_t pc = 0;  // in a caller, that of its call
  Py globals;
  Py builtins;
  Pys values;  // the locals, and then the stack

  // For the tracer.
  std::optional<size_t> origin;
  Py handled;
};

// A frame stays where it is while others come and go above it.
using Frames = std::deque<Frame>;

class Machine {
 public:
  virtual ~Machine() = default;

  // Executes the next instruction. Throws Raised if no frame above the floor handles an exception.
  void step();
  // Raises at the next instruction, likewise.
  void unwind(const Raised& raised);
  bool is_finished() const { return frames.size() == floor_; }
  const Instruction& next_instruction() const { return frames.back().code->instructions[frames.back().pc]; }

  Frames frames;
  Py result;

 protected:
  virtual Py call(const Py& callee, Arguments arguments) = 0;
  // These two may push a frame instead, and then return null. `keywords` may be null.
  virtual Py enter(const Py& callee, Arguments arguments) { return call(callee, std::move(arguments)); }
  virtual Py enter_unpacked(const Py& callee, const Py& positional, const Py& keywords) = 0;
  virtual Py builtin(const Py& object) { return object; }
  virtual Pys spread(const Py& tuple) { return tuple.items(); }
  virtual bool truth(const Py& value) = 0;
  // These give null for what is exhausted, absent or empty.
  virtual Py next(const Py& iterator) = 0;
  virtual Py item(const Py& dict, const Py& key) = 0;
  virtual Py cell_contents(const Py& cell) = 0;
  virtual void set_cell_contents(const Py& cell, const Py& value) = 0;
  virtual Py special_method(const Py& object, const Py& name) = 0;
  virtual bool is_super(const Py& callee) = 0;

  // The value that stands for an exception on the stack.
  virtual Py caught(const Raised& raised) { return raised.exception; }
  // Raise, Reraise, the two ends of a handler, MatchException, ExitWith, Yield, Send and Unknown.
  virtual void control(const Instruction& instruction, Frame& frame) = 0;

  static Py pop(Frame& frame);
  static Py& peek(Frame& frame, size_t depth) { return frame.values[frame.values.size() - depth]; }
  // Of the two values that start `depth` down, the one that is not null.
  static const Py& callee_at(Frame& frame, size_t depth);

  size_t floor_ = 0;

 private:
  void execute(const Instruction& instruction, Frame& frame);
  void execute_variable(const Instruction& instruction, Frame& frame);
  void execute_operation(const Instruction& instruction, Frame& frame);
  // Returns the next instruction, or nothing if another frame runs next.
  std::optional<size_t> execute_transfer(const Instruction& instruction, Frame& frame);
  Py execute_call(const Instruction& instruction, Frame& frame);
  Py load_global(const Py& name, const Frame& frame);
  Pys super_arguments(Frame& frame);
};

}  // namespace relight::python::capture
