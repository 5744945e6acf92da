// Special functions of real numbers. At poles and outside their domains they give what PyTorch gives.
#pragma once

namespace rl::kernels {

double digamma(double x);
double hurwitz_zeta(double s, double q);
// The regularised incomplete gamma function, or its complement.
double incomplete_gamma(double a, double x, bool is_upper);

// exp(x^2) erfc(x)
double scaled_erfc(double x);
double log_normal_cdf(double x);
double normal_quantile(double p);

// exp(-|x|) I(x) and exp(x) K(x), for the orders 0 and 1.
double scaled_bessel_i(int order, double x);
double scaled_bessel_k(int order, double x);

}  // namespace rl::kernels
