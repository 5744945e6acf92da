// Checks that a call's arguments are such as the program was exported for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/pt2/numbers.h"
#include "frontend/pt2/trees.h"

namespace rl::pt2 {

class Assumptions {
 public:
  explicit Assumptions(Emitter& emitter) : emitter_(emitter) {}

  // `meta` is the file's TensorMeta, and `size` its SymInt.
  void expect_tensor(const Leaf& argument, const Json& meta);
  void expect_int(const Leaf& argument, const Json& size);
  void expect_constant(const Leaf& argument, const Value& value);
  // Once every argument has been seen: finds the symbols' values, and checks the sizes and their ranges.
  void check_sizes(const Json& range_constraints);
  // A guard is Python source about `L`, which `arguments` describes.
  void check_guard(const std::string& guard, const Tree& arguments, const std::vector<Leaf>& leaves);

  // The value of a SymInt. Null if it has a symbol that no argument determines.
  Var* evaluate(const Json& size);

 private:
  struct Size {
    Leaf seen;  // named like "dimension 0 of x"
    Formula formula;
  };

  std::vector<std::string> unknown_symbols(const Formula& formula) const;
  Var* evaluate(const Formula& formula);
  void solve(const Size& size, const std::string& symbol);
  void check_size(const Size& size);
  void check_range(const std::string& expression, const Json& range);

  Emitter& emitter_;
  std::vector<Size> sizes_;
  // Each symbol's value, with the name of the size that it came from.
  std::map<std::string, Leaf> symbols_;
};

}  // namespace rl::pt2
