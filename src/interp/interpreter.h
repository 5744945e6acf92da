// The first tier: it runs any program, one operator at a time, and so defines what a program means.
#pragma once

#include "interp/frame.h"

namespace rl::interp {

class Interpreter;

// What a session adds to the interpreter.
class Host {
 public:
  virtual ~Host() = default;
  // Runs an Opcode::Call.
  virtual Value call(const ir::Node& node, std::span<const Value> arguments) = 0;
  // May run instructions from `index` on by other means. Returns the index of the first that it left.
  virtual size_t accelerate(Interpreter& interpreter, const Code& code, size_t index) = 0;
};

// Is told of each instruction that the interpreter runs itself, but not of those in operators' bodies.
class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void before(const Instruction& instruction) = 0;
  // The frame still holds the instruction's inputs.
  virtual void after(const Instruction& instruction, const Frame& frame) = 0;
};

class Interpreter {
 public:
  // Without a host the program is an operator's body: it makes no calls, and its errors get their
  // place from whoever called the operator.
  Interpreter(const Program& program, Frame& frame, Host* host, Watcher* watcher = nullptr)
      : program_(program), frame_(frame), host_(host), watcher_(watcher) {}

  // For a program with one result.
  Value run(std::span<const Value> arguments);
  // Runs instructions [begin, end), and the blocks in them, with no help from the host.
  void run_unaided(const Code& code, size_t begin, size_t end);
  Frame& frame() { return frame_; }

 private:
  void run_instructions(const Code& code);
  Values run_block(const Code& code, std::span<const Value> arguments);
  void step(const Instruction& instruction);
  void execute(const Instruction& instruction);
  Values run_loop(const Code& body, Values arguments);
  Values read(const RegisterList& registers) const;

  const Program& program_;
  Frame& frame_;
  Host* host_;
  Watcher* watcher_;
  bool aided_ = true;
};

// Runs any operator on concrete arguments. Several results come back as a tuple.
Value call_operator(const ops::Operator& op, std::span<const Value> arguments);

}  // namespace rl::interp
