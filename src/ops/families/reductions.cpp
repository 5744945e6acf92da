// Reductions to one value for each position of the other axes.
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "ops/along_axes.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

using kernels::Reducer;

enum class Statistic : uint8_t { Sum, Mean, Product, Max, Min, Any, All, Variance, Deviation, Norm };

// Where an operator's settings are among its arguments. Zero is for one that it lacks.
struct Places {
  uint8_t dim = 0;
  uint8_t keepdim = 0;
  uint8_t dtype = 0;
  uint8_t parameter = 0;  // a norm's order; a variance's correction, or whether it is unbiased
};

template <class T>
using Row = std::span<const T>;

// Sums term(x) in halves, so that the error grows only logarithmically.
template <class T, class Term>
auto sum_of(Row<T> row, const Term& term) -> decltype(term(T())) {
  if (row.size() > 128)
    return sum_of(row.first(row.size() / 2), term) + sum_of(row.subspan(row.size() / 2), term);
  decltype(term(T())) total = 0;
  for (const T x : row) total += term(x);
  return total;
}

// Keeps a NaN.
template <class T, class Term>
auto extreme_of(Row<T> row, bool highest, const Term& term) {
  auto best = term(row.empty() ? T(0) : row[0]);
  for (const T x : row) {
    if ((highest ? term(x) > best : term(x) < best) || std::isnan(term(x))) best = term(x);
  }
  return best;
}

constexpr auto kItself = [](auto x) { return x; };
constexpr auto kIsNonzero = [](auto x) { return x != decltype(x)(0); };

template <class T>
double norm_of(Row<T> row, double order) {
  if (order == 0) return static_cast<double>(std::ranges::count_if(row, kIsNonzero));
  if (order == 2) return std::sqrt(sum_of(row, [](T x) { return std::norm(x); }));
  if (std::isinf(order)) return extreme_of(row, order > 0, [](T x) { return std::abs(x); });
  return std::pow(sum_of(row, [&](T x) { return std::pow(std::abs(x), order); }), 1 / order);
}

double degrees_of_freedom(int64_t count, double correction) {
  return std::max(static_cast<double>(count) - correction, 0.0);
}

template <class T>
T statistic_of(Row<T> row, Statistic statistic, double parameter) {
  const auto mean = [&] { return sum_of(row, kItself) / static_cast<double>(row.size()); };
  const auto variance = [&] {
    return sum_of(row, [centre = mean()](T x) { return std::norm(x - centre); }) /
           degrees_of_freedom(std::ssize(row), parameter);
  };
  switch (statistic) {
    case Statistic::Sum: return sum_of(row, kItself);
    case Statistic::Mean: return mean();
    case Statistic::Product: return std::accumulate(row.begin(), row.end(), T(1), std::multiplies());
    case Statistic::Any: return std::ranges::any_of(row, kIsNonzero);
    case Statistic::All: return std::ranges::all_of(row, kIsNonzero);
    case Statistic::Variance: return variance();
    case Statistic::Deviation: return std::sqrt(variance());
    case Statistic::Norm: return norm_of(row, parameter);
    default: return extreme_of(row, statistic == Statistic::Max, [](T x) { return std::real(x); });
  }
}

int64_t statistic_of(Row<int64_t> row, Statistic statistic, double /*parameter*/) {
  switch (statistic) {
    case Statistic::Sum: return std::accumulate(row.begin(), row.end(), int64_t{0}, wrapping_add);
    case Statistic::Product: return std::accumulate(row.begin(), row.end(), int64_t{1}, wrapping_mul);
    case Statistic::Any: return std::ranges::any_of(row, kIsNonzero);
    case Statistic::All: return std::ranges::all_of(row, kIsNonzero);
    default: return extreme_of(row, statistic == Statistic::Max, kItself);
  }
}

template <class T>
void bind_rows(const SplitTensor& input, Statistic statistic, double parameter, const Tensor& output,
               Steps& steps) {
  steps.add([=] {
    constexpr int64_t kGrain = 1 << 14;
    const int64_t length = input.split.length;
    const T* rows = input.tensor.data<T>();
    T* results = output.mutable_data<T>();
    parallel_ranges(input.split.outer, kGrain / (length + 1), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        results[i] = statistic_of(Row<T>(rows + i * length, length), statistic, parameter);
    });
  });
}

struct Reduction {
  Statistic statistic;
  Places places;

  bool is_test() const { return statistic == Statistic::Any || statistic == Statistic::All; }
  bool is_extreme() const { return statistic == Statistic::Max || statistic == Statistic::Min; }
  bool is_variance() const { return statistic == Statistic::Variance || statistic == Statistic::Deviation; }

  ReducedAxes axes(Args args, int64_t rank) const {
    if (!places.dim) return ReducedAxes(rank);
    if (is_test() && args.kind(places.dim) == Value::Kind::List) return {rank, args.integers(places.dim)};
    return ReducedAxes::from(rank, args, places.dim);
  }

