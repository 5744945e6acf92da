// Matrix products. A right operand of two dimensions goes through linear, which keeps weights packed.
#include <complex>

#include "base/parallel.h"
#include "kernels/dot_products.h"
#include "ops/products.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

void check_multipliable(const char* left_name, DType left, const char* right_name, DType right) {
  check_same_dtype(left_name, left, right_name, right);
  if (left == DType::Bool)
    fail("bool tensors cannot be multiplied as matrices: convert them to numbers first");
}

TensorSpec linear_result(Args args) {
  const TensorSpec input = args.spec(0);
  const TensorSpec weight = args.spec(1);
  if (input.rank() == 0 || weight.rank() == 0 || weight.rank() > 2) {
    fail("input {} does not fit weight {}: expected an input of at least 1 dimension and a weight of 1 or 2",
         input.sizes, weight.sizes);
  }
  if (input.size(-1) != weight.size(-1)) {
    fail("input {} does not fit weight {}: the last dimensions differ", input.sizes, weight.sizes);
  }
  check_multipliable("input", input.dtype, "weight", weight.dtype);
  Shape sizes = input.sizes;
  sizes.pop_back();
  if (weight.rank() == 2) sizes.push_back(weight.size(0));
  return {input.dtype, sizes};
}

Specs linear_rule(Args args) {
  const TensorSpec result = linear_result(args);
  if (args.has(2)) {
    check_same_dtype("bias", args.spec(2).dtype, "input", result.dtype);
    check_broadcasts_to(args.spec(2).sizes, result.sizes);
  }
  return result;
}

Specs fused_linear_rule(Args args) {
  const TensorSpec result = linear_result(args);
  if (args.spec(1).rank() != 2) fail("weight {} is not a matrix", args.spec(1).sizes);
  check_fused_epilogue(args, result, result.size(-1));
  return result;
}

Specs broadcast_matmul_rule(Args args) {
  const TensorSpec left = args.spec(0);
  const TensorSpec right = args.spec(1);
  if (left.rank() < 2 || right.rank() < 2) {
    fail("{} cannot be multiplied by {}: too few dimensions", left.sizes, right.sizes);
  }
  if (left.size(-1) != right.size(-2)) {
    fail("{} cannot be multiplied by {}: {} columns meet {} rows", left.sizes, right.sizes, left.size(-1),
         right.size(-2));
  }
  check_multipliable("the left operand", left.dtype, "the right", right.dtype);
  Shape sizes = broadcast(Shape(left.sizes.begin(), left.sizes.end() - 2),
                          Shape(right.sizes.begin(), right.sizes.end() - 2));
  sizes.push_back(left.size(-2));
  sizes.push_back(right.size(-1));
  return TensorSpec(left.dtype, sizes);
}

Specs bmm_rule(Args args) {
  const TensorSpec left = args.spec(0);
  const TensorSpec right = args.spec(1);
  if (left.rank() != 3 || right.rank() != 3 || left.size(0) != right.size(0)) {
    fail("{} cannot be multiplied by {}: expected two equal batches of matrices", left.sizes, right.sizes);
  }
  return broadcast_matmul_rule(args);
}

// Integers and complex numbers are multiplied in the widest dtype of their kind.
DType working_dtype(DType dtype) {
  if (is_floating(dtype)) return product_dtype(dtype);
  return is_complex(dtype) ? DType::Complex128 : DType::Int64;
}

// out[b] = epilogue(left[b] x right[b]). All three are [batch, rows, columns]; `out` is contiguous, and the
// elements of a row of `left` are adjacent.
struct StackedProduct {
  Tensor left;
  Tensor right;
  Tensor out;
  EpilogueTensors epilogue;
};

template <class T>
void multiply_plainly(const StackedProduct& stack) {
  const auto& [left, right, out, tensors] = stack;
  T* sums = out.mutable_data<T>();
  const kernels::Epilogue<T> epilogue = tensors.pointers<T>();
  const int64_t columns = out.size(2);
  for (int64_t row = 0; row < out.size(0) * out.size(1); ++row, sums += columns) {
    const int64_t batch = row / out.size(1);
    const T* factors = left.data<T>() + batch * left.stride(0) + row % out.size(1) * left.stride(1);
    const T* addends = epilogue.residual ? epilogue.at(row, 0).residual : epilogue.bias;
    addends ? std::copy_n(addends, columns, sums) : std::fill_n(sums, columns, T());
    for (int64_t k = 0; k < left.size(2); ++k) {
      const T* terms = right.data<T>() + batch * right.stride(0) + k * right.stride(1);
      for (int64_t c = 0; c < columns; ++c) sums[c] += factors[k] * terms[c];
    }
  }
}

// Packing a right operand that changes pays only if it serves several rows and fills its vectors.
bool suits_dots(const StackedProduct& stack) {
  constexpr int64_t kFew = 2;
  const Tensor& right = stack.right;
  return !right.storage().is_weight() && right.dtype() == stack.left.dtype() && right.stride(1) == 1 &&
         std::min(stack.out.size(1), stack.out.size(2)) <= kFew;
}

