#pragma once

#include "relight/module.h"

namespace relight {

struct ExportOptions {
  // The arguments of calls to forward(), which are made in order on a copy of the module. ONNX and the
  // layer graph need at least one. Sizes and numbers that differ among them may vary.
  std::vector<std::vector<Value>> examples;
  // More sizes that may vary, and their names: {{"x", {{0, "batch"}}}}. An input is named after its
  // parameter, and one inside a list, tuple or dict like "pair.0". Sizes of one name must be equal.
  std::map<std::string, std::map<int64_t, std::string>> dynamic_dims;
  // For the layer graph: a letter for each axis, by the name of an input or a node. {{"x", "NHWC"}}
  std::map<std::string, std::string> layouts;
  // For ONNX. Zero means the default.
  int opset = 0;
  // Further arguments by name. Each list goes with the example in its place.
  std::vector<std::vector<Keyword>> keywords;
};

struct ExportResult {
  std::vector<std::filesystem::path> files;
  // What the user should know: which arguments were fixed, and what was assumed.
  std::vector<std::string> notes;
  // Whether the files were run on the examples, and gave the module's results.
  bool checked = false;
};

// Writes PyTorch source (.py), ONNX (.onnx) or the layer graph (.json), as the extension says. The module
// stays as it is. On an error no file is changed, and the file that the module came from never is.
RELIGHT_API ExportResult export_model(const Module& module, const std::filesystem::path& path,
                                      const ExportOptions& options = {});

}  // namespace relight
