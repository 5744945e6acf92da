// Dynamically quantized recurrent layers. As in PyTorch, the whole input is quantized at once, and the
// hidden state anew at each step.
#include <algorithm>

#include "kernels/gemm.h"
#include "kernels/quantize.h"
#include "kernels/recurrent_gates.h"
#include "ops/packed_batch.h"
#include "ops/recurrent_steps.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

using kernels::Cell;

Specs quantize_rule(Args args) {
  const TensorSpec input = args.spec(0);
  if (input.dtype != DType::Float32) fail("the input must be float32, but is {}", input.dtype);
  return {TensorSpec(input.dtype, input.sizes), TensorSpec(input.dtype, {1})};
}

void bind_quantize(Args args, Outputs outputs, Steps& steps) {
  steps.add([input = steps.contiguous(args.tensor(0)), reduce_range = args.flag(1), levels = outputs[0],
             scale = outputs[1]] {
    *scale.mutable_data<float>() = kernels::quantize_dynamic(input.data<float>(), input.numel(), reduce_range,
                                                             levels.mutable_data<float>());
  });
}

enum QuantizedParameter : size_t {
  kCell,
  kFromInput,
  kBatchSizes,
  kHidden,
  kCellState,
  kWeight,
  kScales,
  kBias,
  kReduceRange,
  kBackwards
};

Specs recurrence_rule(Args args) {
  const TensorSpec hidden = args.spec(kHidden);
  const TensorSpec from_input = args.spec(kFromInput);
  if (hidden.rank() != 2) fail("a layer's state must have 2 dimensions, but is {}", hidden.sizes);
  const int64_t rank = args.has(kBatchSizes) ? 2 : 3;
  if (from_input.rank() != rank)
    fail("the input must have {} dimensions, but has {}", rank, from_input.rank());
  if (args.has(kBatchSizes)) check_counts_spec("batch_sizes", args.spec(kBatchSizes));
  if (rank == 3 && from_input.size(1) != hidden.size(0))
    fail("the input has {} sequences, but the state has {}", from_input.size(1), hidden.size(0));
  const Dim width = kernels::gate_count(cell_named(args.string(kCell))) * hidden.size(1);
  Shape sizes = from_input.sizes;
  sizes.back() = width;
  const auto check = [&](const char* name, QuantizedParameter parameter, const Shape& wanted) {
    if (args.has(parameter)) check_tensor(name, args.spec(parameter), DType::Float32, wanted);
  };
  check("weight_hh", kWeight, {width, hidden.size(1)});
  check("the input's product", kFromInput, sizes);
  check("a state", kHidden, hidden.sizes);
  check("a state", kCellState, hidden.sizes);
  check("the scales", kScales, {width});
  check("a bias", kBias, {width});
  sizes.back() = hidden.size(1);
  const TensorSpec state(DType::Float32, hidden.sizes);
  return {TensorSpec(DType::Float32, sizes), state, state};
}

// One direction of one layer. Every tensor is contiguous, and the states are updated in place.
struct Recurrence {
  void operator()() const {
    const int64_t batch = hidden.size(0);
    const int64_t rows = output.numel() / hidden.size(1);
    const auto counts = batch_sizes ? checked_batch_sizes(batch_sizes, rows) : std::span<const int64_t>();
    if (batch_sizes && counts[0] != batch)
      fail("the data has {} sequences, but the state has {}", counts[0], batch);
    const int64_t steps = batch_sizes ? std::ssize(counts) : output.size(0);
    for (int64_t step = 0, done = 0; step < steps; ++step) {
      const int64_t count = batch_sizes ? counts[backwards ? steps - 1 - step : step] : batch;
      advance(backwards ? rows - done - count : done, count);
      done += count;
    }
  }

  void advance(int64_t first_row, int64_t rows) const {
    const int64_t size = hidden.size(1);
    const int64_t width = from_hidden.size(1);
    kernels::Product<float> product{.rows = rows,
                                    .columns = width,
                                    .depth = size,
                                    .left = hidden.data<float>(),
                                    .left_stride = size,
                                    .packed = weight.data<float>(),
                                    .out = from_hidden.mutable_data<float>(),
                                    .out_stride = width,
                                    .epilogue = {.bias = bias ? bias.data<float>() : nullptr}};
    if (scales) {
      const float scale =
          kernels::quantize_dynamic(product.left, rows * size, reduce_range, levels.mutable_data<float>());
      std::transform(scales.data<float>(), scales.data<float>() + width, factors.mutable_data<float>(),
                     [&](float each) { return scale * each; });
      product.left = levels.data<float>();
      product.epilogue.scale = factors.data<float>();
    }
    kernels::multiply(product);
    kernels::apply_gates(
        kernels::GateStep<float>{cell, rows, size, from_input.data<float>() + first_row * width, product.out,
                                 hidden.mutable_data<float>(), cell_state.mutable_data<float>()});
    std::copy_n(hidden.data<float>(), rows * size, output.mutable_data<float>() + first_row * size);
  }

  Cell cell;
  bool reduce_range;
  bool backwards;
  PackedMatrices weight;
  Tensor from_input;
  Tensor batch_sizes;  // this and the next two may be null
  Tensor scales;
  Tensor bias;
  Tensor output;
  Tensor hidden;
  Tensor cell_state;
  Tensor levels;
  Tensor factors;
  Tensor from_hidden;
};

