// C callbacks as operators.
#include "api/c/operators.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/c/boundary.h"
#include "relight/plugin.h"

struct relight_shapes {
  std::vector<relight::TensorSpec> contents;
};

namespace rl::api::c {
namespace {

// Of the plugin that this thread is loading.
thread_local std::exception_ptr* first_refusal = nullptr;

template <class Body>
relight_status attempt_registration(const char* function, Body body) {
  return attempt(function, [&] {
    try {
      body();
    } catch (...) {
      if (first_refusal && !*first_refusal) *first_refusal = std::current_exception();
      throw;
    }
  });
}

// Handles that last for one callback.
class Lent {
 public:
  template <class T>
  explicit Lent(relight::Span<T> values) : handles_(values.size()), pointers_(values.size()) {
    for (const T& value : values) pointers_.add(&handles_.add({value}));
  }

  relight_value* const* data() const { return pointers_.data(); }
  int64_t size() const { return std::ssize(pointers_.items()); }
  bool has(const relight_value* handle) const { return std::ranges::count(pointers_.items(), handle) != 0; }

 private:
  Few<relight_value> handles_;
  Few<relight_value*> pointers_;
};

template <class Callback>
void call_back(Callback callback) {
  const int64_t earlier = failure_count();
  const relight_status status = callback();
  if (status == RELIGHT_OK) return;
  if (failure_count() != earlier) throw relight::Error(relight_last_error());
  throw relight::Error(fmt::format("the callback returned the status {}", status));
}

relight::ShapeRule wrap_rule(relight_shape_rule rule, void* context) {
  return [=](relight::Span<relight::Value> values) {
    const Lent arguments(values);
    relight_shapes shapes;
    call_back([&] { return rule(context, arguments.data(), arguments.size(), &shapes); });
    return shapes.contents;
  };
}

relight::Kernel wrap_kernel(relight_kernel kernel, void* context) {
  return [=](relight::Span<relight::Value> values, relight::Span<relight::Tensor> tensors) {
    const Lent arguments(values);
    const Lent results(tensors);
    call_back(
        [&] { return kernel(context, arguments.data(), arguments.size(), results.data(), results.size()); });
  };
}

relight::OperatorFunction wrap_function(relight_function function, void* context) {
  return [=](relight::Span<relight::Value> values) {
    const Lent arguments(values);
    relight_value* result = nullptr;
    std::unique_ptr<relight_value> owned;
    call_back([&] {
      const relight_status status = function(context, arguments.data(), arguments.size(), &result);
      if (!arguments.has(result)) owned.reset(result);
      return status;
    });
    return result ? result->contents : relight::Value();
  };
}

}  // namespace

void enter_plugin(void (*entry_point)()) {
  std::exception_ptr refusal;
  std::exception_ptr* const outer = std::exchange(first_refusal, &refusal);
  try {
    entry_point();
  } catch (...) {
    refusal = std::current_exception();
  }
  first_refusal = outer;
  if (refusal) std::rethrow_exception(refusal);
}

}  // namespace rl::api::c

namespace c = rl::api::c;

relight_status relight_shapes_add(relight_shapes* shapes, relight_dtype dtype, const int64_t* shape,
                                  int64_t rank) {
  return c::attempt(__func__, [&] {
    const std::span sizes = c::array_of(shape, rank, "shape");
    c::contents_of(shapes, "shapes").push_back({c::dtype_from(dtype), {sizes.begin(), sizes.end()}});
  });
}

relight_status relight_register_kernel(const char* schema, relight_shape_rule rule, relight_kernel kernel,
                                       void* context) {
  return c::attempt_registration(__func__, [&] {
    relight::register_operator(c::present(schema, "schema"), c::wrap_rule(c::present(rule, "rule"), context),
                               c::wrap_kernel(c::present(kernel, "kernel"), context));
  });
}

relight_status relight_register_function(const char* schema, relight_function function, void* context) {
  return c::attempt_registration(__func__, [&] {
    relight::register_operator(c::present(schema, "schema"),
                               c::wrap_function(c::present(function, "function"), context));
  });
}

relight_status relight_load_plugin(const char* path) {
  return c::attempt(__func__, [&] { relight::load_plugin(c::present(path, "path")); });
}
