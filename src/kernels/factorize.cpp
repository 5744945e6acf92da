#include "kernels/factorize.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace rl::kernels {
namespace {

// Below this, numbers are about to lose digits, and a reflector made of them would not be orthogonal.
constexpr double kTiny = DBL_MIN / DBL_EPSILON;

template <class T>
double rough_magnitude(T x) {
  return std::abs(std::real(x)) + std::abs(std::imag(x));
}

// Scaled, so that the squares neither overflow nor vanish.
template <class T>
double length_of(const T* x, int64_t stride, int64_t count) {
  double scale = 0;
  for (int64_t i = 0; i < count; ++i) scale += rough_magnitude(x[i * stride]);
  if (scale == 0) return 0;
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += std::norm(x[i * stride] / scale);
  return scale * std::sqrt(sum);
}

// product = factor * a * b
template <class T>
void multiply_squares(MatrixView<T> a, MatrixView<T> b, double factor, MatrixView<T> product) {
  for (int64_t i = 0; i < a.rows; ++i) {
    std::fill_n(product.row(i), a.rows, T(0));
    for (int64_t k = 0; k < a.rows; ++k) add_multiple(a(i, k) * factor, b.row(k), product.row(i), a.rows);
  }
}

}  // namespace

template <class T>
Reflector<T> Reflector<T>::clearing(T* x, int64_t stride, int64_t count) {
  const T first = x[0];
  const double rest = count > 1 ? length_of(x + stride, stride, count - 1) : 0;
  if (rest == 0 && std::imag(first) == 0) return {x, stride, 0};
  const double kept = -std::copysign(std::hypot(std::abs(first), rest), std::real(first));
  if (std::abs(kept) < kTiny) {
    for (int64_t i = 0; i < count; ++i) x[i * stride] /= kTiny;
    const Reflector scaled = clearing(x, stride, count);
    x[0] *= kTiny;
    return scaled;
  }
  for (int64_t i = 1; i < count; ++i) x[i * stride] /= first - kept;
  x[0] = kept;
  return {x, stride, (kept - first) / kept};
}

template <class T>
void Reflector<T>::multiply_from_left(MatrixView<T> a, T* work) const {
  if (tau == 0.0) return;
  std::copy_n(a.row(0), a.columns, work);
  for (int64_t i = 1; i < a.rows; ++i) add_multiple(conjugate(v[i * stride]), a.row(i), work, a.columns);
  for (int64_t i = 0; i < a.rows; ++i)
    add_multiple(i ? -tau * v[i * stride] : -tau, work, a.row(i), a.columns);
}

template <class T>
void Reflector<T>::multiply_from_right(MatrixView<T> a, T* work) const {
  if (tau == 0.0) return;
  for (int64_t j = 0; j < a.columns; ++j) work[j] = j ? conjugate(v[j * stride]) : 1;
  for (int64_t i = 0; i < a.rows; ++i) {
    T along = 0;
    for (int64_t j = 0; j < a.columns; ++j) along += a(i, j) * conjugate(work[j]);
    add_multiple(-tau * along, work, a.row(i), a.columns);
  }
}

template <class T>
int32_t Factorize<T>::lu(Matrix a, int32_t* pivots) {
  int32_t first_zero = 0;
  for (int64_t k = 0; k < std::min(a.rows, a.columns); ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < a.rows; ++i) {
      if (rough_magnitude(a(i, k)) > rough_magnitude(a(pivot, k))) pivot = i;
    }
    pivots[k] = static_cast<int32_t>(pivot + 1);
    if (pivot != k) std::swap_ranges(a.row(k), a.row(k) + a.columns, a.row(pivot));
    if (a(k, k) == 0.0) {
      if (!first_zero) first_zero = static_cast<int32_t>(k + 1);
      continue;
    }
    for (int64_t i = k + 1; i < a.rows; ++i) {
      a(i, k) /= a(k, k);
      add_multiple(-a(i, k), a.row(k) + k + 1, a.row(i) + k + 1, a.columns - k - 1);
    }
  }
  return first_zero;
}

template <class T>
int32_t Factorize<T>::cholesky(Matrix a) {
  for (int64_t i = 0; i < a.rows; ++i) std::fill(a.row(i) + i + 1, a.row(i) + a.columns, T(0));
  for (int64_t j = 0; j < a.rows; ++j) {
    for (int64_t i = j; i < a.rows; ++i) {
      T rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= a(i, k) * conjugate(a(j, k));
      if (i == j && !(std::real(rest) > 0)) {
        a(j, j) = std::real(rest);
        return static_cast<int32_t>(j + 1);
      }
      a(i, j) = i == j ? std::sqrt(std::real(rest)) : rest / std::real(a(j, j));
    }
  }
  return 0;
}

template <class T>
void Factorize<T>::solve_triangular(Matrix a, bool is_upper, bool has_unit_diagonal, Matrix b) {
  const auto place = [&](int64_t step) { return is_upper ? a.rows - 1 - step : step; };
  for (int64_t step = 0; step < a.rows; ++step) {
    const int64_t i = place(step);
    for (int64_t k = 0; k < step; ++k) add_multiple(-a(i, place(k)), b.row(place(k)), b.row(i), b.columns);
    if (has_unit_diagonal) continue;
    for (int64_t j = 0; j < b.columns; ++j) b(i, j) /= a(i, i);
  }
}

template <class T>
void Factorize<T>::qr(Matrix a, T* taus, T* work) {
  for (int64_t k = 0; k < std::min(a.rows, a.columns); ++k) {
    const auto reflector = Reflector<T>::clearing(&a(k, k), a.stride, a.rows - k);
    reflector.adjoint().multiply_from_left(a.from(k, k + 1), work);
    taus[k] = reflector.tau;
  }
}

// Halves the matrix until its norm is below one, where 18 terms of the series suffice, then squares the sum.
template <class T>
void Factorize<T>::exponential(Matrix a, T* work) {
  constexpr int kTerms = 18;
  const int64_t size = a.rows;
  double norm = 0;
  for (int64_t i = 0; i < size; ++i) norm = std::hypot(norm, length_of(a.row(i), 1, size));
  Matrix sum{work, size, size, size};
  Matrix next{work + size * size, size, size, size};
  int halvings = 0;
  if (norm >= 1 && std::isfinite(norm)) std::frexp(norm, &halvings);
  set_identity(sum);
  for (int term = kTerms; term > 0; --term) {
    multiply_squares(a, sum, std::ldexp(1.0, -halvings) / term, next);
    for (int64_t i = 0; i < size; ++i) next(i, i) += 1;
    std::swap(sum, next);
  }
  for (int round = 0; round < halvings; ++round) {
    multiply_squares(sum, sum, 1, next);
    std::swap(sum, next);
  }
  if (!std::isfinite(norm)) std::fill_n(sum.data, size * size, T(NAN));
  for (int64_t i = 0; i < size; ++i) std::copy_n(sum.row(i), size, a.row(i));
}

template struct Reflector<double>;
template struct Reflector<std::complex<double>>;
template struct Factorize<double>;
template struct Factorize<std::complex<double>>;

}  // namespace rl::kernels
