#pragma once

#include "commands.h"

namespace relight::cli {

struct Exporting {
  std::string output;
  std::vector<std::string> dynamic_dims;  // INPUT:AXIS=NAME
  std::vector<std::string> layouts;       // NAME=LAYOUT
  int opset = 0;
};

// The call's arguments are the examples, with a + between two.
std::string export_to(const Call& call, const Exporting& exporting);

}  // namespace relight::cli
