// Where gradient rules are declared, as TorchScript text. Each file in rules/ adds one family's.
#pragma once

#include <mutex>
#include <unordered_map>

#include "autodiff/rule.h"

namespace rl::autodiff {

// The gradient of one parameter, or a tuple of those of several, whose names spaces separate. The text is an
// expression or a function's body, and may use:
//   the operator's parameters, with `self` standing for the first if none has that name;
//   NAME_sizes, which does not count as reading the tensor or the list of tensors NAME;
//   result and grad, for the first result; result1, and the optional grad0, grad1 and so on, for any.
// What it gives is summed over the axes that the parameter was broadcast along, and cast to its dtype.
struct Formula {
  std::string parameters;
  std::string text;
};

// The text for a gradient that is zero, which is then not computed.
inline constexpr const char* kZero = "";

// A formula as a composite, for one overload.
struct BoundFormula {
  struct Operand {
    enum class Kind : uint8_t { Argument, Sizes, Result, Gradient } kind;
    size_t index;
  };

  std::vector<size_t> parameters;
  Mask targets = 0;
  Reads reads;
  std::vector<Operand> operands;
  ops::Operator composite;  // has no body if the gradient is zero
};

struct OperatorRule {
  bool is_constant = false;
  std::vector<BoundFormula> formulas;
  std::optional<ops::Operator> decomposition;
};

// `names` has spaces between names like "mul", "pow.Scalar" or "relight::index". One without an overload
// serves all the overloads that are not named elsewhere.
class RuleTable {
 public:
  RuleTable();

  void rule(std::string_view names, std::vector<Formula> formulas);
  // For operators whose results do not depend smoothly on their arguments' elements.
  void constant(std::string_view names);
  // See differentiable_form().
  void decomposition(std::string_view names, std::string body);
  // A composite that formulas share. Its name is gradient::NAME, and they call it as ops.gradient.NAME.
  static void helper(std::string_view schema, std::string_view body);

  // Null if the operator has no entry. Safe from any thread.
  const OperatorRule* find(const ops::Operator& op) const;

 private:
  struct Declared {
    bool is_constant = false;
    std::vector<Formula> formulas;
    std::string decomposition;
  };
  struct Overloads {
    std::unordered_map<std::string, Declared> declared;
    mutable std::once_flag once;
    mutable std::unordered_map<const ops::Operator*, OperatorRule> bound;
  };

  void declare(std::string_view names, const Declared& declared);
  static void bind(Symbol kind, const Overloads& overloads);

  std::unordered_map<Symbol, Overloads> by_kind_;
};

// Made on first use, so that models which ask for no gradient never pay for it.
const RuleTable& rule_table();

void add_activation_rules(RuleTable& table);
void add_elementwise_rules(RuleTable& table);
void add_indexing_rules(RuleTable& table);
void add_matrix_rules(RuleTable& table);
void add_product_rules(RuleTable& table);
void add_recurrent_rules(RuleTable& table);
void add_reduction_rules(RuleTable& table);
void add_view_rules(RuleTable& table);
void add_window_rules(RuleTable& table);

}  // namespace rl::autodiff
