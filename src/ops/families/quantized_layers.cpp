// Linear, convolution and embedding layers with quantized weights. They multiply integers that are held
// in float32, so their sums are exact up to 2^24, and then scale them as PyTorch's x86 engine does.
#include "ops/table.h"

namespace rl::ops {
namespace {

void declare_linear_packing(Table& table) {
  table.composite("quantized::linear_prepack(Tensor W, Tensor? B=None) -> Any",
                  R"(return ops.relight.native("quantized.LinearPackedParamsBase", (W, B)))");
  table.composite("quantized::linear_prepack_fp16(Tensor W, Tensor? B=None) -> Any",
                  "return ops.quantized.linear_prepack(W.clamp(-65504, 65504).half().float(), B)");
  table
      .composite("quantized::linear_unpack(Any W_prepack) -> (Tensor, Tensor?)", R"(
      weight, bias = unchecked_cast(
          Tuple[Tensor, Optional[Tensor]], ops.relight.native_state(W_prepack, "LinearPackedParamsBase"))
      return weight, bias)")
      .alias("quantized::linear_unpack_fp16");
}

void declare_dynamic_linear(Table& table) {
  table.composite("quantized::linear_dynamic(Tensor X, Any W_prepack, bool reduce_range=False) -> Tensor", R"(
      weight, scales, bias = ops.relight.packed_linear(W_prepack)
      if scales is None:
          return torch.linear(X, weight, bias)
      levels, scale = ops.relight.quantize_dynamic(X, reduce_range)
      product = torch.linear(levels, weight) * (scale * scales)
      return product if bias is None else product + bias)");
  table.composite(
      "quantized::linear_relu_dynamic(Tensor X, Any W_prepack, bool reduce_range=False) -> Tensor",
      "return ops.quantized.linear_dynamic(X, W_prepack, reduce_range).relu()");
  table.composite("quantized::linear_dynamic_fp16(Tensor X, Any W_prepack) -> Tensor",
                  "return ops.quantized.linear_dynamic(X, W_prepack)");
  table.composite("quantized::linear_relu_dynamic_fp16(Tensor X, Any W_prepack) -> Tensor",
                  "return ops.quantized.linear_dynamic(X, W_prepack).relu()");
}

void declare_static_products(Table& table) {
  table.composite(
      "relight::quantized_linear(Tensor qx, Any packed, float scale, int zero_point, bool relu) -> Tensor",
      R"(
      levels, input_scale, _, dtype = ops.relight.quantization(qx)
      weight, scales, bias = ops.relight.packed_linear(packed)
      if scales is None:
          raise RuntimeError("expected int8 weights, found float16")
      steps = scales * input_scale
      sums = torch.linear(levels, weight, None if bias is None else bias / steps)
      return ops.relight.from_levels(sums * (steps / scale), scale, zero_point, dtype, relu))");
  // A 1-d convolution is saved as a 2-d one of height one.
  table.composite(
      "relight::quantized_convolution(Tensor qx, Any packed, float scale, int zero_point, int axes, bool relu) -> Tensor",
      R"(
      levels, input_scale, _, dtype = ops.relight.quantization(qx)
      weight, scales, bias, stride, padding, dilation, output_padding, groups, transposed = ops.relight.packed_convolution(packed)
      if levels.dim() != axes + 2:
          raise RuntimeError("the input must have {} dimensions, but is {}".format(axes + 2, levels.size()))
      steps = scales * input_scale
      sums = torch.convolution(levels.unsqueeze(2) if axes == 1 else levels, weight,
                               None if bias is None else bias / steps,
                               stride, padding, dilation, transposed, output_padding, groups)
      scaled = sums * ops.relight.along(steps / scale, 1, sums.dim())
      result = ops.relight.from_levels(scaled, scale, zero_point, dtype, relu)
      return result.squeeze(2) if axes == 1 else result)");
}

// `suffix` is "" or "_relu".
void declare_static_layers(Table& table, std::string_view suffix) {
  const std::string_view relu = suffix.empty() ? "False" : "True";
  table.composite(
      text("quantized::linear{}(Tensor X, Any W_prepack, float Y_scale_i, int Y_zero_point_i) -> Tensor",
           suffix),
      text("return ops.relight.quantized_linear(X, W_prepack, Y_scale_i, Y_zero_point_i, {})", relu));
  for (int axes = 1; axes <= 3; ++axes) {
    const auto declare = [&](const std::string& name, std::string_view ignored) {
      table.composite(
          text(
              "quantized::{}(Tensor qx, Any packed_weight, {}float output_scale, int output_zero_point) -> Tensor",
              name, ignored),
          text(
              "return ops.relight.quantized_convolution(qx, packed_weight, output_scale, output_zero_point, {}, {})",
              axes, relu));
    };
    const std::string name = text("conv{}d{}", axes, suffix);
    declare(axes == 1 ? name : name + ".new", "");
    if (axes > 1) declare(name, "int[] stride, int[] padding, int[] dilation, int groups, ");
    if (suffix.empty()) declare(text("conv_transpose{}d", axes), "");
  }
}

// These write the third version of the saved form.
void declare_convolution_packing(Table& table) {
  table.composite(
      "relight::pack_convolution(Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, int[] output_padding, int groups, bool transposed) -> Any",
      R"(
      if weight.dim() == 3:
          levels, scale, zero, dtype = ops.relight.quantized_parts(weight)
          if isinstance(scale, Tensor):
              weight = ops.relight.quantized(levels.unsqueeze(2), scale.unsqueeze(-1), unchecked_cast(Tensor, zero).unsqueeze(-1), dtype)
          else:
              weight = weight.unsqueeze(2)
          stride, padding, dilation, output_padding = [1, stride[-1]], [0, padding[-1]], [1, dilation[-1]], [0, output_padding[-1]]
      settings = [len(stride)] + stride + padding + dilation + output_padding + [groups, int(transposed)]
      return ops.relight.native("quantized.Conv{}dPackedParamsBase".format(len(stride)), (3, settings, (None, weight, bias))))");
  for (int axes = 1; axes <= 3; ++axes) {
    constexpr std::string_view kHead = "Tensor weight, Tensor? bias, int[] stride, int[] padding";
    table.composite(
        text("quantized::conv{}d_prepack({}, int[] dilation, int groups) -> Any", axes, kHead),
        "return ops.relight.pack_convolution(weight, bias, stride, padding, dilation, [0] * len(stride), groups, False)");
    table.composite(
        text(
            "quantized::conv_transpose{}d_prepack({}, int[] output_padding, int[] dilation, int groups) -> Any",
            axes, kHead),
        "return ops.relight.pack_convolution(weight, bias, stride, padding, dilation, output_padding, groups, True)");
  }
}

void declare_embeddings(Table& table) {
  table.composite(
      "quantized::embedding_byte(Any weight, Tensor indices, bool pruned_weights=False) -> Tensor", R"(
      levels, scales, _ = ops.relight.packed_embedding(weight)
      return torch.embedding(levels, indices) * torch.embedding(scales.unsqueeze(1), indices))");
  table.composite(
      "quantized::embedding_bag_byte(Any weight, Tensor indices, Tensor? offsets=None, bool scale_grad_by_freq=False, int mode=0, bool pruned_weights=False, Tensor? per_sample_weights=None, Tensor? compressed_indices_mapping=None, bool include_last_offset=False) -> Tensor",
      R"(
      if pruned_weights or mode != 0:
          raise RuntimeError("only sums over weights that are not pruned are supported")
      levels, scales, _ = ops.relight.packed_embedding(weight)
      flat = indices.flatten()
      factors = scales.index_select(0, flat)
      if per_sample_weights is not None:
          factors = factors * per_sample_weights.flatten()
      starts = torch.arange(0, flat.numel(), indices.size(-1), dtype=flat.dtype) if offsets is None else offsets
      return torch.embedding_bag(levels, flat, starts, False, 0, False, factors, include_last_offset)[0])");
}

}  // namespace

void declare_quantized_layers(Table& table) {
  declare_linear_packing(table);
  declare_dynamic_linear(table);
  declare_static_products(table);
  declare_static_layers(table, "");
  declare_static_layers(table, "_relu");
  declare_convolution_packing(table);
  declare_embeddings(table);
}

}  // namespace rl::ops
