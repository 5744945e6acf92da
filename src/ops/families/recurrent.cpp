#include <algorithm>

#include "ops/packed_batch.h"
#include "ops/products.h"
#include "ops/recurrent_steps.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

using kernels::Cell;

void check_input(const TensorSpec& input, int64_t rank) {
  if (input.rank() != rank) fail("the input must have {} dimensions, but is {}", rank, input.sizes);
  if (!is_floating(input.dtype)) fail("the input must have a floating dtype, but is {}", input.dtype);
}

// The hidden state, and for an LSTM the cell state after it.
void check_state_ranks(Cell cell, const std::vector<TensorSpec>& states, int64_t rank) {
  const size_t count = cell == Cell::Lstm ? 2 : 1;
  if (states.size() != count) fail("hx must hold {} states, but holds {}", count, states.size());
  for (const TensorSpec& state : states) {
    if (state.rank() != rank) fail("a state must have {} dimensions, but is {}", rank, state.sizes);
  }
}

void check_input_weights(const TensorSpec& weights, DType dtype, Dim gate_width, Dim input_size) {
  if (weights.rank() == 2 && weights.size(1) != input_size) {
    fail("the input has {} features, but weight_ih {} takes {}", input_size, weights.sizes, weights.size(1));
  }
  check_tensor("weight_ih", weights, dtype, {gate_width, input_size});
}

namespace one_step {

enum Parameter : size_t { kInput, kStates, kInputWeights, kHiddenWeights, kInputBias, kHiddenBias };

Specs rule(Cell cell, Args args) {
  const TensorSpec input = args.spec(kInput);
  const std::vector<TensorSpec> states =
      cell == Cell::Lstm ? args.specs(kStates) : std::vector{args.spec(kStates)};
  check_input(input, 2);
  check_state_ranks(cell, states, 2);
  const TensorSpec hidden_weights = args.spec(kHiddenWeights);
  const Dim size = hidden_weights.rank() == 2 ? hidden_weights.size(1) : states[0].size(1);
  const Dim gate_width = kernels::gate_count(cell) * size;
  check_tensor("weight_hh", hidden_weights, input.dtype, {gate_width, size});
  check_input_weights(args.spec(kInputWeights), input.dtype, gate_width, input.size(1));
  for (const Parameter bias : {kInputBias, kHiddenBias}) {
    if (args.has(bias)) check_tensor("a bias", args.spec(bias), input.dtype, {gate_width});
  }
  const TensorSpec result(input.dtype, {input.size(0), size});
  for (const TensorSpec& state : states) check_tensor("a state", state, input.dtype, result.sizes);
  return Specs(states.size(), result);
}

void bind(Cell cell, Args args, Outputs outputs, Steps& steps) {
  const Tensor& input = args.tensor(kInput);
  const kernels::RecurrentShape shape{.cell = cell,
                                      .steps = 1,
                                      .batch = input.size(0),
                                      .rows = input.size(0),
                                      .input_size = input.size(1),
                                      .hidden_size = outputs[0].size(1),
                                      .output_size = outputs[0].size(1)};
  const auto optional = [&](Parameter bias) { return args.has(bias) ? args.tensor(bias) : Tensor(); };
  const RecurrentWeights weights[] = {
      {args.tensor(kInputWeights), args.tensor(kHiddenWeights), optional(kInputBias), optional(kHiddenBias)}};
  RecurrentSteps layers(shape, cell == Cell::Lstm ? args.tensors(kStates) : std::vector{args.tensor(kStates)},
                        outputs, steps);
  layers.set_input(input, {0, 1});
  layers.add_last_layer(weights, Tensor());
}

}  // namespace one_step

