// What every target of an export is given, and the list of targets.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "ir/unit.h"

namespace rl::exporting {

// No export changes the module or the examples.
struct Request {
  std::shared_ptr<ir::Unit> unit;
  Value module;
  // forward(), or what calls it between the module's hooks. Null if the module has neither.
  const ir::Function* method = nullptr;
  // Calls to make in order. Each has a value for every parameter but the receiver.
  std::vector<Values> examples;
  // For an input's name, the axes that stay symbolic and what to call them.
  std::map<std::string, std::map<int64_t, std::string>> dynamic_dims;
  // By the name of a value or of a node.
  std::map<std::string, std::string> layouts;
  int opset = 0;  // zero for the target's default
  int threads = 1;

  std::filesystem::path path;
  // The files that the model was read from.
  std::vector<std::filesystem::path> inputs;
};

struct Report {
  std::vector<std::filesystem::path> files;
  std::vector<std::string> notes;
  // Whether what was written has been run on the examples, with the model's results.
  bool checked = false;
};

// Creates request.path and whatever goes beside it. The caller commits them and fills in report.files.
using Writer = void (*)(const Request& request, AtomicFiles& files, Report& report);

// Picks the writer by the path's extension.
Report export_model(const Request& request);

}  // namespace rl::exporting
