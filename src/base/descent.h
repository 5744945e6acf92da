#pragma once

#include "base/value.h"

namespace rl {

// One level of a recursion over what a program has built, which may hold itself, nest without end, or share
// its parts so that it is vast as a tree. Throws past the limits on depth and items.
class Descent {
 public:
  // For a structure that is no value.
  Descent() : is_open_(true) { enter(0); }
  explicit Descent(const Value& value) : is_open_(value.kind() >= Value::Kind::String) {
    if (is_open_) enter(weight_of(value));
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() {
    if (is_open_) leave();
  }

 private:
  static size_t weight_of(const Value& value);
  static void enter(size_t items);
  static void leave() noexcept;

  bool is_open_;
};

}  // namespace rl
