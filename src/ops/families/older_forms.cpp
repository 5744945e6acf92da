// Operators that earlier releases of PyTorch wrote into archives, where today's write others.
#include "ops/table.h"

namespace rl::ops {
namespace {

// Up to PyTorch 1.4, F.interpolate was one operator, which turned scales into sizes first.
void declare_interpolation(Table& table) {
  table.composite(
      "relight::interpolate(Tensor input, int[]? size, float[]? scales, str mode, bool? align_corners, bool recompute, bool antialias) -> Tensor",
      R"(
    dims = input.dim() - 2
    corners = False if align_corners is None else align_corners
    if (size is None) == (scales is None):
        raise RuntimeError("expected either a size or a scale factor")
    if scales is not None and (recompute or mode == "area"):
        if len(scales) != dims:
            raise RuntimeError("expected {} scale factors, found {}".format(dims, len(scales)))
        size = [int(input.size(2 + i) * scales[i]) for i in range(dims)]
        scales = None
    if antialias:
        if mode == "bilinear":
            return torch._upsample_bilinear2d_aa(input, size, corners, scales)
        if mode == "bicubic":
            return torch._upsample_bicubic2d_aa(input, size, corners, scales)
        raise RuntimeError("the mode '{}' cannot antialias".format(mode))
    if mode == "linear":
        return torch.upsample_linear1d(input, size, corners, scales)
    if mode == "bilinear":
        return torch.upsample_bilinear2d(input, size, corners, scales)
    if mode == "bicubic":
        return torch.upsample_bicubic2d(input, size, corners, scales)
    if mode == "trilinear":
        return torch.upsample_trilinear3d(input, size, corners, scales)
    if mode == "area" and size is not None:
        if dims == 1:
            return torch.adaptive_avg_pool1d(input, size)
        return torch.adaptive_avg_pool2d(input, size) if dims == 2 else torch.adaptive_avg_pool3d(input, size)
    if mode == "nearest":
        if dims == 1:
            return torch.upsample_nearest1d(input, size, scales)
        if dims == 2:
            return torch.upsample_nearest2d(input, size, scales)
        return torch.upsample_nearest3d(input, size, scales)
    if mode != "nearest-exact":
        raise RuntimeError("there is no mode '{}'".format(mode))
    if dims == 1:
        return torch._upsample_nearest_exact1d(input, size, scales)
    if dims == 2:
        return torch._upsample_nearest_exact2d(input, size, scales)
    return torch._upsample_nearest_exact3d(input, size, scales))");

  struct Form {
    const char* overload;
    bool lists_sizes;
    bool lists_scales;
  };
  for (const Form& form : {Form{".scale_list", false, true}, Form{".size_list_scale_list", true, true},
                           Form{"", false, false}, Form{".size_list", true, false}}) {
    const auto as_list = [](const char* name, bool is_list) {
      return is_list ? name : text("None if {0} is None else [{0}] * (input.dim() - 2)", name);
    };
    table.composite(
        text(
            R"(aten::__interpolate{}(Tensor input, int{}? size=None, float{}? scale_factor=None, str mode="nearest", bool? align_corners=None, bool? recompute_scale_factor=None, bool antialias=False) -> Tensor)",
            form.overload, form.lists_sizes ? "[]" : "", form.lists_scales ? "[]" : ""),
        text(R"(
    recompute = True if recompute_scale_factor is None else recompute_scale_factor
    return ops.relight.interpolate(input, {}, {}, mode, align_corners, recompute, antialias))",
             as_list("size", form.lists_sizes), as_list("scale_factor", form.lists_scales)));
  }
}

void declare_upsampling(Table& table, const char* name, const char* parameters, const char* arguments) {
  for (const bool lists_sizes : {false, true}) {
    table.composite(text("aten::{}{}(Tensor input, int{}? size=None, int? scale_factor=None{}) -> Tensor",
                         name, lists_sizes ? ".size_list" : "", lists_sizes ? "[]" : "", parameters),
                    text("return torch.__interpolate(input, size, None if scale_factor is None else "
                         "float(scale_factor), {})",
                         arguments));
  }
}

}  // namespace

void declare_older_forms(Table& table) {
  declare_interpolation(table);
  declare_upsampling(table, "__upsample", R"(, str mode="nearest", bool? align_corners=None)",
                     "mode, align_corners");
  declare_upsampling(table, "__upsample_nearest", "", "'nearest'");
  declare_upsampling(table, "__upsample_bilinear", "", "'bilinear', True");
  table.composite("aten::_aminmax(Tensor self) -> (Tensor, Tensor)", "return self.min(), self.max()");
  table.composite("aten::_aminmax.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
                  "return self.amin([dim], keepdim), self.amax([dim], keepdim)");
  table.composite("aten::conv_tbc(Tensor self, Tensor weight, Tensor bias, int pad=0) -> Tensor", R"(
    result = torch.conv1d(self.permute([1, 2, 0]), weight.permute([2, 1, 0]), bias, [1], [pad])
    return result.permute([2, 0, 1]).contiguous())");
}

}  // namespace rl::ops