  double parameter(Args args) const {
    if (places.parameter && args.has(places.parameter)) return args.real(places.parameter);
    return statistic == Statistic::Norm ? 2 : 1;
  }

  // What the input is cast to first.
  DType operand_dtype(Args args) const {
    const DType given = args.spec(0).dtype;
    const bool widens =
        is_integral(given) && (statistic == Statistic::Sum || statistic == Statistic::Product);
    const DType usual = widens ? DType::Int64 : given;
    return places.dtype ? args.dtype_or(places.dtype, usual) : usual;
  }

  DType result_dtype(DType operand) const {
    if (is_test()) return operand == DType::UInt8 ? operand : DType::Bool;
    const bool is_real = is_variance() || statistic == Statistic::Norm;
    if (is_extreme() ? is_complex(operand)
                     : (is_real || statistic == Statistic::Mean) && is_integral(operand)) {
      fail("{} tensors are not supported", operand);
    }
    return is_real ? real_dtype(operand) : operand;
  }

  Specs rule(Args args) const {
    const TensorSpec input = args.spec(0);
    const ReducedAxes reduced = axes(args, input.rank());
    if (is_extreme() || (statistic == Statistic::Norm && parameter(args) < 0))
      reduced.check_not_empty(input.sizes);
    const bool keep_axes = places.keepdim && args.flag(places.keepdim);
    return TensorSpec(result_dtype(operand_dtype(args)), reduced.result_shape(input.sizes, keep_axes));
  }

  bool is_vectorised(double parameter) const {
    if (statistic == Statistic::Norm) return parameter == 1 || parameter == 2;
    return statistic != Statistic::Product && !is_test();
  }

  void bind_vectorised(const SplitTensor& input, double parameter, const Tensor& output, Steps& steps) const {
    const auto add = [&](const kernels::Reduction& reduction) {
      bind_reduction(reduction, input, output, steps);
    };
    if (is_extreme()) return add({statistic == Statistic::Max ? Reducer::Max : Reducer::Min});
    if (statistic == Statistic::Norm && parameter == 1) return add({Reducer::SumOfMagnitudes});
    if (statistic == Statistic::Norm) return add({.reducer = Reducer::SumOfSquares, .takes_root = true});
    add({Reducer::Sum, statistic == Statistic::Sum ? 1 : static_cast<float>(input.split.length)});
    if (!is_variance()) return;
    add({.reducer = Reducer::SumOfSquares,
         .divisor = static_cast<float>(degrees_of_freedom(input.split.length, parameter)),
         .takes_root = statistic == Statistic::Deviation,
         .is_centred = true});
  }

  void bind(Args args, Outputs outputs, Steps& steps) const {
    const Tensor input = cast(args.tensor(0), operand_dtype(args), steps);
    const ReducedAxes reduced = axes(args, input.rank());
    const double setting = parameter(args);
    const bool vectorised = arithmetic_dtype(input.dtype()) == DType::Float32 && is_vectorised(setting);
    const DType dtype = vectorised ? DType::Float32 : widest(input.dtype());
    const SplitTensor split =
        (vectorised ? split_for_reduction : rows_for_reduction)(input, dtype, reduced, steps);
    compute_in(dtype, outputs[0], steps, [&](const Tensor& result) {
      if (vectorised) return bind_vectorised(split, setting, result, steps);
      if (dtype == DType::Int64) return bind_rows<int64_t>(split, statistic, setting, result, steps);
      (dtype == DType::Float64 ? bind_rows<double> : bind_rows<Complex128>)(split, statistic, setting, result,
                                                                            steps);
    });
  }
};

// `signature` is the schema between "aten::" and the arrow.
void declare(Table& table, std::string_view signature, Statistic statistic, Places places = {}) {
  const Reduction reduction{statistic, places};
  table.kernel(
      text("aten::{} -> Tensor", signature), [reduction](Args args) { return reduction.rule(args); },
      [reduction](Args args, Outputs outputs, Steps& steps) { reduction.bind(args, outputs, steps); });
}

constexpr Places kAlongDim{.dim = 1, .keepdim = 2};
constexpr Places kAlongDimAs{.dim = 1, .keepdim = 2, .dtype = 3};

