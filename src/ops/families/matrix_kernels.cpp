// The few kernels that linear algebra is written over. Each works on a batch of matrices, in double
// precision.
#include <array>
#include <numeric>

#include "base/parallel.h"
#include "kernels/factorize.h"
#include "ops/products.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

using kernels::Factorize;
using kernels::MatrixView;

// One member of the batch, in each of a kernel's tensors: the arguments and then the results.
class Member {
 public:
  static constexpr size_t kMaxTensors = 4;

  template <class T>
  T* elements(size_t index) const {
    return reinterpret_cast<T*>(starts[index]) + place * (tensors[index].numel() / count);
  }

  template <class T>
  MatrixView<T> matrix(size_t index) const {
    return {elements<T>(index), tensors[index].size(-2), tensors[index].size(-1), tensors[index].size(-1)};
  }

  // Copies a matrix, to be worked on in place.
  template <class T>
  MatrixView<T> copy(size_t index, T* target) const {
    const MatrixView<T> source = matrix<T>(index);
    std::copy_n(source.data, source.rows * source.columns, target);
    return {target, source.rows, source.columns, source.stride};
  }

  template <class T>
  T* work() const {
    return reinterpret_cast<T*>(memory);
  }

  std::span<const Tensor> tensors;
  std::array<std::byte*, kMaxTensors> starts = {};
  std::array<bool, 2> flags = {};
  int64_t count = 0;
  int64_t place = 0;
  std::byte* memory = nullptr;  // for two copies of the first matrix, and four of any row or column
};

using MemberFunction = void (*)(const Member&);

struct BatchStep {
  void operator()() const {
    constexpr int64_t kElementsInTask = 1024;
    Member first{.tensors = tensors, .flags = flags, .count = count};
    for (size_t i = 0; i < tensors.size(); ++i) {
      first.starts[i] =
          i < argument_count ? const_cast<std::byte*>(tensors[i].data()) : tensors[i].mutable_data();
    }
    const int64_t elements = tensors[0].numel() / count;
    const int64_t longest =
        std::max({tensors[0].size(-2), tensors[0].size(-1), tensors[argument_count - 1].size(-1)});
    const int64_t bytes = (2 * elements + 4 * longest) * element_size(tensors[0].dtype());
    const int64_t share = kElementsInTask / (elements + 1) + 1;
    std::byte* memory = scratch(worker_count() * bytes);
    parallel_for((count + share - 1) / share, [&](int64_t task, int worker) {
      Member member = first;
      member.memory = memory + worker * bytes;
      for (member.place = task * share; member.place < std::min(count, (task + 1) * share); ++member.place) {
        function(member);
      }
    });
  }

  MemberFunction function;
  std::vector<Tensor> tensors;
  size_t argument_count = 0;
  std::array<bool, 2> flags = {};
  int64_t count = 1;
};

// The arguments are tensors, of which the first is a batch of matrices, and then flags.
Binder for_each_matrix(MemberFunction real, MemberFunction complex) {
  return [=](Args args, Outputs outputs, Steps& steps) {
    const Tensor& first = args.tensor(0);
    BatchStep step{is_complex(first.dtype()) ? complex : real};
    for (int64_t axis = 0; axis + 2 < first.rank(); ++axis) step.count *= first.size(axis);
    for (size_t i = 0; i < args.size(); ++i) {
      if (args.is_tensor(i)) {
        step.tensors.push_back(steps.contiguous(args.tensor(i), widest(first.dtype())));
      } else {
        step.flags.at(i - step.tensors.size()) = args.flag(i);
      }
    }
    step.argument_count = step.tensors.size();
    for (const Tensor& output : outputs) {
      const DType dtype = is_integral(output.dtype()) ? output.dtype() : widest(output.dtype());
      step.tensors.push_back(
          dtype == output.dtype() ? output : steps.temporary({dtype, ir::to_shape(output.sizes())}));
    }
    steps.add(step);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& computed = step.tensors[step.argument_count + i];
      if (computed.dtype() != outputs[i].dtype() && computed.numel()) steps.copy(computed, outputs[i]);
    }
  };
}

struct Matrices : TensorSpec {
  Matrices(Args args, size_t index) : TensorSpec(args.spec(index)) {
    if (is_integral(dtype) || arithmetic_dtype(dtype) != dtype)
      fail("expected float32, float64 or complex matrices, found {}", dtype);
    if (rank() < 2) fail("expected a matrix or a batch of them, found shape {}", sizes);
  }

  Dim rows() const { return size(-2); }
  Dim columns() const { return size(-1); }
  Dim shorter_side() const { return std::min(rows(), columns()); }

  const Matrices& square() const {
    if (rows() != columns()) fail("expected square matrices, found shape {}", sizes);
    return *this;
  }

