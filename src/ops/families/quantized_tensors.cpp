// Making and reading quantized tensors, and their operators that have no weights. See ir/quantized.h.
// Scales are rounded to float32 wherever PyTorch's x86 engine rounds them.
#include "ir/quantized.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

int64_t lowest_integer(int64_t dtype) {
  if (dtype != ir::kQInt8 && dtype != ir::kQUInt8)
    fail("the dtype must be qint8 or quint8, but has the number {}", dtype);
  return dtype == ir::kQInt8 ? -128 : 0;
}

Value make(Args args) {
  if (args.spec(0).dtype != DType::Float32) fail("expected float32, found {}", args.spec(0).dtype);
  const int64_t lowest = lowest_integer(args.integer(3));
  if (!args.is_tensor(2) && (args.dim(2) < lowest || args.dim(2) > lowest + 255))
    fail("the zero point must be from {} to {}, but is {}", lowest, lowest + 255, args.dim(2).hint());
  return ir::to_value(ir::Quantized{args[0], args[1], args[2], args[3]});
}

Value parts(Args args) {
  const ir::Quantized tensor = ir::quantized_of(args[0]);
  return Value::tuple({tensor.levels, tensor.scale, tensor.zero_point, tensor.dtype});
}

Value parts_per_tensor(Args args) {
  if (ir::kind_of(ir::quantized_of(args[0]).scale) == Value::Kind::Tensor)
    fail("a tensor that is quantized per channel is not supported here; dequantize it first");
  return parts(args);
}

void declare_quantized_parts(Table& table) {
  table.function("relight::quantized(Tensor levels, Any scale, Any zero_point, int dtype) -> Tensor", make)
      .symbolic();
  table.function("relight::quantized_parts(Tensor self) -> (Tensor, Any, Any, int)", parts).symbolic();
  table.function("relight::quantization(Tensor self) -> (Tensor, float, int, int)", parts_per_tensor)
      .symbolic();
  table.function("relight::lowest_integer(int dtype) -> int",
                 [](Args args) -> Value { return lowest_integer(args.integer(0)); });
  table.function("relight::single(float value) -> float",
                 [](Args args) -> Value { return double{static_cast<float>(args.real(0))}; });
  table.composite(
      "relight::from_levels(Tensor levels, float scale, int zero_point, int dtype, bool relu=False) -> Tensor",
      R"(
      lowest = ops.relight.lowest_integer(dtype) - zero_point
      rounded = levels.round().clamp(0 if relu else lowest, lowest + 255)
      return ops.relight.quantized(rounded, scale, zero_point, dtype))");
  table.composite("relight::quantize_as(Tensor self, Tensor other) -> Tensor", R"(
      _, scale, zero_point, dtype = ops.relight.quantization(other)
      return torch.quantize_per_tensor(self, scale, zero_point, dtype))");
  table.composite(
      "relight::along(Tensor values, int dim, int rank) -> Tensor",
      "return values.float().reshape([-1] + [1] * (rank - 1 - ops.relight.wrap_axis(dim, rank)))");
}

void declare_quantization(Table& table) {
  table.composite(
      "aten::quantize_per_tensor(Tensor self, float scale, int zero_point, ScalarType dtype) -> Tensor",
      "return ops.relight.from_levels(self * (1 / ops.relight.single(scale)), scale, zero_point, dtype)");
  table.composite(
      "aten::quantize_per_tensor.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, ScalarType dtype) -> Tensor",
      "return torch.quantize_per_tensor(self, float(scale), int(zero_point), dtype)");
  table.composite(
      "aten::quantize_per_channel(Tensor self, Tensor scales, Tensor zero_points, int axis, ScalarType dtype) -> Tensor",
      R"(
      if zero_points.is_floating_point():
          raise RuntimeError("floating zero points are not supported")
      scale = ops.relight.along(scales, axis, self.dim())
      zero = ops.relight.along(zero_points, axis, self.dim())
      lowest = ops.relight.lowest_integer(dtype)
      integers = ((self * scale.reciprocal()).round() + zero).clamp(lowest, lowest + 255)
      return ops.relight.quantized(integers - zero, scale, zero, dtype))");
  table.composite(
      "aten::_make_per_tensor_quantized_tensor(Tensor self, float scale, int zero_point) -> Tensor",
      R"(
      if self.dtype != torch.uint8 and self.dtype != torch.int8:
          raise RuntimeError("expected int8 or uint8, found {}".format(ops.relight.dtype_name(self.dtype)))
      return ops.relight.quantized(self.float() - zero_point, scale, zero_point, 12 if self.dtype == torch.int8 else 13))");
  table.composite("aten::dequantize.self(Tensor self) -> Tensor", R"(
      if not self.is_quantized:
          return self.float()
      levels, scale, _, _ = ops.relight.quantized_parts(self)
      return levels * scale if isinstance(scale, float) else levels * unchecked_cast(Tensor, scale))");
  table.composite("aten::dequantize.tensors(Tensor[] tensors) -> Tensor[]",
                  "return [torch.dequantize(tensor) for tensor in tensors]");
  table.composite("aten::int_repr(Tensor self) -> Tensor", R"(
      levels, _, zero, dtype = ops.relight.quantized_parts(self)
      integers = levels + zero if isinstance(zero, int) else (levels + unchecked_cast(Tensor, zero)).round()
      return integers.to(torch.uint8 if ops.relight.lowest_integer(dtype) == 0 else torch.int8))");
  table.composite("aten::q_scale(Tensor self) -> float", "return ops.relight.quantization(self)[1]");
  table.composite("aten::q_zero_point(Tensor self) -> int", "return ops.relight.quantization(self)[2]");
}

