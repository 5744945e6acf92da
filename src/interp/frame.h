#pragma once

#include "interp/program.h"

namespace rl::interp {

// The registers of one call. A call that returns leaves them all None, so a frame can be used again.
class Frame {
 public:
  // `constants` are the program's, or a session's own copies of them, and are borrowed.
  Frame(const Program& program, const Values& constants)
      : registers_(program.register_count), constants_(constants) {}

  const Value& operator[](Register index) const { return index < 0 ? constants_[~index] : registers_[index]; }
  void set(Register index, Value value) { registers_[index] = std::move(value); }

  void set(const RegisterList& indices, std::span<const Value> values) {
    RL_ASSERT(indices.size() == values.size());
    for (size_t i = 0; i < indices.size(); ++i) set(indices[i], values[i]);
  }
  void clear(const RegisterList& indices) {
    for (const Register index : indices) set(index, Value());
  }
  void clear_all() { std::ranges::fill(registers_, Value()); }

 private:
  Values registers_;
  const Values& constants_;
};

}  // namespace rl::interp
