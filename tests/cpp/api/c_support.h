// Calls the C interface from tests, which own their handles through these.
#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "relight/c_api.h"

namespace c_support {

inline void free_handle(relight_value* handle) { relight_value_free(handle); }
inline void free_handle(relight_module* handle) { relight_module_free(handle); }
inline void free_handle(relight_method* handle) { relight_method_free(handle); }
inline void free_handle(relight_options* handle) { relight_options_free(handle); }
inline void free_handle(relight_limits* handle) { relight_limits_free(handle); }

template <class Handle>
class Owned {
 public:
  explicit Owned(Handle* handle) : handle_(handle, [](Handle* last) { free_handle(last); }) {}
  operator Handle*() const { return handle_.get(); }

 private:
  std::shared_ptr<Handle> handle_;
};

using OwnedValue = Owned<relight_value>;
using OwnedModule = Owned<relight_module>;
using Handles = std::vector<relight_value*>;

inline void ok(relight_status status) {
  if (status != RELIGHT_OK) throw std::runtime_error(relight_last_error());
}

// Calls a function whose last parameter is its result, and gives that.
template <class Result, class Function, class... Arguments>
Result ask(Function function, const Arguments&... arguments) {
  Result result{};
  ok(function(arguments..., &result));
  return result;
}

template <class Handle = relight_value, class Function, class... Arguments>
Owned<Handle> make(Function function, const Arguments&... arguments) {
  return Owned<Handle>(ask<Handle*>(function, arguments...));
}

MATCHER_P2(FailsWith, status, part, "") {
  *result_listener << relight_last_error();
  return arg == status && std::string_view(relight_last_error()).find(part) != std::string_view::npos;
}

inline OwnedValue string_value(std::string_view text) {
  return make(relight_value_string, text.data(), std::ssize(text));
}

inline OwnedValue dict_value(const std::string& key, relight_value* item) {
  return make(relight_value_dict, Handles{string_value(key)}.data(), &item, 1);
}

inline OwnedValue borrowed_floats(float* data, const std::vector<int64_t>& shape) {
  return make(relight_tensor_borrow, data, RELIGHT_FLOAT32, shape.data(), nullptr, std::ssize(shape), nullptr,
              nullptr);
}

inline std::string text_in(relight_value* value) {
  std::string text(ask<int64_t>(relight_value_length, value), '?');
  ok(relight_value_to_string(value, text.data(), std::ssize(text) + 1));
  return text;
}

inline std::vector<double> elements_in(relight_value* tensor) {
  std::vector<double> elements(ask<int64_t>(relight_tensor_numel, tensor));
  ok(relight_tensor_read(tensor, RELIGHT_FLOAT64, elements.data(), std::ssize(elements)));
  return elements;
}

inline std::vector<OwnedValue> items_in(relight_value* value) {
  Handles items(ask<int64_t>(relight_value_length, value));
  ok(relight_value_to_items(value, items.data(), std::ssize(items)));
  return {items.begin(), items.end()};
}

inline OwnedModule defined(const char* source, relight_value* attributes = nullptr) {
  const auto module = make<relight_module>(relight_module_create, "m", attributes, nullptr);
  ok(relight_module_define(module, source));
  return module;
}

inline OwnedValue call_module(relight_module* module, const Handles& arguments,
                              relight_value* keywords = nullptr) {
  return make(relight_module_call, module, arguments.data(), std::ssize(arguments), keywords);
}

}  // namespace c_support
