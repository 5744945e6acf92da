// Arithmetic, mathematical functions and selection. Where a function has no derivative, the rule gives what
// PyTorch gives.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

constexpr std::pair<const char*, const char*> kUnary[] = {
    {"neg negative", "-grad"},
    {"abs absolute", "grad * self.sign()"},
    {"reciprocal", "-grad * (result * result)"},
    {"sqrt", "grad / (result * 2)"},
    {"rsqrt", "grad * -0.5 * result.pow(3)"},
    {"exp", "grad * result"},
    {"exp2 special_exp2", "grad * result * 0.6931471805599453"},
    {"expm1 special_expm1", "grad * (result + 1)"},
    {"log", "grad / self"},
    {"log2", "grad / (self * 0.6931471805599453)"},
    {"log10", "grad / (self * 2.302585092994046)"},
    {"log1p special_log1p", "grad / (self + 1)"},
    {"sin", "grad * self.cos()"},
    {"cos", "-grad * self.sin()"},
    {"tan", "grad * (result * result + 1)"},
    {"asin arcsin", "grad * (1 - self * self).rsqrt()"},
    {"acos arccos", "-grad * (1 - self * self).rsqrt()"},
    {"atan arctan", "grad / (self * self + 1)"},
    {"sinh", "grad * self.cosh()"},
    {"cosh", "grad * self.sinh()"},
    {"tanh", "grad * (1 - result * result)"},
    {"asinh arcsinh", "grad * (self * self + 1).rsqrt()"},
    {"acosh arccosh", "grad * (self * self - 1).rsqrt()"},
    {"atanh arctanh", "grad / (1 - self * self)"},
    {"sigmoid special_expit", "grad * (1 - result) * result"},
    {"erf special_erf", "grad * torch.exp(-self * self) * 1.1283791670955126"},
    {"erfc special_erfc", "grad * torch.exp(-self * self) * -1.1283791670955126"},
    {"erfinv special_erfinv", "grad * torch.exp(result * result) * 0.886226925452758"},
    {"special_erfcx", "grad * (self * result * 2 - 1.1283791670955126)"},
    {"special_ndtri", "grad * torch.exp(result * result * 0.5) * 2.5066282746310002"},
    {"special_log_ndtr", "grad * torch.exp(self * self * -0.5 - result) * 0.3989422804014327"},
    {"special_entr", "-grad * (self.log() + 1)"},
    {"lgamma special_gammaln", "grad * self.digamma()"},
    {"digamma special_digamma special_psi", "grad * torch.polygamma(1, self)"},
    {"polygamma special_polygamma", "grad * torch.polygamma(n + 1, self)"},
    {"i0 special_i0", "grad * torch.special_i1(self)"},
    {"special_i0e", "grad * (torch.special_i1e(self) - self.sign() * result)"},
    {"special_i1", "grad * torch.where(self == 0, 0.5, self.i0() - result / self.masked_fill(self == 0, 1))"},
    {"special_i1e", R"(
      factor = self.sign() + self.masked_fill(self == 0, 1).reciprocal()
      return grad * torch.where(self == 0, 0.5, torch.special_i0e(self) - result * factor))"},
    {"floor ceil trunc fix round sign sgn angle", kZero},
    {"clone _to_copy conj_physical relight::materialize relight::checked", "grad"},
};

