// For Python's pickle: a module as plain data, which needs neither its file nor this process.
#pragma once

#include "relight/plugin.h"

namespace relight::detail {

struct Pickled {
  Options options;
  bool has_fallback = false;
  // The records of its archive by name, with those that hold tensors left empty.
  std::vector<std::pair<std::string, std::string>> records;
  // The bytes of tensors. `state` refers to them by position.
  std::vector<Tensor> buffers;
  // Tuples of None, numbers and strings.
  Value state;
};

RELIGHT_API Pickled pickled(const Module& module);
// `archive` is a zip of the records.
RELIGHT_API Module unpickled(std::span<const std::byte> archive, std::span<const Tensor> buffers,
                             const Value& state, const Options& options, const Resolver& fallback);

}  // namespace relight::detail
