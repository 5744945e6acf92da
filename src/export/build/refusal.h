#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "interp/program.h"

namespace rl::layers {

// Taking an instruction's arguments to be what they were in every example.
struct Remedy {
  enum class Reach : uint8_t { Nothing, Numbers, Sizes };

  const interp::Instruction* instruction;
  Reach reach;
};

// Thrown for what the graph cannot express. An Error, by contrast, says that an operator rejects its
// arguments.
struct Refusal {
  std::string cause;
  std::string place;
  std::optional<Remedy> remedy;
};

template <class... Ts>
[[noreturn]] void cannot_export(std::string_view pattern, const Ts&... values) {
  throw Refusal{text(pattern, values...)};
}

}  // namespace rl::layers
