#pragma once

#include "relight/common.h"

namespace relight::detail {

// While it lives, a model that runs on this thread calls `poll` about ten times a second, between operators.
// To stop the model, `poll` throws. What is no std::exception reaches the caller unchanged.
class RELIGHT_API InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  void (*outer_)();
};

}  // namespace relight::detail
