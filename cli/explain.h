// The commands that explain a model. Each returns what goes to standard output.
#pragma once

#include "commands.h"

namespace relight::cli {

struct GraphOptions {
  std::string stage;
  std::string scope;
  bool check = false;
  bool dot = false;
};

std::string inspect(const Call& call);
// No name means the call's method.
std::string print_code(const Call& call, const std::string& name);
std::string graph(const Call& call, const GraphOptions& options);
// No output means MODEL.html, in the current folder.
std::string report(const Call& call, const std::string& output);

}  // namespace relight::cli
