// torch.special: the gamma, error and Bessel families, and orthogonal polynomials.
#include <cmath>
#include <numbers>

#include "kernels/special_math.h"
#include "ops/elementwise.h"

namespace rl::ops {
namespace {

using kernels::scaled_bessel_i;
using kernels::scaled_bessel_k;

// Lives as long as the table.
template <class F>
const Elementwise& special_function(F function) {
  static const Elementwise op{.real = function, .floats_integers = true};
  return op;
}

// For functions that PyTorch gets right to seven places only, so that no float64 result would agree with it.
template <class F>
const Elementwise& single_precision(F function) {
  static const Elementwise op{.real = function, .floats_integers = true, .check = [](Args, DType common) {
                                if (common == DType::Float64)
                                  fail("float64 tensors are not supported; use float32");
                              }};
  return op;
}

// The overloads in which one of the two operands is a number.
struct Operand {
  const char* name;
  const char* scalar_overload;
};

void declare_with_scalars(Table& table, std::string_view name, Operand a, Operand b, const Elementwise& op) {
  declare_elementwise(table, text("aten::{}(Tensor {}, Tensor {}) -> Tensor", name, a.name, b.name), op);
  declare_elementwise(
      table, text("aten::{}.{}(Scalar {}, Tensor {}) -> Tensor", name, a.scalar_overload, a.name, b.name),
      op);
  declare_elementwise(
      table, text("aten::{}.{}(Tensor {}, Scalar {}) -> Tensor", name, b.scalar_overload, a.name, b.name),
      op);
}

constexpr Operand kSelf{"self", "self_scalar"};
constexpr Operand kOther{"other", "other_scalar"};

// PyTorch rounds this reflection's angle to the tensor's dtype, and so has large numbers at the poles.
template <class T>
double trigamma(double x) {
  if (!(x < 0.5)) return kernels::hurwitz_zeta(2, x);
  const double ratio = std::numbers::pi / std::sin(std::numbers::pi_v<T> * static_cast<T>(x));
  return ratio * ratio - kernels::hurwitz_zeta(2, 1 - x);
}

const Elementwise& choose_polygamma(Args args) {
  const int64_t order = args.integer(0);
  if (order < 0) fail("the order must not be negative, found {}", order);
  if (order == 0) return special_function([](double, double x) { return kernels::digamma(x); });
  if (order > 1) {
    return special_function([](double n, double x) {
      return -std::pow(-1, n) * std::tgamma(n + 1) * kernels::hurwitz_zeta(n + 1, x);
    });
  }
  if (args.spec(1).dtype == DType::Float64)
    return special_function([](double, double x) { return trigamma<double>(x); });
  return special_function([](double, double x) { return trigamma<float>(x); });
}

void declare_gamma_family(Table& table) {
  declare_unary(table, "digamma", special_function([](double x) { return kernels::digamma(x); }))
      .in_place()
      .alias("aten::special_digamma")
      .alias("aten::special_psi");
  declare_elementwise(table, "aten::polygamma(int n, Tensor self) -> Tensor", choose_polygamma)
      .alias("aten::special_polygamma");
  table.composite("aten::polygamma_(Tensor(a!) self, int n) -> Tensor(a!)",
                  "return ops.relight.assign(self, torch.polygamma(n, self))");
  table
      .composite("aten::mvlgamma(Tensor self, int p) -> Tensor", R"(
      if p < 1:
          raise RuntimeError("p must be at least 1, found {}".format(p))
      x = self * 1.0
      terms = torch.lgamma(x.unsqueeze(-1) - torch.arange(p, dtype=x.dtype) / 2)
      return terms.sum([-1]) + p * (p - 1) / 4 * torch.log(3.141592653589793))")
      .in_place()
      .alias("aten::special_multigammaln");
  declare_binary(table, "igamma",
                 special_function([](double a, double x) { return kernels::incomplete_gamma(a, x, false); }))
      .in_place()
      .alias("aten::special_gammainc");
  declare_binary(table, "igammac",
                 special_function([](double a, double x) { return kernels::incomplete_gamma(a, x, true); }))
      .in_place()
      .alias("aten::special_gammaincc");
  declare_with_scalars(table, "special_zeta", kSelf, kOther,
                       special_function([](double s, double q) { return kernels::hurwitz_zeta(s, q); }));
}

void declare_probability(Table& table) {
  declare_unary(table, "special_erfcx", special_function([](double x) { return kernels::scaled_erfc(x); }));
  declare_unary(table, "special_log_ndtr",
                special_function([](double x) { return kernels::log_normal_cdf(x); }));
  declare_unary(table, "special_ndtri",
                special_function([](double p) { return kernels::normal_quantile(p); }));
  declare_unary(table, "special_entr", special_function([](double x) {
                  if (x <= 0) return x == 0 ? 0 : -HUGE_VAL;
                  return -x * std::log(x);
                }));
  declare_with_scalars(table, "special_xlog1py", kSelf, kOther, special_function([](double x, double y) {
                         return x == 0 && !std::isnan(y) ? 0 : x * std::log1p(y);
                       }));
  table.composite("aten::special_round(Tensor self, *, int decimals=0) -> Tensor",
                  "return torch.round(self, decimals=decimals)");
}

template <int kOrder>
void declare_bessel(Table& table) {
  const auto declare = [&](std::string_view pattern, const char* parameter, const Elementwise& op) {
    declare_elementwise(table, text("aten::{}(Tensor {}) -> Tensor", text(pattern, kOrder), parameter), op);
  };
  const Elementwise& modified =
      special_function([](double x) { return scaled_bessel_i(kOrder, x) * std::exp(std::abs(x)); });
  if (kOrder == 0) declare_unary(table, "i0", modified).in_place();
  declare("special_i{}", "self", modified);
  declare("special_modified_bessel_i{}", "self", modified);
  declare("special_i{}e", "self", special_function([](double x) { return scaled_bessel_i(kOrder, x); }));
  declare("special_modified_bessel_k{}", "self",
          special_function([](double x) { return scaled_bessel_k(kOrder, x) * std::exp(-x); }));
  declare("special_scaled_modified_bessel_k{}", "x",
          special_function([](double x) { return scaled_bessel_k(kOrder, x); }));
  declare("special_bessel_j{}", "self", single_precision([](double x) { return kOrder ? j1(x) : j0(x); }));
  declare("special_bessel_y{}", "self", single_precision([](double x) { return kOrder ? y1(x) : y0(x); }));
}

// Member `degree` of the sequence that starts with 1 and `second`, and goes on with next(k, P(k), P(k - 1)).
template <class Next>
double by_recurrence(double degree, double second, const Next& next) {
  constexpr double kHighestDegree = 1 << 20;
  if (!(degree > -1) || std::isinf(degree)) return 0;
  if (degree > kHighestDegree) fail("the degree must be at most {}, found {}", kHighestDegree, degree);
  double before = 1;
  double value = degree < 1 ? 1 : second;
  for (int k = 1; k + 1 <= degree; ++k) before = std::exchange(value, next(k, value, before));
  return value;
}

void declare_polynomial(Table& table, std::string_view name, const Elementwise& op) {
  declare_with_scalars(table, text("special_{}", name), {"x", "x_scalar"}, {"n", "n_scalar"}, op);
}

// The four kinds differ in their second member, kSlope * x + kOffset.
template <int kSlope, int kOffset>
void declare_chebyshev(Table& table, const char* kind) {
  static constexpr auto kValue = [](double x, double n) {
    return by_recurrence(n, kSlope * x + kOffset, [x](int, double p, double q) { return 2 * x * p - q; });
  };
  declare_polynomial(table, text("chebyshev_polynomial_{}", kind), special_function(kValue));
  declare_polynomial(table, text("shifted_chebyshev_polynomial_{}", kind),
                     special_function([](double x, double n) { return kValue(2 * x - 1, n); }));
}

void declare_polynomials(Table& table) {
  declare_chebyshev<1, 0>(table, "t");
  declare_chebyshev<2, 0>(table, "u");
  declare_chebyshev<2, -1>(table, "v");
  declare_chebyshev<2, 1>(table, "w");
  declare_polynomial(table, "hermite_polynomial_h", special_function([](double x, double n) {
                       return by_recurrence(n, 2 * x,
                                            [x](int k, double p, double q) { return 2 * (x * p - k * q); });
                     }));
  declare_polynomial(table, "hermite_polynomial_he", special_function([](double x, double n) {
                       return by_recurrence(n, x, [x](int k, double p, double q) { return x * p - k * q; });
                     }));
  declare_polynomial(table, "laguerre_polynomial_l", special_function([](double x, double n) {
                       return by_recurrence(n, 1 - x, [x](int k, double p, double q) {
                         return ((2 * k + 1 - x) * p - k * q) / (k + 1);
                       });
                     }));
  declare_polynomial(table, "legendre_polynomial_p", special_function([](double x, double n) {
                       return by_recurrence(n, x, [x](int k, double p, double q) {
                         return ((2 * k + 1) * x * p - k * q) / (k + 1);
                       });
                     }));
}

}  // namespace

void declare_special_functions(Table& table) {
  table.composite("aten::special_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
                  "return torch.softmax(self, dim, dtype)");
  table.composite("aten::special_log_softmax(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor",
                  "return torch.log_softmax(self, dim, dtype)");
  declare_gamma_family(table);
  declare_probability(table);
  declare_bessel<0>(table);
  declare_bessel<1>(table);
  declare_elementwise(table, "aten::special_spherical_bessel_j0(Tensor x) -> Tensor",
                      special_function([](double x) {
                        if (std::isinf(x)) return 0.0;
                        return x == 0 ? 1 : std::sin(x) / x;
                      }));
  declare_polynomials(table);
}

}  // namespace rl::ops
