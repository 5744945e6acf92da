// Turns a batch into IR, and that into the steps of a plan.
#pragma once

#include "lazy/batch.h"
#include "runtime/schedule.h"

namespace rl::lazy {

// Whether a plan could read the operation's numbers as it runs, rather than be compiled for them.
bool may_take_changing_numbers(const Operation& operation);
inline bool is_real_number(const Value& value) { return value.is_float() || value.is_int(); }

// How a plan gets one of those numbers.
enum class Passing : uint8_t {
  Constant,
  InputIfFast,  // unless the operator would lose its fused form, as x ** 2 would
  Input,        // unless the operator cannot take it so
};

struct NumberInput {
  size_t number;  // among the batch's
  DType dtype;
  bool checks_range;

  Tensor tensor_of(const Value& value) const;
};

struct Compiled {
  // Its inputs are the batch's and then `numbers`. Its outputs are contiguous.
  runtime::Schedule schedule;
  std::vector<NumberInput> numbers;
};

// `passing` has an entry for each real number of each operation that may take changing ones, in order.
Compiled compile(const Batch& batch, std::span<const Passing> passing);

// Runs the operations one at a time, and throws the error of the first that fails, with its line.
void find_failure(const Batch& batch);

}  // namespace rl::lazy