void declare_fake_quantization(Table& table) {
  table.composite(
      "aten::fake_quantize_per_tensor_affine(Tensor self, float scale, int zero_point, int quant_min, int quant_max) -> Tensor",
      "return (self * (1 / ops.relight.single(scale))).round().clamp(quant_min - zero_point, quant_max - zero_point) * scale");
  table.composite(
      "aten::fake_quantize_per_tensor_affine.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, int quant_min, int quant_max) -> Tensor",
      "return torch.fake_quantize_per_tensor_affine(self, float(scale), int(zero_point), quant_min, quant_max)");
  table.composite(
      "aten::fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int axis, int quant_min, int quant_max) -> Tensor",
      R"(
      if zero_point.is_floating_point():
          raise RuntimeError("floating zero points are not supported")
      step = ops.relight.along(scale, axis, self.dim())
      zero = ops.relight.along(zero_point, axis, self.dim())
      return (((self * step.reciprocal()).round() + zero).clamp(quant_min, quant_max) - zero) * step)");
}

// A shift keeps the integers and moves the zero point, as far as that stays in range.
constexpr std::string_view kAddScalar = R"(
    levels, scale, zero, dtype = ops.relight.quantization(qa)
    lowest = ops.relight.lowest_integer(dtype)
    shift = int(round(float(b) / scale))
    new_zero = min(max(zero - shift, lowest), lowest + 255)
    new_scale = (255 + abs(zero - shift - new_zero)) / 255 * scale
    return ops.relight.from_levels((levels + shift) * (scale / new_scale), new_scale, new_zero, dtype, {}))";

constexpr std::string_view kMulScalar = R"(
    levels, scale, zero, dtype = ops.relight.quantization(qa)
    factor = float(b)
    if factor == 0:
        return ops.relight.quantized(torch.zeros_like(levels), 1.0, 0, dtype)
    mirrored = 2 * ops.relight.lowest_integer(dtype) + 255 - zero
    return ops.relight.from_levels(
        levels if factor > 0 else -levels, abs(factor) * scale, zero if factor > 0 else mirrored, dtype, {}))";

void declare_with_scalar(Table& table, std::string_view name, std::string_view suffix,
                         const std::string& body) {
  table.composite(text("quantized::{}{}.Scalar(Tensor qa, Scalar b) -> Tensor qc", name, suffix), body);
  table.composite(text("quantized::{}{}.Scalar2(Scalar b, Tensor qa) -> Tensor qc", name, suffix), body);
  table.composite(text("quantized::{}_scalar{}(Tensor qa, Scalar b) -> Tensor qc", name, suffix), body);
}

