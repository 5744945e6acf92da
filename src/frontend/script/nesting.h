#pragma once

#include "base/budget.h"
#include "base/limits.h"

namespace rl::script {

// Counts one level of recursion for as long as it lives. Parsing, importing and lowering call one another,
// so they share one count, and no source can overflow the stack.
class Nesting {
 public:
  static constexpr int kLimit = limits::kCodeDepth;

  Nesting() {
    if (depth_ >= kLimit) fail("the program is nested more than {} levels deep", kLimit);
    Budget::check();
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace rl::script
