// One layer of an LSTM, a GRU or a plain recurrent network, in float or double.
#pragma once

#include <array>
#include <cstdint>

namespace rl::kernels {

// The gates come in PyTorch's order: input, forget, cell, output; or reset, update, new.
enum class Cell : uint8_t { Lstm, Gru, Tanh, Relu };

constexpr int64_t gate_count(Cell cell) { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }

struct RecurrentShape {
  Cell cell = Cell::Lstm;
  int64_t directions = 1;  // the second runs backwards
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t rows = 0;  // of the input and the output: steps * batch, unless sequences end early
  int64_t input_size = 0;
  int64_t hidden_size = 0;
  int64_t output_size = 0;  // of one direction: the hidden size, unless an LSTM projects it

  int64_t gate_width() const { return gate_count(cell) * hidden_size; }
  // In elements.
  int64_t workspace_size() const {
    return directions * ((rows + batch) * gate_width() + batch * hidden_size);
  }
};

// Weights are packed as the right operands of gemm.h. States are contiguous, a row for each sequence.
template <class T>
struct RecurrentDirection {
  const T* input_weights = nullptr;
  const T* hidden_weights = nullptr;
  const T* projection = nullptr;  // this and the biases may be null
  const T* input_bias = nullptr;
  const T* hidden_bias = nullptr;
  const T* first_hidden = nullptr;
  const T* first_cell = nullptr;  // for an LSTM only, as is last_cell
  T* last_hidden = nullptr;
  T* last_cell = nullptr;
};

// The input and the output are contiguous, and hold the rows of one step after those of the step before.
template <class T>
struct RecurrentData {
  const T* input = nullptr;
  // If set, how many sequences each step has: positive, never rising, and adding up to the rows.
  const int64_t* batch_sizes = nullptr;
  T* output = nullptr;  // a row holds the directions side by side; may be null
  T* workspace = nullptr;
  std::array<RecurrentDirection<T>, 2> directions;
};

// Shares the work among the workers if there is enough of it.
template <class T>
void run_recurrent_layer(const RecurrentShape& shape, const RecurrentData<T>& data);

}  // namespace rl::kernels
