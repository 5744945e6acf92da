// What the specialiser makes of a run of instructions: what it assumed, a pure graph of the tensor work,
// and how to hand the results back to the interpreter.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "interp/program.h"
#include "ir/shape_context.h"

namespace rl::passes {

// A value that the region reads from outside, and what it assumes of it.
struct Source {
  enum class Access : uint8_t {
    Register,
    Slot,
    Item,
    DictKey,
    DictValue,
    // Of a tensor, in a method that uses autograd.
    RequiresGrad,  // as a leaf; None if the tensor was computed from one that does
    Grad,
  };
  enum class Check : uint8_t {
    Equal,      // to `expected`
    Weight,     // the same view of the same buffer as `expected`, which the graph holds as a constant
    Tensor,     // of `dtype` and rank `count`; an input of the graph
    Scalar,     // of `kind`; a symbol
    Container,  // of `kind`, with `count` items
    Object,     // of class `type`
    Same,       // is the source numbered `count`
  };

  Access access;
  int64_t index;      // the register, or the position in the parent
  size_t parent = 0;  // an earlier source
  uint64_t path = 0;  // names this place from one specialisation to the next

  Check check = Check::Equal;
  Value expected;
  Value::Kind kind = Value::Kind::None;
  DType dtype = DType::Float32;
  size_t count = 0;
  const Class* type = nullptr;
  // A scalar's symbol, or the first of a tensor's: its sizes, then its strides.
  size_t slot = 0;
  bool is_written = false;
};

// A symbol that an operator computes from earlier ones.
struct Derivation {
  const ops::Operator* op;
  Values arguments;
  size_t slot;
};

// One step in rebuilding the values that outlive the region. It refers to earlier ones by number.
struct Result {
  enum class Kind : uint8_t {
    Scalar,  // `value`, which may be a stand-in
    Source,  // the source numbered `index`
    Output,  // the graph's output `index`, in new memory laid out as `spec`
    View,    // `spec`, over the tensor parts[0]
    List,
    Tuple,
    Dict,    // parts are keys and values in turn
    Object,  // of class `type`
  };

  Kind kind;
  Value value;
  size_t index = 0;
  std::optional<ir::TensorSpec> spec;
  std::vector<size_t> parts;
  const Class* type = nullptr;
};

struct Region {
  struct RegisterWrite {
    interp::Register target;
    size_t result;
  };
  struct AttributeWrite {
    size_t object;  // a source
    size_t slot;
    size_t result;
  };
  struct DictWrite {
    size_t dict;  // a result, as is the next
    size_t entries;
  };
  struct MarkWrite {
    size_t tensor;  // a result, as is the next
    size_t grad;
    bool requires_grad;
  };
  struct TensorWrite {
    size_t input;  // of the graph
    size_t output;
  };

  // The instructions that it stands for.
  size_t begin = 0;
  size_t end = 0;
  // Whether it ends where an operator rejected its arguments, which other arguments might not.
  bool ends_at_error = false;

  std::vector<Source> sources;
  std::vector<std::pair<size_t, size_t>> distinct_sources;
  std::optional<bool> grad_mode;
  bool uses_autograd = false;
  // Set if its results lose their histories, which is right only when this is the method called from outside.
  const interp::Code* ended_call = nullptr;
  std::vector<Derivation> derivations;

  // No control flow and no writes. Its inputs are the sources with Check::Tensor, in order, and its
  // shape context holds the guards on symbols.
  std::unique_ptr<ir::Graph> graph;

  std::vector<Result> results;
  std::vector<RegisterWrite> register_writes;
  std::vector<AttributeWrite> attribute_writes;
  std::vector<DictWrite> dict_writes;
  std::vector<TensorWrite> tensor_writes;
  std::vector<MarkWrite> mark_writes;
  std::optional<bool> last_grad_mode;
  interp::RegisterList dead_registers;
};

}  // namespace rl::passes
