// Writes a model as ONNX.
#pragma once

#include "export/export.h"

namespace rl::onnx {

struct Settings {
  // Weights that come to more go into a file of their own. Protobuf reads at most 2 GiB, the graph included.
  size_t most_inner_bytes = 2'000'000'000;
  // See translate().
  bool shows_values = false;
};

// The model's inputs for each example, without the state.
using Feeds = std::vector<std::vector<Tensor>>;

Feeds write_model(const exporting::Request& request, const Settings& settings, AtomicFiles& files,
                  exporting::Report& report);

// An exporting::Writer.
void write(const exporting::Request& request, AtomicFiles& files, exporting::Report& report);

}  // namespace rl::onnx
