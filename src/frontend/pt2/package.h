// The records of a .pt2 file, in any of its layouts.
#pragma once

#include <map>
#include <string>

#include "base/value.h"
#include "frontend/archive/zip.h"
#include "frontend/pt2/json.h"

namespace rl::pt2 {

struct Package {
  Json program;
  // Parameters, buffers and constants, by their paths: "up.0.weight".
  std::map<std::string, Value> weights;
  std::map<std::string, std::string> extra_files;
};

bool is_exported(const archive::Zip& zip);
Package read_package(archive::Zip& zip);

}  // namespace rl::pt2
