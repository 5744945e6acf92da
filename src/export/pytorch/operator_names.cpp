#include "export/pytorch/operator_names.h"

#include "base/error.h"
#include "export/pytorch/names.h"

namespace rl::pytorch {
namespace {

// Each has its in-place form as a method too, if it has one at all.
constexpr std::string_view kMethods =
    "abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr adjoint all allclose amax amin "
    "aminmax angle any arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argsort argwhere "
    "as_strided asin asinh atan atan2 atanh baddbmm bernoulli bincount bitwise_and bitwise_left_shift "
    "bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm broadcast_to ceil cholesky_inverse "
    "cholesky_solve chunk clamp clamp_max clamp_min clip clone conj conj_physical contiguous copysign "
    "corrcoef cos cosh count_nonzero cov cpu cross cummax cummin cumprod cumsum deg2rad det detach diag "
    "diag_embed diagflat diagonal diagonal_scatter diff digamma dim dist div divide dot dsplit element_size "
    "eq equal erf erfc erfinv exp exp2 expand expand_as expm1 fix flatten flip fliplr flipud float_power "
    "floor floor_divide fmax fmin fmod frac frexp gather gcd ge geqrf ger get_device greater greater_equal "
    "gt hardshrink heaviside histc hsplit hypot i0 igamma igammac index_add index_copy index_fill "
    "index_reduce index_select inner inverse is_complex is_floating_point is_nonzero is_same_size is_signed "
    "isclose isfinite isinf isnan isneginf isposinf isreal item kron kthvalue lcm ldexp le lerp less "
    "less_equal lgamma log log10 log1p log2 log_softmax logaddexp logaddexp2 logcumsumexp logdet "
    "logical_and logical_not logical_or logical_xor logit logsumexp lt masked_fill masked_scatter "
    "masked_select matmul matrix_exp matrix_power max maximum mean median min minimum mm mode moveaxis "
    "movedim msort mul multinomial multiply mv mvlgamma nan_to_num nanmean nanmedian nanquantile nansum "
    "narrow narrow_copy ne neg negative new_empty new_empty_strided new_full new_ones new_zeros nonzero "
    "nonzero_static not_equal numel outer permute pinverse positive pow prod put quantile rad2deg ravel "
    "reciprocal relu remainder renorm repeat repeat_interleave reshape reshape_as resolve_conj resolve_neg "
    "roll rot90 round rsqrt scatter scatter_add scatter_reduce select select_scatter sgn sigmoid sign "
    "signbit sin sinc sinh size slice_scatter slogdet softmax sort split split_with_sizes sqrt square "
    "squeeze std storage_offset stride sub subtract sum sum_to_size svd swapaxes swapdims t take "
    "take_along_dim tan tanh tensor_split tile topk trace transpose tril triu true_divide trunc type_as "
    "unbind unflatten unfold unsafe_chunk unsafe_split unsqueeze var vdot view view_as vsplit xlogy";

constexpr std::string_view kOnlyInPlace =
    "copy_ exponential_ fill_ fill_diagonal_ normal_ requires_grad_ resize_ resize_as_ uniform_ zero_";

constexpr std::string_view kFunctional =
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d bilinear "
    "celu celu_ channel_shuffle conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d "
    "cosine_similarity elu_ gelu glu hardsigmoid hardswish hardtanh hardtanh_ leaky_relu leaky_relu_ linear "
    "max_pool1d max_pool2d max_pool3d mish one_hot pad pairwise_distance pdist pixel_shuffle "
    "pixel_unshuffle prelu relu6 scaled_dot_product_attention selu selu_ silu softplus softshrink threshold "
    "threshold_";

constexpr std::string_view kTopLevel =
    "alpha_dropout arange bartlett_window batch_norm blackman_window bucketize can_cast cat column_stack "
    "combinations complex concat concatenate constant_pad_nd convolution cumulative_trapezoid dropout "
    "dropout_ dstack embedding empty empty_like empty_strided eye fake_quantize_per_channel_affine "
    "fake_quantize_per_tensor_affine feature_dropout full full_like grid_sampler group_norm gru gru_cell "
    "hamming_window hann_window hstack imag instance_norm is_autocast_enabled is_grad_enabled isin istft "
    "kaiser_window layer_norm linspace logspace lstm lstm_cell native_batch_norm native_layer_norm normal "
    "ones ones_like poisson polar polygamma promote_types rand rand_like randint randint_like randn "
    "randn_like randperm real result_type rms_norm rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell rsub "
    "scalar_tensor searchsorted set_grad_enabled stack std_mean trapezoid tril_indices triu_indices vander "
    "var_mean view_as_complex view_as_real vstack where zeros zeros_like";

}  // namespace

bool is_tensor_method(std::string_view name) {
  return is_among(name, kOnlyInPlace) ||
         is_among(name.substr(0, name.size() - name.ends_with('_')), kMethods);
}

std::string public_function(std::string_view name) {
  if (is_among(name, kFunctional)) return text("F.{}", name);
  if (is_among(name, kTopLevel) || is_among(name, "fmod pow remainder xlogy")) return text("torch.{}", name);
  const std::string_view package = name.substr(0, name.find('_'));
  if (package == name || !is_among(package, "fft linalg special") || !is_identifier(name)) return "";
  return text("torch.{}.{}", package, name.substr(package.size() + 1));
}

}  // namespace rl::pytorch