// `suffix` is "" or "_relu".
void declare_quantized_arithmetic(Table& table, std::string_view suffix) {
  const std::string_view relu = suffix.empty() ? "False" : "True";
  const std::string_view activated = suffix.empty() ? "result" : "result.relu()";
  table.composite(
      text("quantized::add{}(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor qc", suffix),
      text(R"(
      result = torch.dequantize(qa) + torch.dequantize(qb)
      return torch.quantize_per_tensor({}, scale, zero_point, qa.dtype))",
           activated));
  table.composite(
      text("quantized::mul{}(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor qc", suffix),
      text(R"(
      a, a_scale, _, dtype = ops.relight.quantization(qa)
      b, b_scale, _, _ = ops.relight.quantization(qb)
      product_scale = ops.relight.single(ops.relight.single(a_scale) * ops.relight.single(b_scale))
      multiplier = product_scale * ops.relight.single(1 / ops.relight.single(scale))
      return ops.relight.from_levels(a * b * multiplier, scale, zero_point, dtype, {}))",
           relu));
  declare_with_scalar(table, "add", suffix, text(kAddScalar, relu));
  declare_with_scalar(table, "mul", suffix, text(kMulScalar, relu));
  table.composite(
      text("quantized::cat{}(Tensor[] qx, int dim, float? scale, int? zero_point) -> Tensor", suffix),
      text(R"(
      _, first_scale, first_zero, dtype = ops.relight.quantization(qx[0])
      result = torch.cat(torch.dequantize(qx), dim)
      return torch.quantize_per_tensor(
          {}, first_scale if scale is None else scale, first_zero if zero_point is None else zero_point, dtype))",
           activated));
}

// PyTorch computes these on the real values, and quantizes the result.
void declare_through_floats(Table& table) {
  const auto declare = [&](std::string_view name, std::string_view before, std::string_view after,
                           std::string_view result) {
    table.composite(text("quantized::{}(Tensor qx, {}float output_scale, int output_zero_point{}) -> Tensor",
                         name, before, after),
                    text("x = torch.dequantize(qx)\n"
                         "return torch.quantize_per_tensor({}, output_scale, output_zero_point, qx.dtype)",
                         result));
  };
  const std::string affine = "Tensor? weight, Tensor? bias, ";
  for (const char* axes : {"", "1d", "2d", "3d"}) {
    const std::string parameters = affine + "Tensor mean, Tensor var, float eps, ";
    const std::string normalized = "torch.batch_norm(x, weight, bias, mean, var, False, 0., eps, False)";
    declare(text("batch_norm{}", axes), parameters, "", normalized);
    declare(text("batch_norm{}_relu", axes), parameters, "", normalized + ".relu()");
  }
  declare("layer_norm", "int[] normalized_shape, " + affine + "float eps, ", "",
          "torch.layer_norm(x, normalized_shape, weight, bias, eps)");
  declare("group_norm", "int num_groups, " + affine + "float eps, ", "",
          "torch.group_norm(x, num_groups, weight, bias, eps)");
  declare("instance_norm", affine + "float eps, ", "", "torch.group_norm(x, x.size(1), weight, bias, eps)");
  declare("hardswish", "", "", "torch.hardswish(x)");
  declare("sigmoid", "", "", "torch.sigmoid(x)");
  declare("softmax", "int dim, ", "", "torch.softmax(x, dim)");
  declare("leaky_relu", "Scalar negative_slope, bool inplace, ", "", "torch.leaky_relu(x, negative_slope)");
  declare("elu", "", ", Scalar alpha=1, Scalar scale=1, Scalar input_scale=1",
          "torch.elu(x, alpha, scale, input_scale)");
  declare("celu", "", ", Scalar alpha=1", "torch.celu(x, alpha)");
  declare("prelu", "Tensor weight, ", "", "torch.prelu(x, torch.dequantize(weight))");
  table.composite(
      "quantized::matmul(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor qc",
      "return torch.quantize_per_tensor(torch.dequantize(qa) @ torch.dequantize(qb), scale, zero_point, qa.dtype)");
}

}  // namespace

void declare_quantized_tensors(Table& table) {
  declare_quantized_parts(table);
  declare_quantization(table);
  declare_fake_quantization(table);
  declare_quantized_arithmetic(table, "");
  declare_quantized_arithmetic(table, "_relu");
  declare_through_floats(table);
  table.composite("quantized::relu6(Tensor qx, bool inplace=False) -> Tensor",
                  "return torch.relu6_(qx) if inplace else torch.relu6(qx)");
  table.composite("quantized::clamp(Tensor qx, Scalar? min=None, Scalar? max=None) -> Tensor qy",
                  "return torch.clamp(qx, min, max)");
  table.composite("quantized::threshold(Tensor qx, Scalar threshold, Scalar value) -> Tensor qy",
                  "return torch.threshold(qx, threshold, value)");
}

}  // namespace rl::ops
