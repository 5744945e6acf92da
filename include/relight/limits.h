// Bounds the time and the memory that a model may take, and cancels it. See docs/limits.md.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>

#include "relight/common.h"

namespace relight {

struct Limits {
  // From the start of the scope.
  std::optional<std::chrono::duration<double>> timeout;
  // In bytes: what the thread's work has allocated in the scope, less what it has freed.
  std::optional<size_t> memory;
  // Work stops while this is true. Any thread or signal handler may set it. It must outlive the scope.
  const std::atomic<bool>* cancel = nullptr;
};

// While it lives, the limits hold for all that this thread asks of Relight, from loading to calls. Scopes
// nest, and all of them hold. It allocates nothing, and must end on the thread where it began.
class RELIGHT_API LimitScope {
 public:
  // Throws if the timeout is negative or NaN.
  explicit LimitScope(const Limits& limits);
  LimitScope(const LimitScope&) = delete;
  LimitScope& operator=(const LimitScope&) = delete;
  ~LimitScope();

 private:
  alignas(std::max_align_t) std::byte contents_[128];
};

// Thrown when a limit ends the work. The model can be called again; its state is as the call left it.
class RELIGHT_API Stopped : public Error {
 public:
  enum class Reason : uint8_t { Timeout, Memory, Cancelled };

  Stopped(const std::string& message, Reason reason) : Error(message), reason_(reason) {}
  ~Stopped() override;

  Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

}  // namespace relight
