// For the Python package, which runs an export before it lets the files take their places.
#pragma once

#include "relight/export.h"

namespace relight::detail {

struct OnnxExport {
  ExportResult result;
  // The file's inputs for each example, in order and without the state.
  std::vector<std::vector<Tensor>> feeds;
};

// With `shows_values`, the modules' tensors are further outputs, named "PATH/value". Weights that come to
// more than `most_inner_bytes`, unless that is zero, go into a file of their own.
RELIGHT_API OnnxExport export_onnx(const Module& module, const std::filesystem::path& path,
                                   const ExportOptions& options, bool shows_values, size_t most_inner_bytes);

// Throws if an export of the module could not be written there.
RELIGHT_API void check_export_path(const Module& module, const std::filesystem::path& path);

// Copies the files into `folder`, all of them or none, and gives their paths there.
RELIGHT_API std::vector<std::filesystem::path> install_export(const Module& module,
                                                              const std::vector<std::filesystem::path>& files,
                                                              const std::filesystem::path& folder);

}  // namespace relight::detail
