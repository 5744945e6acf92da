#include "ops/recurrent_steps.h"

#include <algorithm>
#include <optional>

#include "ops/packed_batch.h"
#include "ops/products.h"

namespace rl::ops {
namespace {

struct PackedDirection {
  PackedDirection(const RecurrentWeights& weights, DType dtype, Steps& steps)
      : input(pack_transposed(weights.input, steps)), hidden(pack_transposed(weights.hidden, steps)) {
    if (weights.projection) projection = pack_transposed(weights.projection, steps);
    if (weights.input_bias) input_bias = steps.contiguous(weights.input_bias, dtype);
    if (weights.hidden_bias) hidden_bias = steps.contiguous(weights.hidden_bias, dtype);
  }

  PackedMatrices input;
  PackedMatrices hidden;
  std::optional<PackedMatrices> projection;
  Tensor input_bias;
  Tensor hidden_bias;
};

template <class T>
const T* elements(const Tensor& tensor, int64_t offset = 0) {
  return tensor ? tensor.data<T>() + offset : nullptr;
}

template <class T>
T* mutable_elements(const Tensor& tensor, int64_t offset = 0) {
  return tensor ? tensor.mutable_data<T>() + offset : nullptr;
}

template <class T>
void run_layer(const kernels::RecurrentShape& shape, int64_t layer, const RecurrentSteps::Operands& operands,
               std::span<const PackedDirection> directions) {
  kernels::RecurrentData<T> data{elements<T>(operands.input), elements<int64_t>(operands.batch_sizes),
                                 mutable_elements<T>(operands.output),
                                 mutable_elements<T>(operands.workspace)};
  for (int64_t direction = 0; direction < shape.directions; ++direction) {
    const PackedDirection& weights = directions[direction];
    const int64_t row = (layer * shape.directions + direction) * shape.batch;
    data.directions[direction] = {
        .input_weights = weights.input.data<T>(),
        .hidden_weights = weights.hidden.data<T>(),
        .projection = weights.projection ? weights.projection->data<T>() : nullptr,
        .input_bias = elements<T>(weights.input_bias),
        .hidden_bias = elements<T>(weights.hidden_bias),
        .first_hidden = elements<T>(operands.first_hidden, row * shape.output_size),
        .first_cell = elements<T>(operands.first_cell, row * shape.hidden_size),
        .last_hidden = mutable_elements<T>(operands.last_hidden, row * shape.output_size),
        .last_cell = mutable_elements<T>(operands.last_cell, row * shape.hidden_size)};
  }
  kernels::run_recurrent_layer(shape, data);
}

}  // namespace

kernels::Cell cell_named(std::string_view name) {
  const auto* found = std::ranges::find(kCells, name, &CellName::name);
  if (found == std::end(kCells)) fail("there is no recurrent cell named '{}'", name);
  return found->cell;
}

void check_tensor(const char* name, const TensorSpec& spec, DType dtype, const Shape& sizes) {
  if (spec.sizes != sizes) fail("{} must be {}, but is {}", name, sizes, spec.sizes);
  check_same_dtype(name, spec.dtype, "the input", dtype);
}

PackedMatrices pack_transposed(const Tensor& weight, Steps& steps) {
  return {weight.view({1, weight.size(1), weight.size(0)}, {0, weight.stride(1), weight.stride(0)},
                      weight.offset()),
          steps};
}

RecurrentSteps::RecurrentSteps(const kernels::RecurrentShape& shape, std::span<const Tensor> first_states,
                               Outputs last_states, Steps& steps)
    : shape_(shape), dtype_(product_dtype(last_states[0].dtype())), steps_(steps) {
  operands_.workspace = steps.temporary(TensorSpec(dtype_, {shape.workspace_size()}));
  operands_.first_hidden = steps.contiguous(first_states[0], dtype_);
  operands_.last_hidden = widened(last_states[0]);
  if (shape.cell != kernels::Cell::Lstm) return;
  operands_.first_cell = steps.contiguous(first_states[1], dtype_);
  operands_.last_cell = widened(last_states[1]);
}

void RecurrentSteps::set_input(const Tensor& input, const Sizes& order) {
  operands_.input = steps_.arranged(input, dtype_, order);
}

void RecurrentSteps::set_batch_sizes(const Tensor& batch_sizes) {
  operands_.batch_sizes = steps_.contiguous(batch_sizes);
  steps_.add([sizes = operands_.batch_sizes, shape = shape_] {
    const int64_t batch = checked_batch_sizes(sizes, shape.rows).front();
    if (batch != shape.batch) fail("the data has {} sequences, but the state has {}", batch, shape.batch);
  });
}

void RecurrentSteps::add_inner_layer(std::span<const RecurrentWeights> directions) {
  const int64_t width = shape_.directions * shape_.output_size;
  add_layer(directions, steps_.temporary(TensorSpec(dtype_, {shape_.rows, width})));
  operands_.input = operands_.output;
  shape_.input_size = width;
}

void RecurrentSteps::add_last_layer(std::span<const RecurrentWeights> directions, const Tensor& output) {
  add_layer(directions, output ? widened(output) : output);
  for (const auto& [wide, narrow] : narrowings_) steps_.copy(wide, narrow);
}

Tensor RecurrentSteps::widened(const Tensor& result) {
  if (result.dtype() == dtype_) return result;
  const TensorSpec spec(dtype_, ir::to_shape(result.sizes()), ir::to_shape(result.strides()), 0);
  return narrowings_.emplace_back(steps_.temporary(spec), result).first;
}

void RecurrentSteps::add_layer(std::span<const RecurrentWeights> directions, const Tensor& output) {
  std::vector<PackedDirection> packed;
  for (const RecurrentWeights& weights : directions) packed.emplace_back(weights, dtype_, steps_);
  operands_.output = output;
  const auto run = dtype_ == DType::Float32 ? run_layer<float> : run_layer<double>;
  steps_.add([run, shape = shape_, layer = layers_++, operands = operands_, packed = std::move(packed)] {
    run(shape, layer, operands, packed);
  });
}

}  // namespace rl::ops