namespace sequence {

enum Parameter : size_t {
  kCell,
  kInput,
  kBatchSizes,
  kStates,
  kWeights,
  kHasBiases,
  kLayers,
  kBidirectional,
  kBatchFirst
};

int64_t directions_of(Args args) { return args.flag(kBidirectional) ? 2 : 1; }

// Steps are outermost in memory whatever the order of the axes, in PyTorch's results too.
Sizes step_major_order(Args args) {
  if (args.has(kBatchSizes)) return {0, 1};
  return args.flag(kBatchFirst) ? Sizes{1, 0, 2} : Sizes{0, 1, 2};
}

// Each direction of each layer has two matrices, then perhaps two biases, then perhaps a projection.
void check_weights(Args args, Dim hidden_size, Dim output_size) {
  const std::vector<TensorSpec> weights = args.specs(kWeights);
  const TensorSpec input = args.spec(kInput);
  const int64_t layers = args.integer(kLayers);
  const int64_t directions = directions_of(args);
  const int64_t biases = args.flag(kHasBiases) ? 2 : 0;
  const bool projects = output_size != hidden_size;
  const int64_t each = 2 + biases + projects;
  if (layers > std::ssize(weights) || std::ssize(weights) != layers * directions * each) {
    fail("{} layers in {} directions need {} parameters each, but there are {} in all", layers, directions,
         each, weights.size());
  }
  const Dim gate_width = kernels::gate_count(cell_named(args.string(kCell))) * hidden_size;
  for (int64_t pass = 0; pass < layers * directions; ++pass) {
    const TensorSpec* own = &weights[pass * each];
    check_input_weights(own[0], input.dtype, gate_width,
                        pass < directions ? input.size(-1) : directions * output_size);
    check_tensor("weight_hh", own[1], input.dtype, {gate_width, output_size});
    for (int64_t i = 0; i < biases; ++i) check_tensor("a bias", own[2 + i], input.dtype, {gate_width});
    if (projects) check_tensor("weight_hr", own[each - 1], input.dtype, {output_size, hidden_size});
  }
}

// A packed input tells its batch only when it runs.
Dim checked_batch(Args args, const TensorSpec& state) {
  const TensorSpec input = args.spec(kInput);
  check_input(input, args.has(kBatchSizes) ? 2 : 3);
  if (args.has(kBatchSizes)) {
    check_counts_spec("batch_sizes", args.spec(kBatchSizes));
    return state.size(1);
  }
  const Sizes order = step_major_order(args);
  if (input.size(order[0]) == 0) fail("the input {} has no steps", input.sizes);
  return input.size(order[1]);
}

Specs rule(Args args) {
  const Cell cell = cell_named(args.string(kCell));
  const TensorSpec input = args.spec(kInput);
  const std::vector<TensorSpec> states = args.specs(kStates);
  check_state_ranks(cell, states, 3);
  const Dim batch = checked_batch(args, states[0]);
  const Dim output_size = states.front().size(2);
  const Dim hidden_size = states.back().size(2);
  if (args.integer(kLayers) < 1) fail("num_layers must be positive, but is {}", args.integer(kLayers));
  check_weights(args, hidden_size, output_size);
  const int64_t passes = args.integer(kLayers) * directions_of(args);
  Shape output = input.sizes;
  output.back() = directions_of(args) * output_size;
  Specs results{TensorSpec::in_order(input.dtype, output, step_major_order(args))};
  for (const TensorSpec& state : states) {
    results.emplace_back(input.dtype, Shape{passes, batch, state.size(2)});
    check_tensor("a state", state, input.dtype, results.back().sizes);
  }
  if (cell != Cell::Lstm) results.emplace_back(input.dtype, Shape{0});
  return results;
}

kernels::RecurrentShape shape_of(Args args, const std::vector<Tensor>& states) {
  const Tensor& input = args.tensor(kInput);
  const bool is_packed = args.has(kBatchSizes);
  return {.cell = cell_named(args.string(kCell)),
          .directions = directions_of(args),
          .steps = is_packed ? args.tensor(kBatchSizes).numel() : input.size(step_major_order(args)[0]),
          .batch = states.front().size(1),
          .rows = is_packed ? input.size(0) : input.size(0) * input.size(1),
          .input_size = input.size(-1),
          .hidden_size = states.back().size(2),
          .output_size = states.front().size(2)};
}

std::vector<RecurrentWeights> weights_of(Args args, const kernels::RecurrentShape& shape) {
  const std::vector<Tensor> tensors = args.tensors(kWeights);
  std::vector<RecurrentWeights> passes;
  for (auto next = tensors.begin(); next != tensors.end();) {
    RecurrentWeights& weights = passes.emplace_back();
    weights.input = *next++;
    weights.hidden = *next++;
    if (args.flag(kHasBiases)) {
      weights.input_bias = *next++;
      weights.hidden_bias = *next++;
    }
    if (shape.output_size != shape.hidden_size) weights.projection = *next++;
  }
  return passes;
}

void bind(Args args, Outputs outputs, Steps& steps) {
  const std::vector<Tensor> states = args.tensors(kStates);
  const kernels::RecurrentShape shape = shape_of(args, states);
  const std::vector<RecurrentWeights> weights = weights_of(args, shape);
  RecurrentSteps layers(shape, states, outputs.subspan(1), steps);
  if (args.has(kBatchSizes)) layers.set_batch_sizes(args.tensor(kBatchSizes));
  layers.set_input(args.tensor(kInput), step_major_order(args));
  std::span<const RecurrentWeights> left = weights;
  for (; std::ssize(left) > shape.directions; left = left.subspan(shape.directions)) {
    layers.add_inner_layer(left.first(shape.directions));
  }
  layers.add_last_layer(left, outputs[0]);
}

}  // namespace sequence

