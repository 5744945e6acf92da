// Arrays whose work is recorded until a value is needed, and then fused and run. See docs/lazy.md.
//
// Any thread may use any array or graph: they take turns in the graph. Only assigning to one Array object
// while another thread reads that object is a race, as it is for a shared_ptr.
#pragma once

#include <memory>
#include <optional>

#include "relight/module.h"

namespace relight::detail {
struct LazyAccess;
}

namespace relight::lazy {

// A value that never changes: `a += b` gives `a` a new one, and copies of `a` keep the old.
class RELIGHT_API Array {
 public:
  // Copies the elements, into the default graph.
  explicit Array(const Tensor& tensor);
  // Throws unless is_array(value).
  explicit Array(Value value);
  // A value of kind Opaque. A method that is given one records its work, and returns arrays.
  operator const Value&() const { return value_; }

  DType dtype() const;
  std::span<const int64_t> shape() const;
  // Computes the elements if that is still to do. A write to the tensor does not reach the array.
  Tensor evaluate() const;

  // Along the first axis: one position, an array of positions, or a mask.
  Array operator[](const Value& index) const;
  Array slice(int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
              int64_t step = 1) const;

 private:
  Value value_;
};

RELIGHT_API bool is_array(const Value& value);

// One side is an array, and the other an array, a tensor or a number. They broadcast, and promote as in
// PyTorch.
RELIGHT_API Array operator+(const Value& left, const Value& right);
RELIGHT_API Array operator-(const Value& left, const Value& right);
RELIGHT_API Array operator*(const Value& left, const Value& right);
RELIGHT_API Array operator/(const Value& left, const Value& right);
RELIGHT_API Array operator-(const Array& array);
inline Array& operator+=(Array& left, const Value& right) { return left = left + right; }
inline Array& operator-=(Array& left, const Value& right) { return left = left - right; }
inline Array& operator*=(Array& left, const Value& right) { return left = left * right; }
inline Array& operator/=(Array& left, const Value& right) { return left = left / right; }

// All the overloads of one name in docs/operators.md. Keeping one saves looking the name up again.
class RELIGHT_API Operator {
 public:
  // "relu", "aten::relu" or "torchvision::nms". Throws if there is none.
  Operator(std::string_view name);
  Operator(const char* name) : Operator(std::string_view(name)) {}

 private:
  friend detail::LazyAccess;
  std::shared_ptr<const void> overloads_;
};

// Records an operator in its arrays' graph, or else in the default one. Each tensor of the result is an
// array. No argument changes: an in-place operator such as add_ returns what it would have stored.
RELIGHT_API Value call(const Operator& op, Span<Value> arguments, Span<Keyword> keywords = {});

// Computes these arrays together.
RELIGHT_API void sync(Span<Array> arrays);

// The gradient of the sum of y's elements with respect to each of xs. Zeros where none flows.
RELIGHT_API std::vector<Array> grad(const Array& y, Span<Array> xs);
// The same elements, with no gradient flowing back through them.
RELIGHT_API Array stop_grad(const Array& array);

// While one lives, no gradient flows through what this thread records.
class RELIGHT_API NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();
};

struct Stats {
  int64_t held = 0;  // arrays
  int64_t variables = 0;
  int64_t operations = 0;
  int64_t bytes = 0;         // of the variables' buffers
  int64_t compilations = 0;  // since the graph was made
};

// A variable or an operation.
struct NodeInfo {
  int64_t id = 0;  // in the order of creation, and never used again
  bool is_variable = false;
  std::string name;    // "float32[2, 3]", "aten::mul", or "array" for the making of a leaf
  std::string source;  // an operation's "train.py:12:8", where it is known
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  int64_t holders = 0;
  int64_t forward = 0;
  int64_t backward = 0;
  int64_t pending = 0;
  bool is_finished = false;
  bool is_stop_grad = false;
  bool has_buffer = false;
};

using NamedArrays = std::vector<std::pair<std::string, Array>>;

// A handle to a graph, which lives while a handle or an array of it does. Arrays of two graphs do not mix.
class RELIGHT_API Graph {
 public:
  Graph();

  // Copies the elements.
  Array array(const Tensor& tensor) const;
  // For an operator that takes no array, such as zeros.
  Value call(const Operator& op, Span<Value> arguments, Span<Keyword> keywords = {}) const;
  // While these arrays are held, calls of the module on arrays read its parameters through them.
  NamedArrays parameters(const Module& module) const;

  // Computes every held array.
  void sync() const;

  // One line for each count that differs from what the held arrays imply, and for each leaked node.
  std::vector<std::string> check_graph() const;
  // Every living node, oldest first.
  std::vector<NodeInfo> dump_graphs() const;
  std::string dump_graphviz() const;
  Stats stats() const;

  // Zero, as at first, means the cores that the process may use.
  void set_threads(int threads) const;
  // Whether each sync ends with check_graph(), and throws what that finds.
  void set_check_at_sync(bool enabled) const;

 private:
  friend detail::LazyAccess;
  std::shared_ptr<void> graph_;
};

RELIGHT_API const Graph& default_graph();

// Module::load_state_dict for values that may be arrays. An array that goes into a parameter stands for it
// from then on, as those from Graph::parameters() do.
RELIGHT_API void load_state_dict(const Module& module, Span<Keyword> state, bool strict = true);

}  // namespace relight::lazy
