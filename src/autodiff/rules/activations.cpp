// Activations, softmax, the norms that are kernels, and attention.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

constexpr std::pair<const char*, const char*> kActivations[] = {
    {"relu", "torch.where(result != 0, grad, 0)"},
    {"relu6", "torch.where((result == 0) | (result == 6), 0, grad)"},
    {"hardtanh", "torch.where((self <= min_val) | (self >= max_val), 0, grad)"},
    {"threshold", "torch.where(self <= threshold, 0, grad)"},
    {"leaky_relu", "torch.where(self > 0, grad, grad * negative_slope)"},
    {"elu", R"(
      below = torch.exp(self.masked_fill(self > 0, 0) * input_scale) * (float(alpha) * float(input_scale))
      return torch.where(self > 0, grad, grad * below) * scale)"},
    {"softplus", "torch.where(self * beta > threshold, grad, grad * torch.sigmoid(self * beta))"},
    {"silu", R"(
      gate = torch.sigmoid(self)
      return grad * (gate + result * (1 - gate)))"},
    {"mish", R"(
      gate = torch.tanh(torch.softplus(self, 1, 40))
      return grad * (gate + self * torch.sigmoid(self) * (1 - gate * gate)))"},
    {"hardsigmoid", "torch.where((self > -3) & (self < 3), grad / 6, 0)"},
    {"hardswish", "torch.where(self <= -3, 0, torch.where(self < 3, grad * (self / 3 + 0.5), grad))"},
    {"gelu", R"(
      square = self * self
      if approximate == "none":
          density = torch.exp(square * -0.5) * 0.3989422804014327
          return grad * (torch.erf(self * 0.7071067811865476) * 0.5 + 0.5 + self * density)
      bend = torch.tanh(self * (square * 0.035677408136300125 + 0.7978845608028654))
      slope = (1 - bend * bend) * (square * 0.10703222440890037 + 0.7978845608028654)
      return grad * ((bend + self * slope) * 0.5 + 0.5))"},
    {"softmax", "(grad - (grad * result).sum([dim], True)) * result"},
    {"log_softmax", "grad - result.exp() * grad.sum([dim], True)"},
};

void add_norms(RuleTable& table) {
  table.rule("layer_norm", {{"input", R"(
      axes = list(range(-len(normalized_shape), 0))
      unit = torch.layer_norm(input, normalized_shape, None, None, eps)
      scaled = grad if weight is None else (grad * weight).to(grad.dtype)
      centred = scaled - scaled.mean(axes, True) - unit * (scaled * unit).mean(axes, True)
      return centred * torch.rsqrt(torch.var(input, axes, False, True) + eps))"},
                            {"weight", "grad * torch.layer_norm(input, normalized_shape, None, None, eps)"},
                            {"bias", "grad"}});
  table.rule("rms_norm", {{"input", R"(
      axes = list(range(-len(normalized_shape), 0))
      epsilon = (2.220446049250313e-16 if input.dtype == 7 else 1.1920928955078125e-07) if eps is None else eps
      factor = torch.rsqrt((input * input).mean(axes, True) + epsilon)
      unit = input * factor
      scaled = grad if weight is None else (grad * weight).to(grad.dtype)
      return (scaled - unit * (scaled * unit).mean(axes, True)) * factor)"},
                          {"weight", "grad * torch.rms_norm(input, normalized_shape, None, eps)"}});
  table.rule("relight::channel_affine",
             {{"input", "grad * scale.reshape(scale.size() + [1] * (grad.dim() - 2))"},
              {"scale", "(grad * input).sum([0] + list(range(2, grad.dim())))"},
              {"shift", "grad.sum([0] + list(range(2, grad.dim())))"}});
}

// The weights are computed again, since the kernel never holds them all.
void add_attention(RuleTable& table) {
  RuleTable::helper("sum_over_shared_heads(Tensor self, int heads) -> Tensor", R"(
      return self if self.size(-3) == heads else self.unflatten(-3, [heads, self.size(-3) // heads]).sum([-3]))");
  table.rule("relight::attention", {{"query key value mask", R"(
      keys = ops.relight.repeat_heads(key, query) if enable_gqa else key
      values = ops.relight.repeat_heads(value, query) if enable_gqa else value
      scores = ops.relight.attention_scores(query, keys, mask, is_causal, scale)
      weights = torch.softmax(scores, -1) if mask is None else torch._safe_softmax(scores, -1)
      of_values = torch.matmul(weights.mT, grad)
      of_scores = (torch.matmul(grad, values.mT) - (grad * result).sum([-1], True)) * weights
      factor = float(max(query.size(-1), 1)) ** -0.5 if scale is None else scale
      of_keys = torch.matmul(of_scores.mT, query) * factor
      if enable_gqa:
          of_keys = ops.gradient.sum_over_shared_heads(of_keys, key.size(-3))
          of_values = ops.gradient.sum_over_shared_heads(of_values, value.size(-3))
      return torch.matmul(of_scores, keys) * factor, of_keys, of_values, of_scores)"}});
}

}  // namespace

void add_activation_rules(RuleTable& table) {
  for (const auto& [names, formula] : kActivations) table.rule(names, {{"self", formula}});
  table.rule("_prelu_kernel", {{"self", "torch.where(self > 0, grad, grad * weight)"},
                               {"weight", "torch.where(self > 0, 0, grad * self)"}});
  add_norms(table);
  add_attention(table);
}

}  // namespace rl::autodiff
