// Kernels that rescale each row by its own statistics. The float32 ones are vectorised.
#pragma once

#include "kernels/reduce.h"

namespace rl::kernels {

// Along the split's middle axis.
void softmax(const AxisSplit& split, bool logarithm, const float* input, float* output);
void softmax(const AxisSplit& split, bool logarithm, const double* input, double* output);

struct RowNorm {
  int64_t rows;
  int64_t length;
  double epsilon;
  bool subtracts_mean;  // layer norm does, and RMS norm does not
};

// `weight` and `bias` are each one row, or null.
void normalize_rows(const RowNorm& norm, const float* input, const float* weight, const float* bias,
                    float* output);
void normalize_rows(const RowNorm& norm, const double* input, const double* weight, const double* bias,
                    double* output);

}  // namespace rl::kernels
