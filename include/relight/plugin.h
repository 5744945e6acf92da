// Operators that Relight lacks, supplied by its user.
#pragma once

#include "relight/module.h"

namespace relight {

struct TensorSpec {
  DType dtype;
  std::vector<int64_t> shape;
};

// Each of these gets one argument for each parameter of the schema, in order. Several models may call it
// at once. It reports a fault by throwing a std::exception.

// Describes each result. Its tensors show only their dtype and shape: their elements are all zero.
using ShapeRule = std::function<std::vector<TensorSpec>(Span<Value> arguments)>;
// Sets every element of the results. All tensors are contiguous, and valid only until it returns. It may be
// skipped or repeated, so it must depend on nothing but its arguments.
using Kernel = std::function<void(Span<Value> arguments, Span<Tensor> results)>;
// Returns the result, a tuple of several, or None. Its tensors have any strides, and are read-only unless
// the schema marks them as in "Tensor(a!) x".
using OperatorFunction = std::function<Value(Span<Value> arguments)>;

// These add an operator for the rest of the process, so call them before loading a model that uses it.
// `schema` is in PyTorch's notation: "myops::scale(Tensor x, float by) -> Tensor". Its name must be free.

// For an operator that returns new tensors. It becomes a step of compiled plans.
RELIGHT_API void register_operator(std::string_view schema, ShapeRule rule, Kernel kernel);
// For any other, such as one whose shapes depend on elements. It runs between plans, once for each use.
RELIGHT_API void register_operator(std::string_view schema, OperatorFunction function);

// Loads a shared library and calls its relight_register_operators(), unless that has been done.
RELIGHT_API void load_plugin(const std::filesystem::path& path);

// For the Python package alone. It may change in any release.
namespace detail {

struct Overload {
  std::string schema;
  OperatorFunction function;
};
using Resolver = std::function<std::vector<Overload>(const std::string& operator_name)>;

// The model asks `fallback`, unless it is empty, for the operators that Relight lacks.
RELIGHT_API Module load(const std::filesystem::path& path, const Options& options, const Resolver& fallback);
RELIGHT_API Module load(std::span<const std::byte> bytes, const Options& options, const Resolver& fallback);
// Those of them that have run, in the model or its clones.
RELIGHT_API std::vector<std::string> fallback_operators(const Module& model);

}  // namespace detail
}  // namespace relight

// A plugin defines this, and registers its operators in it.
extern "C" RELIGHT_API void relight_register_operators();