void add_arithmetic(RuleTable& table) {
  const char* scaled = "grad if alpha == 1 else grad * alpha";
  const char* negated = "-grad if alpha == 1 else -grad * alpha";
  table.rule("add", {{"self", "grad"}, {"other", scaled}});
  table.rule("sub subtract", {{"self", "grad"}, {"other", negated}});
  table.rule("rsub", {{"self", negated}, {"other", "grad"}});
  table.rule("mul multiply", {{"self", "grad * other"}, {"other", "grad * self"}});
  table.rule("div divide true_divide", {{"self", "grad / other"}, {"other", "-grad * (result / other)"}});
  table.rule("div.Tensor_mode div.Scalar_mode divide.Tensor_mode divide.Scalar_mode",
             {{"self", "grad / other if rounding_mode is None else torch.zeros_like(grad)"},
              {"other", "-grad * (result / other) if rounding_mode is None else torch.zeros_like(grad)"}});
  table.rule("floor_divide", {{"self other", kZero}});
  table.rule("fmod", {{"self", "grad"}, {"other", "-grad * torch.div(self, other, rounding_mode='trunc')"}});
  table.rule("remainder", {{"self", "grad"}, {"other", "-grad * torch.round((self - result) / other)"}});
  table.rule("lerp",
             {{"self", "grad - grad * weight"}, {"end", "grad * weight"}, {"weight", "grad * (end - self)"}});
  table.rule("atan2 arctan2", {{"self other", R"(
      squares = self * self + other * other
      scaled = grad / squares.masked_fill(squares == 0, float("inf"))
      return scaled * other, -scaled * self)"}});
  table.rule("hypot", {{"self", "grad * (self / result)"}, {"other", "grad * (other / result)"}});
  table.rule("copysign", {{"self", "grad * self.sign() * result.sign()"}, {"other", kZero}});
}

void add_powers(RuleTable& table) {
  table.rule("pow.Tensor_Scalar", {{"self", R"(
      power = float(exponent)
      if power == 0.0:
          return torch.zeros_like(grad)
      if power == 1.0:
          return grad
      return grad * ((self if power == 2.0 else self.pow(power - 1.0)) * power))"}});
  table.rule(
      "pow.Tensor_Tensor",
      {{"self", "torch.where(exponent == 0, 0, grad * (exponent * self.pow(exponent - 1)))"}, {"exponent", R"(
      logarithm = self.to(result.dtype).log()
      return grad * torch.where((self == 0) & (exponent >= 0), 0, result * logarithm))"}});
  table.rule("pow.Scalar", {{"exponent", R"(
      slope = result * result.new_full([], self).log()
      return grad * (torch.where(exponent >= 0, 0, slope) if self == 0 else slope))"}});
  table.rule("logaddexp", {{"self", "grad * torch.sigmoid(self - other)"},
                           {"other", "grad * torch.sigmoid(other - self)"}});
  const auto add_scaled_logarithm = [&](const char* names, const char* logarithm, const char* operand) {
    table.rule(names, {{"self", text(R"(
      y = torch.zeros_like(grad) + other
      return torch.where((self == 0) & ({1} <= 0), 0, torch.{0}(grad, y)))",
                                     logarithm, operand)},
                       {"other", text("y = other\nreturn grad * self / ({})", operand)}});
  };
  add_scaled_logarithm("xlogy special_xlogy", "xlogy", "y");
  add_scaled_logarithm("special_xlog1py", "special_xlog1py", "y + 1");
  table.rule("special_zeta", {{"other", "-grad * self * torch.special_zeta(self + 1, other)"}});
  table.rule("igamma special_gammainc",
             {{"other", "grad * torch.exp((self - 1) * other.log() - other - self.lgamma())"}});
  table.rule("igammac special_gammaincc",
             {{"other", "-grad * torch.exp((self - 1) * other.log() - other - self.lgamma())"}});
}

void add_selection(RuleTable& table) {
  table.rule("where",
             {{"self", "torch.where(condition, grad, 0)"}, {"other", "torch.where(condition, 0, grad)"}});
  table.rule("masked_fill",
             {{"self", "torch.where(mask, 0, grad)"}, {"value", "torch.where(mask, grad, 0)"}});
  RuleTable::helper("of_larger(Tensor grad, Tensor self, Tensor other) -> Tensor",
                    "return torch.where(self < other, 0, torch.where(self == other, grad / 2, grad))");
  for (const auto& [larger, smaller, other] : {std::tuple{"maximum max.other", "minimum min.other", "other"},
                                               {"clamp_min.Tensor", "", "min"},
                                               {"", "clamp_max.Tensor", "max"}}) {
    const std::string if_larger = text("ops.gradient.of_larger(grad, self, {})", other);
    const std::string if_smaller = text("ops.gradient.of_larger(grad, {}, self)", other);
    table.rule(larger, {{"self", if_larger}, {other, if_smaller}});
    table.rule(smaller, {{"self", if_smaller}, {other, if_larger}});
  }
  for (const auto& [name, wins] : {std::pair{"fmax", ">="}, {"fmin", "<="}}) {
    table.rule(name, {{"self other", text(R"(
      chosen = (self {} other) | other.isnan()
      return torch.where(chosen, grad, 0), torch.where(chosen, 0, grad))",
                                          wins)}});
  }
}

// A number as a bound takes all of a tie's gradient, and a tensor half.
void add_clamps(RuleTable& table) {
  table.rule("clamp_min", {{"self", "torch.where(self > min, grad, 0)"}});
  table.rule("clamp_max", {{"self", "torch.where(self < max, grad, 0)"}});
  table.rule("clamp clip", {{"self", R"(
      kept = grad
      if min is not None:
          kept = torch.where(self > min, kept, 0)
      if max is not None:
          kept = torch.where(self < max, kept, 0)
      return kept)"}});
  table.rule("clamp.Tensor clip.Tensor", {{"self", R"(
      if min is None:
          assert max is not None
          return ops.gradient.of_larger(grad, max, self)
      if max is None:
          return ops.gradient.of_larger(grad, self, min)
      inside = ops.gradient.of_larger(ops.gradient.of_larger(grad, self, min), max, self)
      return torch.where((self == min) & (self == max), grad, inside))"},
                                          {"min", R"(
      assert min is not None
      share = ops.gradient.of_larger(grad, min, self)
      if max is None:
          return share
      return torch.where(((min < max) & (self == min)) | ((min <= max) & (self < min)), share, 0))"},
                                          {"max", R"(
      assert max is not None
      share = ops.gradient.of_larger(grad, self, max)
      if min is None:
          return share
      return torch.where((max < min) | (self > max), grad, torch.where((min < max) & (self == max), share, 0)))"}});
}

}  // namespace

void add_elementwise_rules(RuleTable& table) {
  for (const auto& [names, formula] : kUnary) table.rule(names, {{"self", formula}});
  add_arithmetic(table);
  add_powers(table);
  add_selection(table);
  add_clamps(table);
  table.rule("copy_", {{"self", kZero}, {"src", "grad"}});
  table.constant("detach full_like uniform_ relight::uniform_like relight::normal_like");
}

}  // namespace rl::autodiff
