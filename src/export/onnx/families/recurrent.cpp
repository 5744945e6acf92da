// Recurrent layers and packed sequences.
#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

// The weights of one direction of one layer.
struct Weights {
  Term input;  // absent if the layer is given its input's product
  Term hidden;
  Term input_bias;
  Term hidden_bias;
  Term projection;
  Term scales;  // of the rows of `hidden`, if that is quantized
  bool reduces_range = false;
};

struct Layer {
  std::string cell;  // "lstm", "gru", "rnn_tanh" or "rnn_relu"
  std::vector<Weights> directions;
  Term lengths;  // absent if every sequence has every step
};

// `output` is [steps, batch, features], and each state [directions, batch, size].
struct Outcome {
  Term output;
  Terms states;
};

Term part_of(const Term& gates, int64_t axis, int64_t index, const Term& size) {
  return slice(gates, axis, size * index, size * (index + 1));
}

// The inputs W, R and B of ONNX's operators, whose gates come in another order.
Terms onnx_weights(const Layer& layer, const Term& size) {
  const Sizes order = layer.cell == "lstm"  ? Sizes{0, 3, 1, 2}
                      : layer.cell == "gru" ? Sizes{1, 0, 2}
                                            : Sizes{0};
  const auto reordered = [&](const Term& gates) {
    Terms parts;
    for (const int64_t index : order) parts.push_back(part_of(gates, 0, index, size));
    return concatenate(parts, 0);
  };
  Terms inputs;
  Terms hiddens;
  Terms biases;
  for (const Weights& weights : layer.directions) {
    inputs.push_back(reordered(weights.input));
    hiddens.push_back(reordered(weights.hidden));
    if (weights.input_bias)
      biases.push_back(concatenate({reordered(weights.input_bias), reordered(weights.hidden_bias)}, 0));
  }
  return {stack(inputs, 0), stack(hiddens, 0), biases.empty() ? Term() : stack(biases, 0)};
}

Outcome run_natively(const Layer& layer, const Term& x, const Terms& states) {
  const Term hidden_size = size(layer.directions[0].hidden, 1);
  const int64_t directions = std::ssize(layer.directions);
  const Terms weights = onnx_weights(layer, hidden_size);
  const Term lengths = layer.lengths ? cast(layer.lengths, DType::Int32) : Term();
  Expression rnn{layer.cell == "lstm"  ? "LSTM"
                 : layer.cell == "gru" ? "GRU"
                                       : "RNN",
                 {x, weights[0], weights[1], weights[2], lengths},
                 {{"hidden_size", *hidden_size.integer()},
                  {"direction", directions == 2 ? "bidirectional" : "forward"}}};
  rnn.inputs.insert(rnn.inputs.end(), states.begin(), states.end());
  if (rnn.type == "GRU") rnn.attributes.emplace_back("linear_before_reset", 1);
  if (layer.cell == "rnn_relu")
    rnn.attributes.emplace_back("activations", std::vector<std::string>(directions, "Relu"));
  std::vector<TermType> types(states.size() + 1, {x.dtype(), unknown_sizes(3)});
  types[0].sizes = unknown_sizes(4);
  const Terms results = results_of(rnn, types);
  const Term output =
      directions == 1 ? squeeze(results[0], {1})
                      : reshape(permute(results[0], {0, 2, 1, 3}), {size(x, 0), size(x, 1), hidden_size * 2});
  return {output, {results.begin() + 1, results.end()}};
}

Term project(const Term& x, const Term& weight, const Term& bias) {
  const Term product = matmul(x, permute(weight, {1, 0}));
  return bias ? product + bias : product;
}

Term project_hidden(const Weights& weights, const Term& hidden) {
  if (!weights.scales) return project(hidden, weights.hidden, weights.hidden_bias);
  const Terms quantized = quantize_dynamically(hidden, weights.reduces_range);
  const Term product = project(quantized[0], weights.hidden, {}) * (quantized[1] * weights.scales);
  return weights.hidden_bias ? product + weights.hidden_bias : product;
}

