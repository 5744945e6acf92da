// Runs the examples in the interpreter, to learn the results and what each instruction meets.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "export/export.h"
#include "interp/interpreter.h"
#include "interp/recording.h"

namespace rl::layers {

// A model's methods with their calls inlined, each compiled once.
class Programs {
 public:
  explicit Programs(ir::Unit& unit) : unit_(unit) {}

  const interp::Program& of(const ir::Function& method, const std::string& path);
  // What an Opcode::Call runs.
  const interp::Program& callee(const ir::Node& call, std::span<const Value> arguments);

 private:
  struct Compiled {
    std::unique_ptr<ir::Graph> graph;
    std::unique_ptr<interp::Program> program;
  };

  ir::Unit& unit_;
  std::map<std::pair<const ir::Function*, std::string>, Compiled> compiled_;
};

struct Rehearsal {
  // Each way in which an instruction's arguments were seen: the ints, bools and tensors' sizes in them, in
  // order. Too many ways are cut short by an empty one.
  using Sightings = std::set<std::vector<int64_t>>;

  interp::AutogradUse autograd = interp::AutogradUse::None;
  Values results;  // one for each example
  std::unordered_map<const interp::Instruction*, Sightings> sightings;
};

Rehearsal rehearse(const exporting::Request& request, Programs& programs);

// The numbers of a sighting, as constants or stand-ins, and whether each is a tensor's size.
void for_each_sighted(const Value& value, FunctionRef<void(const Value& number, bool is_size)> visit);

}  // namespace rl::layers