// Both give the output and the last hidden and cell states. Only an LSTM's cell state has elements.
void declare_building_blocks(Table& table) {
  table.kernel(
      "relight::recurrent(str cell, Tensor input, Tensor? batch_sizes, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, bool bidirectional, bool batch_first) -> (Tensor, Tensor, Tensor)",
      sequence::rule, sequence::bind);
  table.composite(
      "relight::recurrent_with_dropout(str cell, Tensor input, Tensor? batch_sizes, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor, Tensor)",
      R"(
      if num_layers <= 1 or dropout == 0. or not train:
          return ops.relight.recurrent(cell, input, batch_sizes, hx, params, has_biases, num_layers, bidirectional, batch_first)
      directions = 2 if bidirectional else 1
      each = len(params) // num_layers
      if len(params) != each * num_layers or hx[0].size(0) != num_layers * directions or hx[-1].size(0) != hx[0].size(0):
          raise RuntimeError("{} parameters and a state of {} do not fit {} layers".format(len(params), hx[0].size(), num_layers))
      hiddens: List[Tensor] = []
      cells: List[Tensor] = []
      x = input
      for layer in range(num_layers):
          states = [state.narrow(0, layer * directions, directions) for state in hx]
          weights = params[layer * each:(layer + 1) * each]
          x, last_hidden, last_cell = ops.relight.recurrent(
              cell, torch.dropout(x, dropout, layer > 0), batch_sizes, states, weights, has_biases, 1, bidirectional, batch_first)
          hiddens.append(last_hidden)
          cells.append(last_cell)
      return x, torch.cat(hiddens), torch.cat(cells)
      )");
}

void declare_cell(Table& table, std::string_view name, Cell cell) {
  const bool is_lstm = cell == Cell::Lstm;
  const std::string_view state = is_lstm ? "Tensor[] hx" : "Tensor hx";
  table.kernel(
      text(
          "aten::{}_cell(Tensor input, {}, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None) -> {}",
          name, state, is_lstm ? "(Tensor, Tensor)" : "Tensor"),
      [cell](Args args) { return one_step::rule(cell, args); },
      [cell](Args args, Outputs outputs, Steps& steps) { one_step::bind(cell, args, outputs, steps); });

  const std::string common = text(
      "{}, Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional",
      state);
  const std::string_view results = is_lstm ? "(Tensor, Tensor, Tensor)" : "(Tensor, Tensor)";
  const auto body = [&](std::string_view inputs, std::string_view batch_first) {
    return text(R"(
      output, hidden, cell = ops.relight.recurrent_with_dropout(
          "{}", {}, {}, params, has_biases, num_layers, dropout, train, bidirectional, {})
      return output, hidden{}
      )",
                name, inputs, is_lstm ? "hx" : "[hx]", batch_first, is_lstm ? ", cell" : "");
  };
  table.composite(text("aten::{}.input(Tensor input, {}, bool batch_first) -> {}", name, common, results),
                  body("input, None", "batch_first"));
  table.composite(text("aten::{}.data(Tensor data, Tensor batch_sizes, {}) -> {}", name, common, results),
                  body("data, batch_sizes", "False"));
}

}  // namespace

void declare_recurrent(Table& table) {
  declare_building_blocks(table);
  for (const auto& [name, cell] : kCells) declare_cell(table, name, cell);
}

}  // namespace rl::ops
