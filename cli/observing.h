// The commands that watch a call: `profile`, `compare`, and `run` with taps.
#pragma once

#include "commands.h"
#include "relight/detail/observe.h"
#include "results.h"

namespace relight::cli {

struct Observing {
  std::vector<std::string> taps;
  std::optional<std::string> until;
  std::string trace;
  bool all = false;
  detail::Tolerances tolerances;
};

// The result's, then the taps'.
std::vector<Leaf> leaves_of(const Tapped& tapped);

// Each returns what goes to standard output.
std::string profile(const Call& call, const Observing& options, double seconds);
// The first of the call's arguments may be a second model.
std::string compare(Call call, const Observing& options, bool& diverges);

}  // namespace relight::cli
