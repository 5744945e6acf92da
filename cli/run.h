// The command `run`, for one input or for many.
#pragma once

#include "observing.h"

namespace relight::cli {

// Returns what is still to go to standard output: with many inputs, each one's summary has gone already.
// Throws at the end if any of them failed.
std::string run(const Call& call, const Observing& options, const std::string& output);

}  // namespace relight::cli
