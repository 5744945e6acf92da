// From the layer graph to an ONNX model.
#pragma once

#include "export/layer_graph.h"
#include "export/onnx/model.h"

namespace rl::onnx {

// Whether a composite operator has a form of its own, for these arguments.
bool has_own_form(const layers::Graph& graph, const layers::Node& node, int64_t opset);

// With `shows_values`, each tensor that an operator of the main graph makes is a further output, whose name
// starts with its module's path and a slash. Throws Error, with the module and the line, for what ONNX lacks.
Model translate(const layers::Graph& graph, int64_t opset, bool shows_values);

}  // namespace rl::onnx