Terms next_states(const std::string& cell, const Weights& weights, const Term& x, const Terms& states) {
  const Term from_input = weights.input ? project(x, weights.input, weights.input_bias) : x;
  const Term from_hidden = project_hidden(weights, states[0]);
  const Term both = from_input + from_hidden;
  if (cell.starts_with("rnn")) return {apply(cell == "rnn_relu" ? "Relu" : "Tanh", {both})};
  const Term width = size(weights.hidden, 0) / (cell == "gru" ? 3 : 4);
  const auto gate = [&](const char* type, int64_t index) {
    return apply(type, {part_of(both, 1, index, width)});
  };
  if (cell == "gru") {
    const Term fresh = apply(
        "Tanh", {part_of(from_input, 1, 2, width) + gate("Sigmoid", 0) * part_of(from_hidden, 1, 2, width)});
    return {fresh + gate("Sigmoid", 1) * (states[0] - fresh)};
  }
  const Term memory = gate("Sigmoid", 1) * states[1] + gate("Sigmoid", 0) * gate("Tanh", 2);
  const Term hidden = gate("Sigmoid", 3) * apply("Tanh", {memory});
  return {weights.projection ? project(hidden, weights.projection, {}) : hidden, memory};
}

// The last states of one direction, then its output.
Terms run_direction(const Layer& layer, const Weights& weights, bool is_backward, const Term& x,
                    const Terms& start) {
  const Term steps = size(x, 0);
  Terms results = repeat(steps, start, [&](const Term& trip, const Terms& now) {
    const Term step = is_backward ? steps - 1 - trip : trip;
    const Term is_present = layer.lengths ? unsqueeze(step < layer.lengths, {1}) : Term();
    Terms states = now;
    // A sequence that lacks the step must not widen the range that is quantized.
    if (is_present && weights.scales) states[0] = where(is_present, now[0], 0);
    Terms next = next_states(layer.cell, weights, gather(x, 0, step), states);
    for (size_t i = 0; is_present && i < next.size(); ++i) next[i] = where(is_present, next[i], now[i]);
    next.push_back(next[0]);
    return next;
  });
  if (is_backward) results.back() = slice(results.back(), 0, -1, INT64_MIN, -1);
  return results;
}

// ONNX has no projections, and ONNX Runtime no recurrent layers in float64.
Outcome run(const Layer& layer, const Term& x, const Terms& states) {
  const Weights& first = layer.directions[0];
  const bool is_plain = !first.projection && bool(first.input_bias) == bool(first.hidden_bias);
  if (x.dtype() == DType::Float32 && is_plain && first.hidden.sizes()[1] != kUnknown)
    return run_natively(layer, x, states);
  std::vector<Terms> columns(states.size() + 1);
  for (int64_t direction = 0; direction < std::ssize(layer.directions); ++direction) {
    Terms start;
    for (const Term& state : states) start.push_back(gather(state, 0, direction));
    const Terms results = run_direction(layer, layer.directions[direction], direction == 1, x, start);
    for (size_t i = 0; i < results.size(); ++i) columns[i].push_back(results[i]);
  }
  Outcome outcome{concatenate(columns.back(), 2)};
  for (size_t i = 0; i < states.size(); ++i) outcome.states.push_back(stack(columns[i], 0));
  return outcome;
}

Terms widened_items(const Call& call, size_t index) {
  Terms items = call[index].kind == Argument::Kind::List ? call.terms(index) : Terms{call.term(index)};
  for (Term& item : items) item = widened(item);
  return items;
}

Results one_step(const Call& call) {
  const std::string_view name = call.op->kind.unqualified();
  const Layer layer{std::string(name.substr(0, name.rfind('_'))),
                    {{call.operand(2), call.operand(3), call.operand(4), call.operand(5)}}};
  Terms states = widened_items(call, 1);
  for (Term& state : states) state = unsqueeze(state, {0});
  states = run(layer, unsqueeze(call.operand(0), {0}), states).states;
  for (Term& state : states) state = squeeze(state, {0});
  return states;
}

// For counts in decreasing order: how many exceed 0, 1 and so on. It turns lengths into batch sizes, and
// back.
Term conjugate(const Term& counts) {
  return sum(cast(iota(gather(counts, 0, 0), 1) < counts, DType::Int64), {1}, false);
}

// [steps, batch]: which sequences have each step.
Term presence(const Term& batch_sizes, const Term& batch) {
  return iota(batch) < unsqueeze(batch_sizes, {1});
}

Term pack(const Term& padded, const Term& batch_sizes) {
  const Term places = permute(nonzero(presence(batch_sizes, size(padded, 1))), {1, 0});
  return node("GatherND", {padded, places}, padded.rank() - 1);
}

