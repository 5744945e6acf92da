#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "relight/relight.h"

namespace relight::cli {

// The call that `run` makes and `bench` times.
struct Call {
  std::string model;
  std::vector<std::string> arguments;
  std::vector<std::string> keywords;  // NAME=VALUE
  std::vector<std::string> plugins;
  std::string method;  // without one, forward and any hooks
  int threads = 0;
  bool interpret = false;
  uint64_t seed = 0;
  bool json = false;
  std::optional<std::chrono::duration<double>> timeout;
};

Method load_method(const Call& call);

// Returns what goes to standard output.
std::string bench(const Call& call, double seconds);

}  // namespace relight::cli
