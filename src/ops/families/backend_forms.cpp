// What optimize_for_mobile, optimize_for_inference and torch.utils.mkldnn leave in a file. Each is an
// ordinary operator here, and an MKL-DNN tensor is an ordinary tensor.
#include "ops/table.h"

namespace rl::ops {
namespace {

// A context's state is the arguments of the operator that packs it.
struct Context {
  std::string_view name;
  std::string_view class_name;
  std::string_view parameters;  // between the bias and the bounds
  std::string_view names;
  std::string_view types;
  std::string_view function;
  std::string_view arguments;
};

constexpr Context kContexts[] = {
    {"linear", "LinearOpContext", "", "", "", "linear", ""},
    {"conv2d", "Conv2dOpContext", "int[2] stride, int[2] padding, int[2] dilation, int groups, ",
     "stride, padding, dilation, groups, ", "List[int], List[int], List[int], int, ", "conv2d",
     ", stride, padding, dilation, groups"},
    {"conv2d_transpose", "TransposeConv2dOpContext",
     "int[2] stride, int[2] padding, int[2] output_padding, int[2] dilation, int groups, ",
     "stride, padding, output_padding, dilation, groups, ",
     "List[int], List[int], List[int], List[int], int, ", "conv_transpose2d",
     ", stride, padding, output_padding, groups, dilation"},
};

void declare_context(Table& table, const Context& context) {
  table.composite(
      text(
          "prepacked::{}_clamp_prepack(Tensor W, Tensor? B{}, {}Scalar? output_min=None, Scalar? output_max=None) -> Any",
          context.name, context.parameters.empty() ? "=None" : "", context.parameters),
      text(R"(return ops.relight.native("xnnpack.{}", (W, B, {}output_min, output_max)))", context.class_name,
           context.names));
  table.composite(
      text("prepacked::{}_clamp_run(Tensor X, Any W_prepack) -> Tensor", context.name),
      text(R"(
      W, B, {}low, high = unchecked_cast(
          Tuple[Tensor, Optional[Tensor], {}Optional[number], Optional[number]],
          ops.relight.native_state(W_prepack, "xnnpack.{}"))
      Y = torch.{}(X, W, B{})
      return Y if low is None and high is None else torch.clamp(Y, low, high))",
           context.names, context.types, context.class_name, context.function, context.arguments));
}

void declare_mkldnn(Table& table) {
  table.composite("aten::to_mkldnn(Tensor self, ScalarType? dtype=None) -> Tensor",
                  "return self.to(self.dtype if dtype is None else dtype, False, True)");
  table.composite("aten::to_dense(Tensor self, ScalarType? dtype=None, *, bool? masked_grad=None) -> Tensor",
                  "return self.to(self.dtype if dtype is None else dtype).contiguous()");
  table.composite("aten::mkldnn_linear(Tensor self, Tensor weight, Tensor? bias=None) -> Tensor",
                  "return torch.linear(self, weight, bias)");
  constexpr std::string_view kConvolution =
      "return torch.convolution(self, weight, bias, stride, padding, dilation, False, [0], groups)";
  table.composite(
      "aten::mkldnn_convolution(Tensor self, Tensor weight, Tensor? bias, SymInt[] padding, SymInt[] stride, SymInt[] dilation, SymInt groups) -> Tensor",
      kConvolution);
  table.composite(
      "prim::mkldnn_convolution(Tensor self, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, int groups) -> Tensor",
      kConvolution);
  for (const int axes : {2, 3}) {
    table.composite(
        text(
            "aten::mkldnn_reorder_conv{0}d_weight(Tensor self, SymInt[{0}] padding=0, SymInt[{0}] stride=1, SymInt[{0}] dilation=1, SymInt groups=1, SymInt[]? input_size=None) -> Tensor",
            axes),
        "return self");
  }
  table.composite("prim::ConstantMKLDNNTensor() -> Tensor", R"(
      raise RuntimeError("the file lacks the weights that optimize_for_inference converted to MKL-DNN. "
                         "Save the model after torch.jit.freeze instead"))");
  table.composite("mkldnn_prepacked::conv2d_run(Tensor X, Any W_prepack) -> Tensor", R"(
      W, B, stride, padding, dilation, groups, _, fused = unchecked_cast(
          Tuple[Tensor, Optional[Tensor], List[int], List[int], List[int], int, List[int], str],
          ops.relight.native_state(W_prepack, "mkldnn.ConvOpContext"))
      if fused != "none" and fused != "relu":
          raise RuntimeError("the fused activation is '{}', expected 'none' or 'relu'".format(fused))
      Y = torch.conv2d(X, W, B, stride, padding, dilation, groups)
      return Y.relu() if fused == "relu" else Y)");
}

}  // namespace

void declare_backend_forms(Table& table) {
  for (const Context& context : kContexts) declare_context(table, context);
  declare_mkldnn(table);
  constexpr std::string_view kAddRelu = "return torch.add(self, other, alpha=alpha).relu()";
  table.composite("aten::_add_relu.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", kAddRelu)
      .in_place();
  table.composite("aten::_add_relu.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", kAddRelu)
      .in_place();
}

}  // namespace rl::ops
