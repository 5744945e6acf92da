// Dense factorisations of one matrix, for double and complex<double>. Their conventions are LAPACK's.
#pragma once

#include <complex>
#include <cstdint>

namespace rl::kernels {

template <class T>
struct MatrixView {
  T* row(int64_t index) const { return data + index * stride; }
  T& operator()(int64_t row, int64_t column) const { return data[row * stride + column]; }
  // What lies below and to the right, from this element on.
  MatrixView from(int64_t row, int64_t column) const {
    return {data + row * stride + column, rows - row, columns - column, stride};
  }

  T* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

inline double conjugate(double x) { return x; }
inline std::complex<double> conjugate(std::complex<double> x) { return std::conj(x); }

// to += factor * from
template <class T>
void add_multiple(T factor, const T* from, T* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

template <class T>
void set_identity(MatrixView<T> a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a(i, j) = i == j ? 1 : 0;
  }
}

// I - tau v v^H. The first element of v is taken to be one, whatever is stored there.
template <class T>
struct Reflector {
  // Finds the one whose adjoint leaves only a real first element of x. Stores that there, and v after it.
  static Reflector clearing(T* x, int64_t stride, int64_t count);

  Reflector adjoint() const { return {v, stride, conjugate(tau)}; }
  // `work` holds a row.
  void multiply_from_left(MatrixView<T> a, T* work) const;
  void multiply_from_right(MatrixView<T> a, T* work) const;

  const T* v;
  int64_t stride;
  T tau;
};

// All of these work in place.
template <class T>
struct Factorize {
  using Matrix = MatrixView<T>;

  // Pivots count from one, and so does the result: the first zero on the diagonal, or 0 for none.
  static int32_t lu(Matrix a, int32_t* pivots);
  // Reads the lower triangle. Returns the order of the first minor that is not positive, or 0.
  static int32_t cholesky(Matrix a);
  static void solve_triangular(Matrix a, bool is_upper, bool has_unit_diagonal, Matrix b);
  // Leaves R, and reflectors below it. `work` holds a row.
  static void qr(Matrix a, T* taus, T* work);
  // `work` holds two more such matrices.
  static void exponential(Matrix a, T* work);
};

// These destroy `a`, and throw unless it is finite. The vectors come as conjugated rows, and are skipped
// where their matrix has no columns. `work` holds 4 * a.rows elements.
template <class T>
struct Spectrum {
  using Matrix = MatrixView<T>;

  // Reads the lower triangle. The values ascend.
  static void hermitian(Matrix a, double* values, Matrix vectors, T* work);
  // For no more columns than rows. The values descend. `left` has a row for each value, or is square.
  static void singular(Matrix a, double* values, Matrix left, Matrix right, T* work);
};

}  // namespace rl::kernels