template <class T>
void bind_floats(const StackedProduct& stack, Steps& steps) {
  const kernels::Product<T> sizes = {.rows = stack.out.size(1),
                                     .columns = stack.out.size(2),
                                     .depth = stack.left.size(2),
                                     .left_stride = stack.left.stride(1),
                                     .out_stride = stack.out.size(2)};
  const auto product_with = [sizes, left = stack.left, out = stack.out,
                             epilogue = stack.epilogue](const T* right) {
    kernels::Product<T> product = sizes;
    product.out = out.mutable_data<T>();
    product.left = left.data<T>();
    product.packed = right;
    product.epilogue = epilogue.pointers<T>();
    return product;
  };
  kernels::Batch batch = {stack.out.size(0), stack.left.stride(0), stack.right.stride(0),
                          stack.out.stride(0)};
  if (suits_dots(stack)) {
    return steps.add([product_with, batch, right = stack.right] {
      kernels::multiply_by_dots(product_with(right.data<T>()), right.stride(2), batch);
    });
  }
  const PackedMatrices right(stack.right, steps);
  if constexpr (std::is_same_v<T, float>) {
    if (const kernels::Pairing* pairing = batch.count == 1 ? right.pairing_for(sizes.rows) : nullptr) {
      return steps.add([product_with, right, pairing] {
        const kernels::Product<float> product = product_with(right.data<float>());
        kernels::multiply_paired(product, *pairing,
                                 scratch(kernels::paired_bytes(product.rows, product.depth)));
      });
    }
  }
  batch.packed_stride = right.stride();
  steps.add([product_with, batch, right] { kernels::multiply(product_with(right.data<T>()), batch); });
}

// `stack.left` and the epilogue are in the working dtype already, and `stack.out` is not set.
void bind_product(StackedProduct stack, const Tensor& result, Steps& steps) {
  const DType dtype = stack.left.dtype();
  const Sizes sizes = {stack.left.size(0), stack.left.size(1), stack.right.size(2)};
  const Tensor out =
      dtype == result.dtype() ? result : steps.temporary({dtype, ir::to_shape(result.sizes())});
  stack.out = out.view(sizes, contiguous_strides(sizes), out.offset());
  if (is_floating(dtype)) {
    with_product_type(dtype, [&]<class T>(T) { bind_floats<T>(stack, steps); });
  } else {
    stack.right = steps.contiguous(stack.right, dtype);
    // Unsigned sums wrap, as PyTorch's integers do.
    const auto multiply =
        is_complex(dtype) ? multiply_plainly<std::complex<double>> : multiply_plainly<uint64_t>;
    steps.add([multiply, stack] { multiply(stack); });
  }
  if (dtype != result.dtype()) steps.copy(out, result);
}

void bind_linear(Args args, EpilogueTensors epilogue, const Tensor& result, Steps& steps) {
  const DType dtype = working_dtype(result.dtype());
  const Tensor rows = as_rows(args.tensor(0), dtype, steps);
  const Tensor& weight = args.tensor(1);
  const int64_t columns = weight.rank() == 2 ? weight.size(0) : 1;
  epilogue.make_vectors_contiguous(dtype, steps);
  if (epilogue.residual) epilogue.residual = as_rows(epilogue.residual, dtype, steps);
  bind_product({.left = rows.view({1, rows.size(0), rows.size(1)}, {0, rows.stride(0), 1}, rows.offset()),
                .right = weight.view({1, weight.size(-1), columns}, {0, weight.stride(-1), weight.stride(0)},
                                     weight.offset()),
                .epilogue = epilogue},
               result, steps);
}

void linear(Args args, Outputs outputs, Steps& steps) {
  const Tensor& result = outputs[0];
  const int64_t columns = args.tensor(1).rank() == 2 ? result.size(-1) : 1;
  EpilogueTensors epilogue;
  if (args.has(2) && args.tensor(2).sizes() == Sizes{columns}) {
    epilogue.bias = args.tensor(2);
  } else if (args.has(2)) {
    const Tensor spread = steps.temporary({working_dtype(result.dtype()), ir::to_shape(result.sizes())});
    steps.copy(args.tensor(2), spread);
    epilogue.residual = spread.view({result.numel() / columns, columns}, {columns, 1}, spread.offset());
  }
  bind_linear(args, epilogue, result, steps);
}

void fused_linear(Args args, Outputs outputs, Steps& steps) {
  bind_linear(args, EpilogueTensors::of_fused(args), outputs[0], steps);
}

// `matrices` broadcast to the result's batch dimensions, as [batch, rows, columns].
Tensor stacked(const Tensor& matrices, const Tensor& result, Steps& steps) {
  Sizes sizes = result.sizes();
  Sizes strides(sizes.size(), 0);
  for (int64_t axis = -matrices.rank(); axis < 0; ++axis) {
    if (axis >= -2) sizes[result.rank() + axis] = matrices.size(axis);
    if (axis >= -2 || matrices.size(axis) != 1) strides[result.rank() + axis] = matrices.stride(axis);
  }
  const Tensor spread = matrices.view(sizes, strides, matrices.offset());
  const Sizes flat = {result.numel() / result.size(-1) / result.size(-2), matrices.size(-2),
                      matrices.size(-1)};
  if (const auto flat_strides = view_strides(TensorSpec(spread), ir::to_shape(flat))) {
    return spread.view(flat, ir::hints(*flat_strides), spread.offset());
  }
  const Tensor copy = steps.contiguous(spread);
  return copy.view(flat, contiguous_strides(flat), copy.offset());
}