void bind_recurrence(Args args, Outputs outputs, Steps& steps) {
  const auto operand = [&](QuantizedParameter each) {
    return args.has(each) ? steps.contiguous(args.tensor(each)) : Tensor();
  };
  const auto floats = [&](const Shape& sizes) { return steps.temporary(TensorSpec(DType::Float32, sizes)); };
  const int64_t width = args.tensor(kWeight).size(0);
  steps.copy(args.tensor(kHidden), outputs[1]);
  steps.copy(args.tensor(kCellState), outputs[2]);
  steps.add(Recurrence{.cell = cell_named(args.string(kCell)),
                       .reduce_range = args.flag(kReduceRange),
                       .backwards = args.flag(kBackwards),
                       .weight = pack_transposed(args.tensor(kWeight), steps),
                       .from_input = operand(kFromInput),
                       .batch_sizes = operand(kBatchSizes),
                       .scales = operand(kScales),
                       .bias = operand(kBias),
                       .output = outputs[0],
                       .hidden = outputs[1],
                       .cell_state = outputs[2],
                       .levels = floats(args.spec(kHidden).sizes),
                       .factors = floats({width}),
                       .from_hidden = floats({outputs[1].size(0), width})});
}

// All three give the output and the last hidden and cell states. Only an LSTM's cell state means anything.
void declare_quantized_steps(Table& table) {
  table.kernel(
      "relight::quantized_recurrence(str cell, Tensor from_input, Tensor? batch_sizes, Tensor hidden, Tensor cell_state, Tensor weight, Tensor? scales, Tensor? bias, bool reduce_range, bool backwards) -> (Tensor, Tensor, Tensor)",
      recurrence_rule, bind_recurrence);
  table.composite(
      "relight::quantized_direction(str cell, Tensor input, Tensor? batch_sizes, Tensor hidden, Tensor cell_state, Any w_ih, Any w_hh, bool reduce_range, bool backwards) -> (Tensor, Tensor, Tensor)",
      R"(
      weight, scales, bias = ops.relight.packed_linear(w_hh)
      if scales is not None:
          scales = scales.expand([weight.size(0)])
      return ops.relight.quantized_recurrence(
          cell, ops.quantized.linear_dynamic(input, w_ih, reduce_range), batch_sizes, hidden, cell_state,
          weight, scales, bias, reduce_range, backwards))");
  table.composite(
      "relight::quantized_recurrent(str cell, Tensor input, Tensor? batch_sizes, Tensor[] hx, Any[] params, int num_layers, float dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor, Tensor)",
      R"(
      directions = 2 if bidirectional else 1
      if len(params) != num_layers * directions or hx[0].size(0) != len(params) or hx[-1].size(0) != len(params):
          raise RuntimeError("{} cells and a state of {} do not fit {} layers".format(len(params), hx[0].size(), num_layers))
      hiddens: List[Tensor] = []
      cells: List[Tensor] = []
      x = input.transpose(0, 1) if batch_first else input
      for layer in range(num_layers):
          x = torch.dropout(x, dropout, train and layer > 0)
          outputs: List[Tensor] = []
          for direction in range(directions):
              index = layer * directions + direction
              w_ih, w_hh, reduce_range = ops.relight.packed_cell(params[index])
              output, hidden, cell_state = ops.relight.quantized_direction(
                  cell, x, batch_sizes, hx[0][index], hx[-1][index], w_ih, w_hh, reduce_range, direction == 1)
              outputs.append(output)
              hiddens.append(hidden)
              cells.append(cell_state)
          x = torch.cat(outputs, -1) if bidirectional else outputs[0]
      return (x.transpose(0, 1) if batch_first else x), torch.stack(hiddens), torch.stack(cells))");
}

void declare_quantized_cell(Table& table, std::string_view name, bool is_lstm) {
  table.composite(
      text(
          "quantized::quantized_{}_cell_dynamic(Tensor input, {} hx, Any w_ih, Any w_hh, Tensor b_ih, Tensor b_hh) -> {}",
          name, is_lstm ? "Tensor[]" : "Tensor", is_lstm ? "(Tensor, Tensor)" : "Tensor"),
      text(R"(
      _, hidden, cell = ops.relight.quantized_direction("{}", input.unsqueeze(0), None, {}, w_ih, w_hh, True, False)
      return hidden{})",
           name, is_lstm ? "hx[0], hx[1]" : "hx, hx", is_lstm ? ", cell" : ""));
}

void declare_layers(Table& table, std::string_view name, bool is_lstm) {
  const auto declare = [&](std::string_view head, std::string_view tail, std::string_view inputs) {
    table.composite(
        text(
            "aten::quantized_{}.{}, {} hx, Any[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional{}{}",
            name, head, is_lstm ? "Tensor[]" : "Tensor", tail,
            is_lstm ? ", *, ScalarType? dtype=None, bool use_dynamic=False) -> (Tensor, Tensor, Tensor)"
                    : ") -> (Tensor, Tensor)"),
        text(R"(
      output, hidden, cell = ops.relight.quantized_recurrent(
          "{}", {}, {}, params, num_layers, dropout, train, bidirectional, {})
      return output, hidden{})",
             name, inputs, is_lstm ? "hx" : "[hx]", tail.empty() ? "False" : "batch_first",
             is_lstm ? ", cell" : ""));
  };
  declare("input(Tensor input", ", bool batch_first", "input, None");
  declare("data(Tensor data, Tensor batch_sizes", "", "data, batch_sizes");
}

}  // namespace

void declare_quantized_recurrent(Table& table) {
  table.kernel("relight::quantize_dynamic(Tensor self, bool reduce_range) -> (Tensor levels, Tensor scale)",
               quantize_rule, bind_quantize);
  declare_quantized_steps(table);
  for (const auto& [name, cell] : kCells) declare_quantized_cell(table, name, cell == Cell::Lstm);
  declare_layers(table, "lstm", true);
  declare_layers(table, "gru", false);
}

}  // namespace rl::ops
