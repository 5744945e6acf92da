// What lies behind the C handles, and how pointers and exceptions cross between C and C++.
#pragma once

#include <memory_resource>

#include "relight/c_api.h"
#include "relight/limits.h"
#include "relight/module.h"

struct relight_value {
  relight::Value contents;
};
struct relight_module {
  relight::Object contents;
};
struct relight_method {
  relight::Method contents;
};
struct relight_options {
  relight::Options contents;
};

namespace rl::api::c {

// A call that breaks the header's rules.
struct Misuse : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

// Makes the current exception this thread's last error.
relight_status record_exception(const char* function) noexcept;

// How many failures this thread has recorded.
int64_t failure_count();

// Holds the limits that this thread uses, if any, for one call.
class ThreadLimits {
 public:
  ThreadLimits();

 private:
  std::shared_ptr<const std::atomic<bool>> cancelled_;
  std::optional<relight::LimitScope> scope_;
};

// Every C function that can fail runs inside this.
template <class Body>
relight_status attempt(const char* function, Body body) noexcept {
  try {
    const ThreadLimits limits;
    body();
    return RELIGHT_OK;
  } catch (...) {
    return record_exception(function);
  }
}

[[noreturn]] void refuse_null(const char* name);
// Throws unless the caller's array has room for exactly as many as there are.
void check_length(const char* name, int64_t given, int64_t actual);

template <class T>
T* present(T* pointer, const char* name) {
  if (!pointer) refuse_null(name);
  return pointer;
}

template <class Handle>
auto& contents_of(Handle* handle, const char* name) {
  return present(handle, name)->contents;
}

void check_array(const void* first, int64_t count, const char* name);

template <class T>
std::span<T> array_of(T* first, int64_t count, const char* name) {
  check_array(first, count, name);
  return {first, static_cast<size_t>(count)};
}

// Stores what `compute` returns.
template <class T, class Compute>
relight_status answer(const char* function, T* result, Compute compute) noexcept {
  return attempt(function, [&] {
    T& place = *present(result, "result");
    place = compute();
  });
}

// Gives the caller a new handle to what `make` returns. Nothing can fail once `make` has run.
template <class Handle, class Make>
relight_status produce(const char* function, Handle** result, Make make) noexcept {
  const relight_status status = answer(function, result, [&] { return new Handle{make()}; });
  if (status != RELIGHT_OK && result) *result = nullptr;
  return status;
}

// A vector that allocates only past 64 items.
template <class T>
class Few {
 public:
  explicit Few(size_t count) { items_.reserve(count); }

  T& add(T item) { return items_.emplace_back(std::move(item)); }
  const T* data() const { return items_.data(); }
  relight::Span<T> items() const { return std::span<const T>(items_); }

 private:
  alignas(T) std::byte room_[64 * sizeof(T)];
  std::pmr::monotonic_buffer_resource memory_{room_, sizeof(room_)};
  std::pmr::vector<T> items_{&memory_};
};

// The contents of an array of handles, side by side as the C++ interface takes them.
class Gathered : public Few<relight::Value> {
 public:
  Gathered(relight_value* const* handles, int64_t count, const char* name);
};

inline relight::Tensor tensor_of(relight_value* tensor) { return contents_of(tensor, "tensor").to_tensor(); }

relight::DType dtype_from(relight_dtype code);

}  // namespace rl::api::c
