// What a recorder has seen.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/origin.h"
#include "ir/symbolic.h"
#include "ops/operator.h"
#include "relight/detail/capture.h"

namespace rl::api::capture {

using namespace relight::detail::capture;

// What a tensor and its views share.
struct Memory {
  std::optional<size_t> base;
  bool is_input = false;
  bool is_written = false;
  bool requires_grad = false;
};

struct StandIn : ir::SymbolicTensor {
  StandIn(const ir::TensorSpec& spec, std::shared_ptr<Memory> memory)
      : SymbolicTensor(spec), memory(std::move(memory)) {}

  bool requires_grad() const { return memory->requires_grad && !is_detached; }

  std::shared_ptr<Memory> memory;
  bool is_detached = false;
  std::optional<size_t> variable;
};

// A call, with one argument for each parameter. Those that were left out are absent.
struct Bound {
  const ops::Operator* op = nullptr;
  std::vector<std::optional<Term>> arguments;
};

struct Recorded : Bound {
  Term result;
  std::vector<size_t> reads;  // variables
  std::vector<size_t> makes;
  std::vector<size_t> writes;  // bases
  bool may_refuse_elements = false;
  bool grad_enabled = false;
  ir::Origin origin;
};

struct Tape {
  struct Entry {
    Ref<StandIn> tensor;  // null for a number
    std::string name;     // of an input
    bool is_input = false;
    bool gains_by_packing = false;
  };

  size_t base_of(size_t variable) const {
    return variables[variable].tensor ? variables[variable].tensor->memory->base.value() : variable;
  }

  std::vector<Entry> variables;
  std::vector<Recorded> calls;
  std::vector<std::shared_ptr<const ir::Frame>> frames;
};

// The part of a tape that some variables need.
struct Slice {
  std::vector<const Recorded*> calls;
  std::vector<size_t> inputs;
  // Results that nobody reads, which must be computed all the same because computing them may raise.
  std::vector<size_t> unread;
};

enum class Effects : uint8_t { Dropped, Kept };
Slice slice_of(const Tape& tape, const std::vector<size_t>& outputs, Effects effects);

// Picks the overload that PyTorch's Python bindings would. Throws if there is none.
Bound bind(const Call& call);
// For a term that holds no variable, or whose variables `variable` gives.
Value value_of(const Term& term, FunctionRef<Value(const Term&)> variable);
void for_each_variable(const Term& term, FunctionRef<void(size_t)> visit);

struct Outcome {
  Value result;
  std::vector<std::shared_ptr<Memory>> written;
  bool may_refuse_elements = false;
};

// Applies an operator to stand-ins.
Outcome infer(const ops::Operator& op, const Values& arguments, bool grad_enabled);

relight::Module flat_module(const Tape& tape, const std::vector<size_t>& outputs,
                            const relight::Options& options);
relight::Module gradient_module(const Tape& tape, const std::vector<size_t>& inputs,
                                const std::vector<size_t>& outputs, const relight::Options& options);
relight::Module tree_module(const Tape& tape, const std::vector<size_t>& inputs, const Term& result,
                            const std::vector<Attribute>& attributes, const relight::Options& options);

}  // namespace rl::api::capture
