// The part of ONNX's file format that we write.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "base/tensor.h"

namespace rl::onnx {

struct Graph;

// A number, or a symbol's name, which is empty for a size that has none.
using Dimension = std::variant<int64_t, std::string>;

struct ValueInfo {
  std::string name;
  DType dtype;
  std::vector<Dimension> shape;
  bool is_sequence = false;  // of such tensors
};

using Setting = std::variant<int64_t, double, std::string, Sizes, std::vector<std::string>>;

struct Node {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;  // an empty name skips an optional one
  std::vector<std::string> outputs;
  std::vector<std::pair<std::string, Setting>> settings;
  std::vector<std::pair<std::string, std::unique_ptr<Graph>>> subgraphs;
};

struct Initializer {
  std::string name;
  Tensor tensor;  // real, with any strides
};

struct Graph {
  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<Node> nodes;
  std::vector<ValueInfo> outputs;
};

struct Model {
  int64_t opset;
  std::string description;
  Graph graph;
  std::vector<Initializer> initializers;
};

// The number of a TensorProto.DataType.
int64_t type_code(DType dtype);

// Where the large initializers go, if not into the model's own bytes.
struct ExternalData {
  std::string location;  // relative to the model's folder
  FunctionRef<void(std::string_view bytes)> append;
};

std::string serialize(const Model& model, const ExternalData* external);
// What the initializers add to a model that holds them.
size_t initializer_bytes(const Model& model);

}  // namespace rl::onnx
