// Recurrent layers are differentiated step by step, as the smaller operators that they stand for.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

// Takes the products with the input and with the hidden state, and gives the next hidden and cell states.
void add_step() {
  RuleTable::helper(
      "recurrent_step(str cell, Tensor fresh, Tensor recalled, Tensor hidden, Tensor memory) -> (Tensor, Tensor)",
      R"(
      if cell == "lstm":
          admit, keep, candidate, emit = (fresh + recalled).chunk(4, 1)
          state = torch.sigmoid(keep) * memory + torch.sigmoid(admit) * torch.tanh(candidate)
          return torch.sigmoid(emit) * torch.tanh(state), state
      if cell == "gru":
          new, old = fresh.chunk(3, 1), recalled.chunk(3, 1)
          proposal = torch.tanh(new[2] + torch.sigmoid(new[0] + old[0]) * old[2])
          return proposal + torch.sigmoid(new[1] + old[1]) * (hidden - proposal), memory
      return torch.tanh(fresh + recalled) if cell == "rnn_tanh" else torch.relu(fresh + recalled), memory)");
}

// One direction of one layer. `rows` holds the steps one after another, each with `counts` of the batch.
void add_pass() {
  RuleTable::helper(
      "recurrent_pass(str cell, Tensor rows, int[] counts, Tensor hidden, Tensor memory, Tensor[] weights, bool has_biases, bool backwards) -> (Tensor, Tensor, Tensor)",
      R"(
      steps = torch.linear(rows, weights[0], weights[2] if has_biases else None).split(counts)
      outputs: List[Tensor] = []
      h, c = hidden, memory
      for trip in range(len(steps)):
          fresh = steps[len(steps) - 1 - trip if backwards else trip]
          count = fresh.size(0)
          recalled = torch.linear(h[:count], weights[1], weights[3] if has_biases else None)
          output, state = ops.gradient.recurrent_step(cell, fresh, recalled, h[:count], c[:count])
          if len(weights) % 2 == 1:
              output = torch.linear(output, weights[-1])
          outputs.append(output)
          if count < h.size(0):
              output, state = torch.cat([output, h[count:]]), torch.cat([state, c[count:]])
          h, c = output, state
      if backwards:
          outputs.reverse()
      return torch.cat(outputs), h, c)");
}

}  // namespace

void add_recurrent_rules(RuleTable& table) {
  add_step();
  add_pass();
  const char* step =
      "return ops.gradient.recurrent_step('{0}', torch.linear(input, w_ih, b_ih), torch.linear({1}, w_hh, b_hh), {1}, {2}){3}";
  table.decomposition("lstm_cell", text(step, "lstm", "hx[0]", "hx[1]", ""));
  for (const char* cell : {"gru", "rnn_tanh", "rnn_relu"})
    table.decomposition(text("{}_cell", cell), text(step, cell, "hx", "hx", "[0]"));
  table.decomposition("relight::recurrent", R"(
      sequence = input.transpose(0, 1) if batch_first else input
      if batch_sizes is None:
          counts = [sequence.size(1) for _ in range(sequence.size(0))]
      else:
          counts = [int(count) for count in batch_sizes]
      directions = 2 if bidirectional else 1
      each = len(params) // (num_layers * directions)
      rows = sequence.flatten(0, -2)
      hiddens: List[Tensor] = []
      memories: List[Tensor] = []
      for layer in range(num_layers):
          outputs: List[Tensor] = []
          for i in range(layer * directions, (layer + 1) * directions):
              output, hidden, memory = ops.gradient.recurrent_pass(
                  cell, rows, counts, hx[0][i], hx[-1][i], params[i * each:(i + 1) * each], has_biases, i % directions == 1)
              outputs.append(output)
              hiddens.append(hidden)
              memories.append(memory)
          rows = torch.cat(outputs, 1)
      whole = rows.view(sequence.size()[:-1] + [rows.size(1)])
      last_memories = torch.stack(memories) if cell == "lstm" else input.new_empty([0])
      return whole.transpose(0, 1) if batch_first else whole, torch.stack(hiddens), last_memories)");
}

}  // namespace rl::autodiff