void declare_totals(Table& table) {
  declare(table, "sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None)",
          Statistic::Sum, kAlongDimAs);
  declare(table, "sum(Tensor self, *, ScalarType? dtype=None)", Statistic::Sum, {.dtype = 1});
  declare(table, "mean(Tensor self, *, ScalarType? dtype=None)", Statistic::Mean, {.dtype = 1});
  declare(table, "mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None)",
          Statistic::Mean, kAlongDimAs);
  declare(table, "prod(Tensor self, *, ScalarType? dtype=None)", Statistic::Product, {.dtype = 1});
  declare(table, "prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None)",
          Statistic::Product, kAlongDimAs);
  table.composite(
      "aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      "return torch.sum(self.masked_fill(self.isnan(), 0), dim, keepdim, dtype=dtype)");
  table.composite(
      "aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      "return torch.nansum(self, dim, keepdim, dtype=dtype) / torch.sum(self == self, dim, keepdim)");
  table.composite("aten::count_nonzero(Tensor self, int? dim=None) -> Tensor",
                  "return torch.sum(self != 0) if dim is None else torch.sum(self != 0, [dim])");
  table.composite("aten::count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor",
                  "return torch.sum(self != 0, dim)");
  table
      .composite("aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor", R"(
      if self.numel() == 0:
          return self.exp().sum(dim, keepdim).log()
      highest = torch.amax(self.detach() * 1.0, dim, True)
      highest = highest.masked_fill(highest.isinf(), 0)
      result = torch.exp(self - highest).sum(dim, keepdim).log()
      return result + highest.reshape(result.size()))")
      .alias("aten::special_logsumexp");
}

void declare_extreme(Table& table, std::string_view name, Statistic statistic) {
  declare(table, text("{}(Tensor self)", name), statistic);
  declare(table, text("a{}(Tensor self, int[1] dim=[], bool keepdim=False)", name), statistic, kAlongDim);
}

void declare_test(Table& table, std::string_view name, Statistic statistic) {
  declare(table, text("{}(Tensor self)", name), statistic);
  declare(table, text("{}.dim(Tensor self, int dim, bool keepdim=False)", name), statistic, kAlongDim);
  declare(table, text("{}.dims(Tensor self, int[]? dim=None, bool keepdim=False)", name), statistic,
          kAlongDim);
}

void declare_spread(Table& table, std::string_view name, Statistic statistic) {
  struct Overload {
    const char* signature;
    const char* arguments;
    Places places;
  };
  constexpr Overload kOverloads[] = {
      {"(Tensor self, bool unbiased=True)", "unbiased", {.parameter = 1}},
      {".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)",
       "dim, unbiased, keepdim",
       {.dim = 1, .keepdim = 3, .parameter = 2}},
      {".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)",
       "dim, correction=correction, keepdim=keepdim",
       {.dim = 1, .keepdim = 3, .parameter = 2}},
  };
  for (const auto& [signature, arguments, places] : kOverloads) {
    declare(table, text("{}{}", name, signature), statistic, places);
    table.composite(
        text("aten::{}_mean{} -> (Tensor, Tensor)", name, signature),
        text("return torch.{}(self, {}), self.mean({})", name, arguments, places.dim ? "dim, keepdim" : ""));
  }
}

void declare_vector_norms(Table& table) {
  constexpr Places kOrderAndDim{.dim = 2, .keepdim = 3, .parameter = 1};
  constexpr Places kOrderAndDimAs{.dim = 2, .keepdim = 3, .dtype = 4, .parameter = 1};
  declare(table, "norm.Scalar(Tensor self, Scalar p=2)", Statistic::Norm, {.parameter = 1});
  declare(table, "norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False)",
          Statistic::Norm, kOrderAndDim);
  declare(table,
          "norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype)",
          Statistic::Norm, kOrderAndDimAs);
  declare(table, "norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype)", Statistic::Norm,
          {.dtype = 2, .parameter = 1});
  declare(
      table,
      "linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)",
      Statistic::Norm, kOrderAndDimAs);
  declare(table, "frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False)", Statistic::Norm,
          kAlongDim);
}

void declare_distances(Table& table) {
  table.composite("aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor",
                  "return torch.linalg_vector_norm(self - other, p)");
  table.composite(
      "aten::pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=1e-06, bool keepdim=False) -> Tensor",
      "return torch.linalg_vector_norm(x1 - x2 + eps, p, [-1], keepdim)");
  table.composite("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor", R"(
      a = x1 + torch.zeros_like(x2)
      b = x2 + torch.zeros_like(x1)
      a = a / torch.linalg_vector_norm(a, 2, [dim], True).clamp_min(eps)
      b = b / torch.linalg_vector_norm(b, 2, [dim], True).clamp_min(eps)
      return torch.sum(a * b, [dim]))");
  table.composite("aten::norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor", R"(
      if dim == -1:
          return torch.linalg_vector_norm(v, pow)
      others = list(range(dim % v.dim())) + list(range(dim % v.dim() + 1, v.dim() + 1))
      return torch.linalg_vector_norm(v.unsqueeze(-1), pow, others, True).squeeze(-1))");
  table.composite("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor",
                  "return v * (g / torch.norm_except_dim(v, 2, dim))");
}

}  // namespace

void declare_reductions(Table& table) {
  declare_totals(table);
  declare_extreme(table, "max", Statistic::Max);
  declare_extreme(table, "min", Statistic::Min);
  table.composite(
      "aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)", R"(
      dims: List[int] = []
      if dim is not None:
          dims = [dim]
      return torch.amin(self, dims, keepdim), torch.amax(self, dims, keepdim))");
  declare_test(table, "any", Statistic::Any);
  declare_test(table, "all", Statistic::All);
  declare_spread(table, "var", Statistic::Variance);
  declare_spread(table, "std", Statistic::Deviation);
  declare_vector_norms(table);
  declare_distances(table);
}

}  // namespace rl::ops
