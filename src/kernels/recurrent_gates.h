// The elementwise part of a recurrent step.
#pragma once

#include "kernels/recurrent.h"

namespace rl::kernels {

// Every matrix is contiguous, with a row for each sequence.
template <class T>
struct GateStep {
  Cell cell;
  int64_t rows;
  int64_t hidden_size;
  const T* from_input;   // the input's product and bias, one gate after another
  const T* from_hidden;  // the same for the hidden state
  T* hidden;             // a GRU also reads it
  T* cell_state;         // an LSTM reads and writes it
};

void apply_gates(const GateStep<float>& step);
void apply_gates(const GateStep<double>& step);

}  // namespace rl::kernels
