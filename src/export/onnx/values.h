// The layer graph's types, values and operators, as terms.
#pragma once

#include "export/layer_graph.h"
#include "export/onnx/call.h"

namespace rl::onnx {

// Of the value's term, or of each part of a complex one.
TermType part_type(const layers::Type& type);

// Inputs, outputs and what control flow hands on are single terms, with a last axis for complex parts.
TermType packed_type(const layers::Type& type);
ValueInfo packed_info(std::string name, const layers::Type& type);
Tensor packed(const Tensor& tensor);
Term packed(const Argument& argument, const layers::Type& type);
Argument unpacked(const Term& term, const layers::Type& type);

// From its term, or its two parts.
Argument argument_of(const layers::Type& type, const Term& term, const Term& imaginary = {});
Argument argument_of(const layers::Operand& operand, FunctionRef<Argument(layers::ValueId)> value);
// A run-time list of these items.
Term list_of(const std::vector<Argument>& items, const layers::Type& type);

// The results of an operator's node, in their own dtypes. Throws Error with no place.
std::vector<Argument> lower(const layers::Graph& graph, const layers::Node& node, int64_t opset,
                            FunctionRef<Argument(layers::ValueId)> value);

}  // namespace rl::onnx
