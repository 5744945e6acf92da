// What flows through a program in place of values while its layer graph is built. An int's stand-in is
// ir::SymbolicInt; lists, tuples, dicts and objects are real ones that hold stand-ins.
#pragma once

#include "export/build/prover.h"
#include "export/build/refusal.h"
#include "export/layer_graph.h"
#include "ir/symbolic.h"

namespace rl::layers {

template <class T>
Value as_value(const Ref<T>& capsule) {
  return Value(Ref<Capsule>(capsule));
}

// The type of a value of the graph. A size that is left open gets a symbol of its own.
struct Sketch {
  static Sketch tensor(DType dtype, const ir::Shape& sizes) {
    return {.dtype = dtype, .sizes = {sizes.begin(), sizes.end()}};
  }
  static Sketch number(DType dtype, bool from_data) {
    return {.kind = Type::Kind::Number, .dtype = dtype, .from_data = from_data};
  }

  Type::Kind kind = Type::Kind::Tensor;
  DType dtype = DType::Float32;
  std::vector<std::optional<Dim>> sizes;
  bool is_list = false;
  // Whether tensors' elements decide the number, the open sizes or the list's length.
  bool from_data = false;
};

// What a tensor and its views share.
struct SharedMemory : Capsule {
  explicit SharedMemory(ValueId value) : contents(value) {}
  std::string describe() const override { return "memory"; }

  Value contents;  // a ValueId, or an Inexpressible
};

// What PyTorch's strides would be, which decides whether reshape and contiguous copy.
enum class Packing : uint8_t { Contiguous, Scattered, Unknown };

// Its spec is always contiguous.
struct TensorStandIn : ir::SymbolicTensor {
  TensorStandIn(DType dtype, const ir::Shape& sizes, Value memory);

  Value memory;
  Packing packing = Packing::Unknown;
  // If its first size is 0, it stands for a tensor of shape [0], as state often does before the first call.
  bool may_be_blank = false;
  bool has_views = false;
  Ref<Counted> gradient_record;

  // A view is taken of its parent again after each write. Without an operator it shows all of the parent.
  Ref<TensorStandIn> parent;
  const ops::Operator* view = nullptr;
  Values view_arguments;  // after the parent
  ir::Origin origin;
  // The view's value, and the memory's contents of which that was taken.
  std::optional<std::pair<ValueId, ValueId>> cached;
};

// A float or a bool.
struct NumberStandIn : ir::SymbolicSlot {
  NumberStandIn(ir::ShapeContext& context, const Value& hint, ValueId value)
      : SymbolicSlot(context, context.add_slot(hint)), value(value) {}

  ValueId value;
  // For a bool: what holds if it is true.
  std::optional<Decision> meaning;
};

// The only item of a list whose length varies.
struct RuntimeItems : Capsule {
  explicit RuntimeItems(ValueId list) : list(list) {}
  std::string describe() const override { return "items that vary"; }

  ValueId list;
};

struct MaybeNone : Capsule {
  MaybeNone(Value is_set, Value contents) : is_set(std::move(is_set)), contents(std::move(contents)) {}
  std::string describe() const override { return "a value that may be None"; }

  Value is_set;
  Value contents;
};

// It does no harm until something uses it.
struct Inexpressible : Capsule {
  explicit Inexpressible(Refusal refusal, bool is_whole = false)
      : refusal(std::move(refusal)), is_whole(is_whole) {}
  std::string describe() const override { return "an unknown value"; }

  Refusal refusal;
  // Whether it is the only item of a list or a dict, and stands for all of the contents.
  bool is_whole;
};

inline TensorStandIn* tensor_in(const Value& value) { return value.capsule<TensorStandIn>(); }
// Throws unless the value is a tensor's stand-in.
TensorStandIn& tensor_of(const Value& value);
// Null unless the value is a list whose length varies.
const RuntimeItems* runtime_items_of(const Value& value);
// Null unless the value, or all of its contents, cannot be expressed.
const Inexpressible* inexpressible_in(const Value& value);
// Throws the refusal of such a value.
void require_expressible(const Value& value);

// Visits the value and whatever its lists, tuples and dicts hold.
void for_each_part(const Value& value, FunctionRef<void(const Value&)> visit);
// Bool, Int64 or Float64 for a real number or its stand-in.
std::optional<DType> number_dtype(const Value& value);
// Like identical(), but a list is only itself.
bool is_same_value(const Value& a, const Value& b);

}  // namespace rl::layers
