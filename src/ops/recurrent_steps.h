#pragma once

#include <span>
#include <vector>

#include "kernels/recurrent.h"
#include "ops/operator.h"
#include "ops/products.h"

namespace rl::ops {

struct CellName {
  std::string_view name;
  kernels::Cell cell;
};

inline constexpr CellName kCells[] = {{"lstm", kernels::Cell::Lstm},
                                      {"gru", kernels::Cell::Gru},
                                      {"rnn_tanh", kernels::Cell::Tanh},
                                      {"rnn_relu", kernels::Cell::Relu}};

kernels::Cell cell_named(std::string_view name);
// Throws unless `spec` has these sizes, and `dtype`, which is the input's.
void check_tensor(const char* name, const TensorSpec& spec, DType dtype, const Shape& sizes);
// A matrix [columns, depth], as the right operand of a product.
PackedMatrices pack_transposed(const Tensor& weight, Steps& steps);

// The parameters of one direction of a layer, as PyTorch stores them. Those that it lacks are null.
struct RecurrentWeights {
  Tensor input;
  Tensor hidden;
  Tensor input_bias;
  Tensor hidden_bias;
  Tensor projection;
};

// Adds a step for each layer of a recurrent network, whose shapes have been checked. The 16-bit floats
// are computed in float32.
class RecurrentSteps {
 public:
  // `shape` is the first layer's. The states, hidden and then cell, hold those of all layers.
  RecurrentSteps(const kernels::RecurrentShape& shape, std::span<const Tensor> first_states,
                 Outputs last_states, Steps& steps);

  // `order` lists the input's axes with the steps first.
  void set_input(const Tensor& input, const Sizes& order);
  // Their values are checked when the steps run.
  void set_batch_sizes(const Tensor& batch_sizes);
  void add_inner_layer(std::span<const RecurrentWeights> directions);
  // `output` may be null.
  void add_last_layer(std::span<const RecurrentWeights> directions, const Tensor& output);

  // What a layer reads and writes, all contiguous.
  struct Operands {
    Tensor input;
    Tensor batch_sizes;
    Tensor output;
    Tensor first_hidden;
    Tensor first_cell;
    Tensor last_hidden;
    Tensor last_cell;
    Tensor workspace;
  };

 private:
  Tensor widened(const Tensor& result);
  void add_layer(std::span<const RecurrentWeights> directions, const Tensor& output);

  kernels::RecurrentShape shape_;
  DType dtype_;
  Steps& steps_;
  int64_t layers_ = 0;
  Operands operands_;
  std::vector<std::pair<Tensor, Tensor>> narrowings_;
};

}  // namespace rl::ops
