// Eigenvalues and singular values: reflections leave a real band of two diagonals, which shifted QR steps
// clear.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "kernels/factorize.h"

namespace rl::kernels {
namespace {

// Rotations are real, so they may take a complex row for a real one of twice the length.
using RealRows = MatrixView<double>;

template <class T>
RealRows as_real_rows(MatrixView<T> a) {
  constexpr int64_t kParts = std::is_same_v<T, double> ? 1 : 2;
  return {reinterpret_cast<double*>(a.data), a.rows, a.columns * kParts, a.stride * kParts};
}

// Turns (x, y) into (length, 0).
struct Rotation {
  Rotation(double x, double y) : length(std::copysign(std::hypot(x, y), x)) {
    if (!std::isnormal(length)) return;
    c = x / length;
    s = y / length;
  }

  void turn(double& x, double& y) const {
    const double turned = c * x + s * y;
    y = c * y - s * x;
    x = turned;
  }

  void turn_rows(RealRows a, int64_t first, int64_t second) const {
    for (int64_t j = 0; j < a.columns; ++j) turn(a(first, j), a(second, j));
  }

  double length;
  double c = 1;
  double s = 0;
};

// The eigenvalue of [[a, b], [b, c]] that is nearer to c.
double wilkinson_shift(double a, double b, double c) {
  const double half = (a - c) / 2;
  return b == 0 ? c : c - b * b / (half + std::copysign(std::hypot(half, b), half));
}

// It comes from a matrix whose largest element is near one.
struct Band {
  static constexpr double kNegligible = DBL_EPSILON / 2;

  // Calls step(first, last) on the last stretch that has not yet split, until none is left.
  template <class Step>
  void diagonalize(const Step& step) {
    int64_t steps_left = 100 * size;
    for (int64_t last = size - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && std::abs(beside[first - 1]) > kNegligible) --first;
      if (first == last) {
        --last;
        continue;
      }
      if (--steps_left < 0) fail("the iteration did not converge");
      step(first, last);
    }
  }

  void symmetric_step(int64_t first, int64_t last) {
    double x = diagonal[first] - wilkinson_shift(diagonal[last - 1], beside[last - 1], diagonal[last]);
    double bulge = beside[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation rotation(x, bulge);
      if (k > first) beside[k - 1] = rotation.length;
      double below = beside[k];
      rotation.turn(diagonal[k], below);
      rotation.turn(beside[k], diagonal[k + 1]);
      rotation.turn(diagonal[k], beside[k]);
      rotation.turn(below, diagonal[k + 1]);
      rotation.turn_rows(right, k, k + 1);
      x = beside[k];
      bulge = 0;
      if (k + 1 < last) rotation.turn(bulge, beside[k + 1]);
    }
  }

  // A zero on the diagonal would stall the steps, so the rest of its row is rotated away.
  void clear_row(int64_t row, int64_t last) {
    double bulge = beside[row];
    diagonal[row] = beside[row] = 0;
    for (int64_t k = row + 1; k <= last; ++k) {
      const Rotation rotation(diagonal[k], bulge);
      diagonal[k] = rotation.length;
      rotation.turn_rows(left, k, row);
      bulge = 0;
      if (k < last) rotation.turn(beside[k], bulge);
    }
  }

  void bidiagonal_step(int64_t first, int64_t last) {
    for (int64_t k = first; k < last; ++k) {
      if (std::abs(diagonal[k]) <= kNegligible) return clear_row(k, last);
    }
    const double above = last - 1 > first ? beside[last - 2] : 0;
    const double shift = wilkinson_shift(std::norm(diagonal[last - 1]) + std::norm(above),
                                         diagonal[last - 1] * beside[last - 1],
                                         std::norm(diagonal[last]) + std::norm(beside[last - 1]));
    double x = std::norm(diagonal[first]) - shift;
    double bulge = diagonal[first] * beside[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation of_columns(x, bulge);
      if (k > first) beside[k - 1] = of_columns.length;
      bulge = 0;
      of_columns.turn(diagonal[k], beside[k]);
      of_columns.turn(bulge, diagonal[k + 1]);
      of_columns.turn_rows(right, k, k + 1);
      const Rotation of_rows(diagonal[k], bulge);
      diagonal[k] = of_rows.length;
      of_rows.turn(beside[k], diagonal[k + 1]);
      of_rows.turn_rows(left, k, k + 1);
      x = beside[k];
      bulge = 0;
      if (k + 1 < last) of_rows.turn(bulge, beside[k + 1]);
    }
  }

  void make_positive() {
    for (int64_t k = 0; k < size; ++k) {
      if (!std::signbit(diagonal[k])) continue;
      diagonal[k] = -diagonal[k];
      for (int64_t j = 0; j < right.columns; ++j) right(k, j) = -right(k, j);
    }
  }

