// Making complex tensors, and their conjugates.
#include <cstring>

#include "ops/elementwise.h"

namespace rl::ops {
namespace {

Specs to_pairs_rule(Args args) {
  const TensorSpec input = args.spec(0);
  if (!is_complex(input.dtype)) fail("expected a complex tensor, found {}", input.dtype);
  Shape sizes = input.sizes;
  sizes.push_back(2);
  return TensorSpec(real_dtype(input.dtype), sizes);
}

Specs from_pairs_rule(Args args) {
  const TensorSpec input = args.spec(0);
  if (input.dtype != DType::Float32 && input.dtype != DType::Float64)
    fail("expected float32 or float64, found {}", input.dtype);
  if (input.rank() == 0 || input.size(-1) != 2)
    fail("expected a last dimension of 2, found shape {}", input.sizes);
  return TensorSpec(promote(input.dtype, DType::Complex64),
                    Shape(input.sizes.begin(), input.sizes.end() - 1));
}

void bind_same_bytes(Args args, Outputs outputs, Steps& steps) {
  steps.add([input = steps.contiguous(args.tensor(0)), output = outputs[0]] {
    std::memcpy(output.mutable_data(), input.data(), output.numel() * element_size(output.dtype()));
  });
}

constexpr Elementwise kConjugate{
    .real = [](double x) { return x; },
    .integer = [](int64_t x) { return x; },
    .complex = [](Complex128 x) { return std::conj(x); },
};

}  // namespace

void declare_complex_numbers(Table& table) {
  // view_as_real and view_as_complex as copies, which do not end a plan.
  table.kernel("relight::to_pairs(Tensor self) -> Tensor", to_pairs_rule, bind_same_bytes);
  table.kernel("relight::from_pairs(Tensor self) -> Tensor", from_pairs_rule, bind_same_bytes);
  table.composite("aten::complex(Tensor real, Tensor imag) -> Tensor", R"(
      ops.relight.check_same_dtype(real, imag)
      return ops.relight.from_pairs(torch.stack(torch.broadcast_tensors([real, imag]), -1)))");
  table.composite("aten::polar(Tensor abs, Tensor angle) -> Tensor", R"(
      ops.relight.check_same_dtype(abs, angle)
      return torch.complex(abs * angle.cos(), abs * angle.sin()))");
  declare_unary(table, "conj_physical", kConjugate).in_place();
  // Tensors have no flag for a pending conjugation, so that of a complex one is a copy.
  table
      .composite("aten::conj(Tensor(a) self) -> Tensor(a)",
                 "return torch.conj_physical(self) if self.is_complex() else self")
      .alias("aten::_conj");
}

}  // namespace rl::ops
