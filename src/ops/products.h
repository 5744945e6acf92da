// What matrix products and convolutions share: packed operands and epilogues.
#pragma once

#include <memory>

#include "kernels/paired_gemm.h"
#include "ops/operator.h"

namespace rl::ops {

// The dtype in which the kernels multiply floating-point tensors.
inline DType product_dtype(DType dtype) { return dtype == DType::Float64 ? dtype : DType::Float32; }

// Calls bind(T()) with float or double.
template <class Bind>
void with_product_type(DType dtype, const Bind& bind) {
  dtype == DType::Float64 ? bind(double()) : bind(float());
}

// Right operands of kernels::multiply, in product_dtype(). Weights are packed now, and only once for all
// plans and sessions. Anything else is packed by a step.
class PackedMatrices {
 public:
  // `matrices` is [count, depth, columns], with any strides. For `taps`, see kernels::RightLayout.
  PackedMatrices(const Tensor& matrices, Steps& steps, int64_t taps = 1);

  template <class T>
  const T* data() const {
    return packing_ ? reinterpret_cast<const T*>(weights_) : temporary_.data<T>();
  }
  // Between matrices.
  int64_t stride() const { return stride_; }
  // Null unless this is one float matrix of weights, and pairs are the quicker way to multiply `rows` rows by
  // it.
  const kernels::Pairing* pairing_for(int64_t rows) const;

 private:
  std::shared_ptr<const Packing> packing_;
  const std::byte* weights_ = nullptr;
  Tensor temporary_;
  int64_t stride_ = 0;
};

// `tensor` in `dtype` as [rows, last size], with the elements of a row adjacent. Copies only if it must.
Tensor as_rows(const Tensor& tensor, DType dtype, Steps& steps);

// The operands of kernels::Epilogue. Any may be missing.
struct EpilogueTensors {
  // Reads `scale, bias, residual, activation, a, b`, which the fused operators have after their weight.
  static EpilogueTensors of_fused(Args args);

  // Needs contiguous scale and bias, and a residual of [rows, columns].
  template <class T>
  kernels::Epilogue<T> pointers() const {
    return {scale ? scale.data<T>() : nullptr, bias ? bias.data<T>() : nullptr,
            residual ? residual.data<T>() : nullptr, residual ? residual.stride(0) : 0, activation};
  }
  void make_vectors_contiguous(DType dtype, Steps& steps);

  Tensor scale;
  Tensor bias;
  Tensor residual;
  kernels::LaneOp activation;
};

// Checks those arguments against the result, which has `channels` scales and biases.
void check_fused_epilogue(Args args, const TensorSpec& result, Dim channels);
void check_same_dtype(const char* name, DType dtype, const char* other_name, DType other);

}  // namespace rl::ops