  void sort_and_scale(bool descending, int exponent) {
    for (int64_t k = 0; k < size; ++k) {
      double* const end = diagonal + size;
      const int64_t next =
          (descending ? std::max_element(diagonal + k, end) : std::min_element(diagonal + k, end)) - diagonal;
      std::swap(diagonal[k], diagonal[next]);
      diagonal[k] = std::ldexp(diagonal[k], exponent);
      for (const RealRows& rows : {left, right}) {
        for (int64_t j = 0; j < rows.columns; ++j) std::swap(rows(k, j), rows(next, j));
      }
    }
  }

  int64_t size;
  double* diagonal;
  double* beside;
  RealRows left;
  RealRows right;
};

// Brings the largest element near one, and returns the power of two that was taken out.
int normalize(RealRows a) {
  double largest = 0;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) {
      if (!std::isfinite(a(i, j))) fail("the matrix must be finite, but holds {}", a(i, j));
      largest = std::max(largest, std::abs(a(i, j)));
    }
  }
  int exponent = 0;
  std::frexp(std::max(largest, DBL_MIN), &exponent);
  const double scale = std::ldexp(1.0, -exponent);
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a(i, j) *= scale;
  }
  return exponent;
}

// The first rows of the adjoint of a product of reflectors, of which reflector(k) starts at place k +
// skipped.
template <class T, class ReflectorAt>
void multiply_out(MatrixView<T> product, int64_t count, int64_t skipped, const ReflectorAt& reflector,
                  T* work) {
  if (product.columns == 0) return;
  set_identity(product);
  for (int64_t k = count - 1; k >= 0; --k) {
    reflector(k).adjoint().multiply_from_right(product.from(k + skipped, k + skipped), work);
  }
}

}  // namespace

template <class T>
void Spectrum<T>::hermitian(Matrix a, double* values, Matrix vectors, T* work) {
  const int64_t size = a.rows;
  T* const taus = work + size;
  Band band{size, values, reinterpret_cast<double*>(taus + size), {}, as_real_rows(vectors)};
  for (int64_t i = 0; i < size; ++i) {
    a(i, i) = std::real(a(i, i));
    for (int64_t j = 0; j < i; ++j) a(j, i) = conjugate(a(i, j));
  }
  const int exponent = normalize(as_real_rows(a));
  for (int64_t k = 0; k < size; ++k) {
    values[k] = std::real(a(k, k));
    if (k + 1 == size) break;
    const auto reflector = Reflector<T>::clearing(&a(k + 1, k), a.stride, size - k - 1);
    reflector.adjoint().multiply_from_left(a.from(k + 1, k + 1), work);
    reflector.multiply_from_right(a.from(k + 1, k + 1), work);
    band.beside[k] = std::real(a(k + 1, k));
    taus[k] = reflector.tau;
  }
  multiply_out(
      vectors, size - 1, 1, [&](int64_t k) { return Reflector<T>{&a(k + 1, k), a.stride, taus[k]}; }, work);
  band.diagonalize([&](int64_t first, int64_t last) { band.symmetric_step(first, last); });
  band.sort_and_scale(false, exponent);
}

template <class T>
void Spectrum<T>::singular(Matrix a, double* values, Matrix left, Matrix right, T* work) {
  const int64_t size = a.columns;
  T* const left_taus = work + a.rows;
  T* const right_taus = left_taus + size;
  Band band{size, values, reinterpret_cast<double*>(right_taus + size), as_real_rows(left),
            as_real_rows(right)};
  const int exponent = normalize(as_real_rows(a));
  for (int64_t k = 0; k < size; ++k) {
    const auto of_column = Reflector<T>::clearing(&a(k, k), a.stride, a.rows - k);
    of_column.adjoint().multiply_from_left(a.from(k, k + 1), work);
    values[k] = std::real(a(k, k));
    left_taus[k] = of_column.tau;
    if (k + 1 == size) break;
    for (int64_t j = k + 1; j < size; ++j) a(k, j) = conjugate(a(k, j));
    const auto of_row = Reflector<T>::clearing(&a(k, k + 1), 1, size - k - 1);
    of_row.multiply_from_right(a.from(k + 1, k + 1), work);
    band.beside[k] = std::real(a(k, k + 1));
    right_taus[k] = of_row.tau;
  }
  multiply_out(
      left, size, 0, [&](int64_t k) { return Reflector<T>{&a(k, k), a.stride, left_taus[k]}; }, work);
  multiply_out(
      right, size - 1, 1, [&](int64_t k) { return Reflector<T>{&a(k, k + 1), 1, right_taus[k]}; }, work);
  band.diagonalize([&](int64_t first, int64_t last) { band.bidiagonal_step(first, last); });
  band.make_positive();
  band.sort_and_scale(true, exponent);
}

template struct Spectrum<double>;
template struct Spectrum<std::complex<double>>;

}  // namespace rl::kernels
