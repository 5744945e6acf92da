// A straight line of steps over Python objects. A segment's guards are one, and so is the work that follows
// its graph. Each step's result is the register with its number.
#pragma once

#include <map>
#include <optional>

#include "py.h"
#include "relight/detail/capture.h"

namespace relight::python::capture {

using Register = uint32_t;
using detail::capture::Form;

enum class Do : uint8_t {
  // These give a value. The four that may find nothing fail unless that is what `number` says: one for
  // present.
  Given,  // set from outside
  Constant,
  Item,  // of a dict, by the key `constant`, or else the second operand
  ClassAttribute,
  Field,  // through the descriptor `constant`
  Cell,
  Element,
  InstanceDict,
  Call,  // of `constant`
  Tuple,
  // These only check.
  Is,
  Same,
  Distinct,  // the first operand from each of the others
  Type,
  Equal,
  Length,
  Truth,
  Keys,
  Tensor,
};

struct Step {
  Do action;
  Register subject = 0;
  int64_t number = 0;
  Py constant;
  std::vector<Register> operands;
};

class Program {
 public:
  Register add(Step step);
  // Gives the register of an equal step, if there is one already.
  Register share(Step step);
  Register add_given(std::string name);
  Register add_tensor_check(Register subject, const Form& form);
  size_t size() const { return steps_.size(); }
  // Frees what only adding steps needs.
  void seal() { shared_.clear(); }

  // Runs steps [begin, end), and returns whether every check held.
  bool run(size_t begin, size_t end, Pys& registers) const;
  int traverse(visitproc visit, void* arg) const;

  // "self.layers[0].training"
  std::string name_of(Register source) const;
  void rename(Register source, std::string name) { names_[source] = std::move(name); }
  // One line for each check before `end`.
  std::vector<std::string> describe_checks(size_t end) const;

 private:
  bool holds(const Step& step, const Pys& registers) const;
  std::string describe_check(const Step& step) const;

  std::vector<Step> steps_;
  std::vector<Form> forms_;
  std::map<Register, std::string> names_;
  std::map<std::tuple<Do, Register, int64_t, PyObject*, std::vector<Register>>, Register> shared_;
};

// What a step that gives a value gives for these. Null if it finds nothing.
Py load(const Step& step, const Py& subject, std::span<const Py> operands);
// "float32[2, 3]"
std::string to_string(const Form& form);

}  // namespace relight::python::capture
