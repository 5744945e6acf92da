// A user's shape rule and kernel, as an operator that plans can hold.
#include "api/copies.h"
#include "api/custom_operator.h"

namespace rl::api {
namespace {

using Kind = ir::Type::Kind;

// A user's rule reads plain numbers, so every symbol in its arguments is pinned.
Value without_elements(const Value& value) {
  if (value.is_sequence()) return map_items(value, &without_elements);
  if (ir::kind_of(value) != Value::Kind::Tensor) return ir::pinned(value);
  const ir::TensorSpec spec = ir::spec_of(value);
  Sizes sizes;
  for (const ir::Dim size : spec.sizes) sizes.push_back(size.pin());
  alignas(16) static std::byte zero[16];
  return Tensor(Storage::borrow(zero, sizeof(zero), false, {}), spec.dtype, sizes, Sizes(sizes.size(), 0));
}

ops::Specs apply_rule(const relight::ShapeRule& rule, ops::Args args, size_t result_count) {
  std::vector<relight::Value> arguments;
  for (size_t i = 0; i < args.size(); ++i) arguments.push_back(plain_argument(without_elements(args[i])));
  const std::vector<relight::TensorSpec> described = call_user([&] { return rule(arguments); });
  if (described.size() != result_count) {
    fail("the shape rule describes {} results, but the schema has {}", described.size(), result_count);
  }
  ops::Specs specs;
  for (const auto& [dtype, shape] : described) {
    const Sizes sizes(shape.begin(), shape.end());
    if (sizes.size() > kMaxRank || std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
      fail("the shape rule gives the impossible shape {}", sizes);
    }
    element_count(sizes);  // which refuses an overflow
    specs.emplace_back(dtype_from_code(static_cast<int64_t>(dtype)), ir::to_shape(sizes));
  }
  return specs;
}

// One use of a kernel. The user gets windows on the real tensors, so that nothing done to a handle
// reaches the plan's storages, and a call allocates nothing.
class BoundKernel {
 public:
  BoundKernel(const relight::Kernel& kernel, ops::Args args, ops::Outputs outputs, ops::Steps& steps)
      : kernel_(kernel) {
    const auto readable = [&](const Tensor& tensor) { return add_window(steps.contiguous(tensor), false); };
    for (size_t i = 0; i < args.size(); ++i) {
      arguments_.push_back(plain_argument(map_tensors(args[i], readable)));
    }
    for (const Tensor& output : outputs) results_.push_back(Access::tensor(add_window(output, true)));
  }

  void operator()() const {
    for (const auto& [real, shown, is_result] : windows_) {
      shown->place(is_result ? real.mutable_data() : real.data());
    }
    call_user([&] { kernel_(arguments_, results_); });
  }

 private:
  struct Window {
    Tensor real;
    Ref<Storage> shown;
    bool is_result;
  };

  Tensor add_window(const Tensor& real, bool is_result) {
    if (real.numel() == 0) return Tensor::empty(real.dtype(), real.sizes());
    const size_t bytes = real.numel() * element_size(real.dtype());
    Ref<Storage> shown = is_result ? Storage::unplaced(bytes) : Storage::borrow(nullptr, bytes, false, {});
    windows_.push_back({real, shown, is_result});
    return {std::move(shown), real.dtype(), real.sizes(), contiguous_strides(real.sizes())};
  }

  const relight::Kernel& kernel_;
  std::vector<Window> windows_;
  std::vector<relight::Value> arguments_;
  std::vector<relight::Tensor> results_;
};

void check_takes_rule(const ir::Schema& schema) {
  const auto is_new_tensor = [](const ir::Parameter& result) {
    return result.type->is(Kind::Tensor) && !result.aliased;
  };
  if (schema.results.empty() || !std::ranges::all_of(schema.results, is_new_tensor)) {
    fail("{} cannot have a shape rule, since it does not return only new tensors", schema.name);
  }
  for (const ir::Parameter& parameter : schema.parameters) {
    if (parameter.aliased) {
      fail("{} cannot have a shape rule, since it writes or shares '{}'", schema.name, parameter.name);
    }
    if (involves(*parameter.type, Kind::Dict) || involves(*parameter.type, Kind::Any)) {
      fail("{} cannot have a shape rule, since '{}' is {}", schema.name, parameter.name, *parameter.type);
    }
  }
}

}  // namespace

std::unique_ptr<ops::CustomOperator> kernel_operator(std::string_view schema, relight::ShapeRule rule,
                                                     relight::Kernel kernel) {
  auto op = declared_operator(schema);
  check_takes_rule(*op);
  op->form = ops::Operator::Form::Kernel;
  op->rule = [rule = std::move(rule), count = op->results.size()](ops::Args args) {
    return apply_rule(rule, args, count);
  };
  op->binder = [kernel = std::move(kernel)](ops::Args args, ops::Outputs outputs, ops::Steps& steps) {
    steps.add(BoundKernel(kernel, args, outputs, steps));
  };
  return op;
}

}  // namespace rl::api
