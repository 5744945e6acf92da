// Finds what a small method does to tensors in eval mode, to see whether it is one of torch.nn's.
#pragma once

#include <optional>

#include "ir/unit.h"

namespace rl::pytorch {

struct Term {
  enum class Kind : uint8_t {
    Unknown,
    Constant,
    Input,     // the argument at `index`
    Field,     // the module's own tensor, whose name is `value`
    Result,    // result number `index` of the step `value`
    Sequence,  // a list or a tuple of `items`
  };

  bool is(Kind other) const { return kind == other; }
  bool is_none() const { return is(Kind::Constant) && value.is_none(); }
  bool is_result(size_t step, size_t position = 0) const {
    return is(Kind::Result) && value.to_int() == static_cast<int64_t>(step) && index == position;
  }

  Kind kind = Kind::Unknown;
  Value value;
  size_t index = 0;
  std::vector<Term> items;
};

// An operator that makes or writes a tensor, or has some other effect.
struct Step {
  const ir::Node* node;
  std::vector<Term> arguments;
};

struct Summary {
  std::vector<Step> steps;
  Term result;
  size_t input_count = 0;
  bool reads_training = false;
};

// Parameters with defaults take them, and checks are taken to pass. Nothing if the steps depend on the
// inputs.
std::optional<Summary> summarize(const Object& module, const ir::Function& method);

}  // namespace rl::pytorch