void broadcast_matmul(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = working_dtype(outputs[0].dtype());
  Tensor left = args.tensor(0);
  if (left.dtype() != dtype || left.stride(-1) != 1) left = steps.contiguous(left, dtype);
  bind_product({stacked(left, outputs[0], steps), stacked(args.tensor(1), outputs[0], steps)}, outputs[0],
               steps);
}

void declare_products(Table& table) {
  table
      .composite("aten::matmul(Tensor self, Tensor other) -> Tensor", R"(
        if other.dim() == 1 or other.dim() == 2:
            return torch.linear(self, other.t())
        if self.dim() == 1:
            return ops.relight.broadcast_matmul(self.unsqueeze(0), other).squeeze(-2)
        return ops.relight.broadcast_matmul(self, other)
      )")
      .alias("aten::linalg_matmul");
  table.composite("aten::mm(Tensor self, Tensor mat2) -> Tensor", R"(
    if self.dim() != 2 or mat2.dim() != 2:
        raise RuntimeError("expected two matrices, got {} and {}".format(self.size(), mat2.size()))
    return torch.linear(self, mat2.t())
  )");
  table.composite("aten::mv(Tensor self, Tensor vec) -> Tensor", R"(
    if self.dim() != 2 or vec.dim() != 1:
        raise RuntimeError("expected a matrix and a vector, got {} and {}".format(self.size(), vec.size()))
    return torch.linear(vec, self)
  )");
  table.composite("aten::dot(Tensor self, Tensor tensor) -> Tensor", R"(
    if self.dim() != 1 or tensor.dim() != 1:
        raise RuntimeError("expected two vectors, got {} and {}".format(self.size(), tensor.size()))
    return torch.linear(self, tensor)
  )");
  table
      .composite("aten::outer(Tensor self, Tensor vec2) -> Tensor", R"(
        if self.dim() != 1 or vec2.dim() != 1:
            raise RuntimeError("expected two vectors, got {} and {}".format(self.size(), vec2.size()))
        return self.unsqueeze(1) * vec2
      )")
      .alias("aten::ger");
  table.composite("aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
                  R"(
    if weight.dim() != 3 or input1.size()[:-1] != input2.size()[:-1] or input1.size(-1) != weight.size(1):
        raise RuntimeError("inputs {} and {} do not fit weight {}".format(input1.size(), input2.size(), weight.size()))
    halves = torch.linear(input2, weight.flatten(0, 1)).view(input2.size()[:-1] + weight.size()[:2])
    product = torch.matmul(halves, input1.unsqueeze(-1)).squeeze(-1)
    if bias is None:
        return product
    return product + bias
  )");
}

void declare_sums_of_products(Table& table) {
  // With a beta of zero, NaNs in the addend do not count.
  table.composite("relight::scaled_sum(Tensor addend, Tensor product, Scalar beta, Scalar alpha) -> Tensor",
                  R"(
    if addend.dtype != product.dtype:
        raise RuntimeError("the addend and the product have different dtypes")
    spread = addend.expand_as(product)
    if not product.is_floating_point() and not product.is_complex():
        return product * int(alpha) + spread * int(beta)
    if alpha != 1:
        product = product * alpha
    if beta == 0:
        return product
    return torch.add(product, spread, alpha=beta)
  )");
  table
      .composite(
          "aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          R"(
        if beta == 1 and alpha == 1 and mat1.dim() == 2 and mat2.dim() == 2:
            return torch.linear(mat1, mat2.t(), self)
        return ops.relight.scaled_sum(self, torch.mm(mat1, mat2), beta, alpha)
      )")
      .in_place();
  table
      .composite(
          "aten::addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          "return ops.relight.scaled_sum(self, torch.mv(mat, vec), beta, alpha)")
      .in_place();
  table
      .composite(
          "aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
          "return ops.relight.scaled_sum(self, torch.bmm(batch1, batch2), beta, alpha)")
      .in_place();
}

}  // namespace

void declare_matmul(Table& table) {
  table.kernel("aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", linear_rule, linear);
  table.kernel(
      "relight::linear(Tensor input, Tensor weight, Tensor? scale, Tensor? bias, Tensor? residual, int activation, float a, float b) -> Tensor",
      fused_linear_rule, fused_linear);
  table.kernel("aten::bmm(Tensor self, Tensor mat2) -> Tensor", bmm_rule, broadcast_matmul);
  table.kernel("relight::broadcast_matmul(Tensor left, Tensor right) -> Tensor", broadcast_matmul_rule,
               broadcast_matmul);
  declare_products(table);
  declare_sums_of_products(table);
}

}  // namespace rl::ops
