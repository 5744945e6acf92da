#pragma once

#include <optional>
#include <vector>

#include "interp/frame.h"
#include "passes/region.h"

namespace rl::runtime {

// Reads a region's sources from a frame, and checks what the region assumed of them, sizes apart.
class Guard {
 public:
  explicit Guard(const passes::Region& region);

  bool passes(const interp::Frame& frame);
  // The weights and numbers that differ, if nothing else does.
  std::optional<std::vector<const passes::Source*>> changed_constants(const interp::Frame& frame);

  // These hold after passes() returned true, until the program's state changes.
  const Value& value(size_t source) const { return *values_[source]; }
  // Whether each tensor that the region writes is writable, and overlaps no other that it reads.
  bool writes_are_isolated() const;

 private:
  const Value& load(const passes::Source& source, const interp::Frame& frame) const;
  bool holds(const passes::Source& source, const Value& value) const;
  bool context_holds() const;

  const passes::Region& region_;
  std::vector<const Value*> values_;
  std::vector<size_t> tensors_;
  std::vector<size_t> written_;
};

}  // namespace rl::runtime
