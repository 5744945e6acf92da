#pragma once

#include "lazy/recorder.h"

namespace rl::lazy {

// Records the gradient of the outputs with respect to each input, and gives None where none flows. `seeds`
// has each output's own gradient, or None for ones. All of them are arrays that the caller holds.
Values record_gradients(Recorder& recorder, const Values& outputs, const Values& seeds, const Values& inputs);

// For a user: the gradients of the sum of y's elements, with zeros where none flows.
Values grad(Recorder& recorder, const Value& y, const Values& xs);

}  // namespace rl::lazy