// Where a sequence has ended, it holds any row.
Term unpack(const Term& packed, const Term& batch_sizes, const Term& batch) {
  const Term starts = unsqueeze(cumulative_sum(batch_sizes, 0) - batch_sizes, {1});
  return gather(packed, 0, minimum(starts + iota(batch), size(packed, 0) - 1));
}

std::vector<Weights> weights_of(const Call& call, int64_t passes) {
  const Terms all = widened_items(call, 4);
  const int64_t each = std::ssize(all) / passes;
  std::vector<Weights> weights;
  for (auto own = all.begin(); own != all.end(); own += each) {
    const bool has_biases = call.flag(5);
    weights.push_back({own[0], own[1], has_biases ? own[2] : Term(), has_biases ? own[3] : Term(),
                       each % 2 ? own[each - 1] : Term()});
  }
  return weights;
}

Results sequence(const Call& call) {
  const int64_t directions = call.flag(7) ? 2 : 1;
  const std::vector<Weights> weights = weights_of(call, call.integer(6) * directions);
  const Terms states = widened_items(call, 3);
  const Term batch_sizes = call.term(2);
  const Sizes order = call.flag(8) ? Sizes{1, 0, 2} : Sizes{0, 1, 2};
  Term x = batch_sizes ? unpack(call.operand(1), batch_sizes, size(states[0], 1))
                       : permute(call.operand(1), order);
  std::vector<Terms> last(states.size());
  for (int64_t pass = 0; pass < std::ssize(weights); pass += directions) {
    const Layer layer{call.string(0),
                      {weights.begin() + pass, weights.begin() + pass + directions},
                      batch_sizes ? conjugate(batch_sizes) : Term()};
    Terms own;
    for (const Term& state : states) own.push_back(slice(state, 0, pass, pass + directions));
    const Outcome outcome = run(layer, x, own);
    x = outcome.output;
    for (size_t i = 0; i < states.size(); ++i) last[i].push_back(outcome.states[i]);
  }
  return {batch_sizes ? pack(x, batch_sizes) : permute(x, order), concatenate(last[0], 0),
          last.size() > 1 ? concatenate(last[1], 0) : vector_of(Sizes())};
}

// The arguments are cell, from_input, batch_sizes, hidden, cell_state, weight, scales, bias, reduce_range and
// backwards.
Results quantized_direction(const Call& call) {
  const Term batch_sizes = call.term(2);
  const Layer layer{call.string(0), {}, batch_sizes ? conjugate(batch_sizes) : Term()};
  const Weights weights{.hidden = call.term(5),
                        .hidden_bias = call.term(7),
                        .scales = call.term(6),
                        .reduces_range = call.flag(8)};
  Terms start = {call.term(3)};
  if (layer.cell == "lstm") start.push_back(call.term(4));
  const Term x = batch_sizes ? unpack(call.term(1), batch_sizes, size(start[0], 0)) : call.term(1);
  const Terms last = run_direction(layer, weights, call.flag(9), x, start);
  return {batch_sizes ? pack(last.back(), batch_sizes) : last.back(), last[0],
          start.size() > 1 ? last[1] : call.term(4)};
}

Results pack_padded(const Call& call) {
  const Term batch_sizes = conjugate(cast(call.term(1), DType::Int64));
  return {pack(call.flag(2) ? move_axis(call.term(0), 0, 1) : call.term(0), batch_sizes), batch_sizes};
}

Results pad_packed(const Call& call) {
  const Term given = call.term(1);
  const Term batch = gather(given, 0, 0);
  const Term batch_sizes = pad(given, 0, 0, maximum(call.term(4) - size(given, 0), 0), 0);
  const Term is_present = with_trailing_axes(presence(batch_sizes, batch), call.term(0).rank() - 1);
  const Term padded = where(is_present, unpack(call.term(0), batch_sizes, batch), call.converted(3));
  return {call.flag(2) ? move_axis(padded, 0, 1) : padded, conjugate(given)};
}

}  // namespace

void add_recurrent(Lowerings& table) {
  table.add("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", one_step);
  table.add("relight::recurrent", sequence);
  table.add("relight::quantized_recurrence", quantized_direction);
  table.add("_pack_padded_sequence", pack_padded);
  table.add("_pad_packed_sequence", pad_packed);
}

}  // namespace rl::onnx