  // A tensor with the same batch.
  TensorSpec each(DType element, const Shape& member) const {
    Shape shape(sizes.begin(), sizes.end() - 2);
    shape.append(member.begin(), member.end());
    return {element, shape};
  }

  // Checks a tensor that these are to multiply or divide.
  TensorSpec operand(Args args, size_t index) const {
    const Matrices other(args, index);
    check_same_dtype("the matrix", dtype, "the other operand", other.dtype);
    const TensorSpec wanted = each(dtype, {rows(), other.columns()});
    if (other.sizes != wanted.sizes) fail("shape {} does not fit matrices of shape {}", other.sizes, sizes);
    return wanted;
  }
};

Specs lu_rule(Args args) {
  const Matrices a(args, 0);
  return {TensorSpec(a.dtype, a.sizes), a.each(DType::Int32, {a.shorter_side()}), a.each(DType::Int32, {})};
}

template <class T>
void lu(const Member& member) {
  *member.elements<int32_t>(3) =
      Factorize<T>::lu(member.copy(0, member.elements<T>(1)), member.elements<int32_t>(2));
}

Specs cholesky_rule(Args args) {
  const Matrices a = Matrices(args, 0).square();
  return {TensorSpec(a.dtype, a.sizes), a.each(DType::Int32, {})};
}

template <class T>
void cholesky(const Member& member) {
  *member.elements<int32_t>(2) = Factorize<T>::cholesky(member.copy(0, member.elements<T>(1)));
}

Specs substitute_rule(Args args) { return Matrices(args, 0).square().operand(args, 1); }

template <class T>
void substitute(const Member& member) {
  Factorize<T>::solve_triangular(member.matrix<T>(0), member.flags[0], member.flags[1],
                                 member.copy(1, member.elements<T>(2)));
}

Specs qr_rule(Args args) {
  const Matrices a(args, 0);
  return {TensorSpec(a.dtype, a.sizes), a.each(a.dtype, {a.shorter_side()})};
}

template <class T>
void qr(const Member& member) {
  Factorize<T>::qr(member.copy(0, member.elements<T>(1)), member.elements<T>(2), member.work<T>());
}

Specs reflect_rule(Args args) {
  const Matrices a(args, 0);
  const TensorSpec taus = args.spec(1);
  check_same_dtype("the reflectors", a.dtype, "tau", taus.dtype);
  if (taus.rank() == 0 || taus.sizes != a.each(a.dtype, {taus.size(-1)}).sizes ||
      taus.size(-1) > a.shorter_side())
    fail("tau of shape {} does not fit reflectors of shape {}", taus.sizes, a.sizes);
  return a.operand(args, 2);
}

template <class T>
void reflect(const Member& member) {
  const MatrixView<T> a = member.matrix<T>(0);
  const MatrixView<T> result = member.copy(2, member.elements<T>(3));
  const int64_t count = member.tensors[1].size(-1);
  const bool is_adjoint = member.flags[0];
  for (int64_t step = 0; step < count; ++step) {
    const int64_t k = is_adjoint ? step : count - 1 - step;
    const kernels::Reflector<T> reflector{&a(k, k), a.stride, member.elements<T>(1)[k]};
    (is_adjoint ? reflector.adjoint() : reflector).multiply_from_left(result.from(k, 0), member.work<T>());
  }
}

Specs exponential_rule(Args args) {
  const Matrices a = Matrices(args, 0).square();
  return TensorSpec(a.dtype, a.sizes);
}

template <class T>
void exponential(const Member& member) {
  Factorize<T>::exponential(member.copy(0, member.elements<T>(1)), member.work<T>());
}

Specs eigh_rule(Args args) {
  const Matrices a = Matrices(args, 0).square();
  const Dim vectors = args.flag(1) ? a.rows() : 0;
  return {a.each(real_dtype(a.dtype), {a.rows()}), a.each(a.dtype, {vectors, vectors})};
}

template <class T>
void eigh(const Member& member) {
  const MatrixView<T> a = member.copy(0, member.work<T>());
  kernels::Spectrum<T>::hermitian(a, member.elements<double>(1), member.matrix<T>(2), a.row(a.rows));
}

Specs tall_svd_rule(Args args) {
  const Matrices a(args, 0);
  if (a.rows() < a.columns()) fail("expected no more columns than rows, found shape {}", a.sizes);
  const Dim left = args.flag(1) ? a.rows() : 0;
  const Dim right = args.flag(1) ? a.columns() : 0;
  return {a.each(real_dtype(a.dtype), {a.columns()}), a.each(a.dtype, {args.flag(2) ? left : right, left}),
          a.each(a.dtype, {right, right})};
}

