#pragma once

#include <array>
#include <atomic>

#include "lazy/recorder.h"

namespace rl::lazy {

using Keywords = std::span<const std::pair<std::string_view, Value>>;

// The overloads of one name, to be chosen from by a call's values. Safe from any thread.
class Overloads {
 public:
  // "relu" or "aten::relu". Throws if there is none.
  explicit Overloads(std::string_view name);

  // Records the first overload that the arguments fit as they are. Failing that, an int may pass for a float
  // or a list, and failing that, a number for a tensor.
  Value call(Recorder& recorder, std::span<const Value> positional, Keywords keywords = {}) const;

 private:
  std::string refusal(std::span<const Value> positional, Keywords keywords) const;

  std::span<const ops::Operator* const> operators_;
  // Recent choices: the kinds of a call's arguments, above the number of the attempt that they passed.
  mutable std::array<std::atomic<uint64_t>, 8> choices_ = {};
};

}  // namespace rl::lazy