template <class T>
void tall_svd(const Member& member) {
  const MatrixView<T> a = member.copy(0, member.work<T>());
  kernels::Spectrum<T>::singular(a, member.elements<double>(1), member.matrix<T>(2), member.matrix<T>(3),
                                 a.row(a.rows));
}

Specs row_order_rule(Args args) {
  TensorSpec pivots = args.spec(0);
  if (pivots.dtype != DType::Int32) fail("expected int32 pivots, found {}", pivots.dtype);
  if (pivots.rank() == 0 || pivots.size(-1) > args.dim(1))
    fail("pivots of shape {} do not fit {} rows", pivots.sizes, args.dim(1));
  pivots.sizes.back() = args.dim(1);
  return TensorSpec(DType::Int64, pivots.sizes);
}

void bind_row_order(Args args, Outputs outputs, Steps& steps) {
  steps.add([pivots = steps.contiguous(args.tensor(0)), output = outputs[0]] {
    const int64_t rows = output.size(-1);
    const auto* pivot = pivots.data<int32_t>();
    auto* const orders = output.mutable_data<int64_t>();
    for (int64_t* order = orders; order < orders + output.numel(); order += rows) {
      std::iota(order, order + rows, 0);
      for (int64_t k = 0; k < pivots.size(-1); ++k, ++pivot) {
        if (*pivot < 1 || *pivot > rows) fail("pivots must be from 1 to {}, found {}", rows, *pivot);
        std::swap(order[k], order[*pivot - 1]);
      }
    }
  });
}

Specs checked_rule(Args args) { return TensorSpec(args.spec(0).dtype, args.spec(0).sizes); }

void bind_checked(Args args, Outputs outputs, Steps& steps) {
  steps.add([faults = steps.contiguous(args.tensor(1), DType::Bool), problem = args.string(2)] {
    const bool* begin = faults.data<bool>();
    const int64_t place = std::find(begin, begin + faults.numel(), true) - begin;
    if (place < faults.numel())
      fail("{}{}", problem, faults.numel() > 1 ? text(" (at position {})", place) : "");
  });
  steps.copy(args.tensor(0), outputs[0]);
}

Value check_dtypes(Args args) {
  check_same_dtype("one operand", args.spec(0).dtype, "the other", args.spec(1).dtype);
  return {};
}

Value check_matrices(Args args) {
  const Matrices matrices(args, 0);
  if (args.flag(1)) matrices.square();
  return {};
}

}  // namespace

void declare_matrix_kernels(Table& table) {
  table.kernel("relight::lu(Tensor A) -> (Tensor, Tensor, Tensor)", lu_rule,
               for_each_matrix(lu<double>, lu<Complex128>));
  table.kernel("relight::cholesky(Tensor A) -> (Tensor, Tensor)", cholesky_rule,
               for_each_matrix(cholesky<double>, cholesky<Complex128>));
  table.kernel("relight::substitute(Tensor A, Tensor B, bool upper, bool unitriangular) -> Tensor",
               substitute_rule, for_each_matrix(substitute<double>, substitute<Complex128>));
  table.kernel("aten::geqrf(Tensor self) -> (Tensor a, Tensor tau)", qr_rule,
               for_each_matrix(qr<double>, qr<Complex128>));
  // Q B or Q^H B, for the Q that geqrf describes.
  table.kernel("relight::reflect(Tensor A, Tensor tau, Tensor B, bool adjoint) -> Tensor", reflect_rule,
               for_each_matrix(reflect<double>, reflect<Complex128>));
  table
      .kernel("aten::linalg_matrix_exp(Tensor self) -> Tensor", exponential_rule,
              for_each_matrix(exponential<double>, exponential<Complex128>))
      .alias("aten::matrix_exp");
  // These two give the values, and then the adjoints of the matrices of vectors.
  table.kernel("relight::eigh(Tensor A, bool vectors) -> (Tensor, Tensor)", eigh_rule,
               for_each_matrix(eigh<double>, eigh<Complex128>));
  table.kernel("relight::tall_svd(Tensor A, bool vectors, bool full) -> (Tensor, Tensor, Tensor)",
               tall_svd_rule, for_each_matrix(tall_svd<double>, tall_svd<Complex128>));
  // Which row of A each row of LU stands for.
  table.kernel("relight::row_order(Tensor pivots, int rows) -> Tensor", row_order_rule, bind_row_order);
  // A copy that fails if any of the faults is not zero. Unlike a branch on them, it does not end a plan.
  table.kernel("relight::checked(Tensor self, Tensor faults, str problem) -> Tensor", checked_rule,
               bind_checked);
  table.function("relight::check_same_dtype(Tensor a, Tensor b) -> ()", check_dtypes).symbolic();
  table.function("relight::check_matrices(Tensor A, bool square) -> ()", check_matrices).symbolic();
}

}  // namespace rl::ops
