// Evenly spaced numbers, windows, and matrices with a pattern.
#include <cmath>

#include "ops/memory_format.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// Adds a step that converts element(i), a double or an int64_t, into each place of a vector.
template <class Element>
void tabulate(const Tensor& output, Steps& steps, Element element) {
  using T = decltype(element(0));
  const Tensor exact = Tensor::empty(std::is_integral_v<T> ? DType::Int64 : DType::Float64, output.sizes());
  T* values = exact.mutable_data<T>();
  for (int64_t i = 0; i < exact.numel(); ++i) values[i] = element(i);
  steps.copy(exact, output);
}

Dim whole_count(Dim start, Dim end, Dim step) {
  if (step == 0 || (step > 0 ? end < start : end > start))
    fail("a step of {} does not lead from {} to {}", step, start, end);
  return step > 0 ? (end - start - 1) / step + 1 : (start - end - 1) / -step + 1;
}

int64_t real_count(double start, double end, double step) {
  const double count = std::ceil((end - start) / step);
  if (!std::isfinite(count) || (step > 0 ? end < start : end > start)) {
    fail("a step of {} does not lead from {} to {}", step, start, end);
  }
  return truncate_to_int(count);
}

Specs arange_rule(Args args) {
  const auto is_int = [&](size_t index) { return args.kind(index) == Value::Kind::Int; };
  const auto is_float = [&](size_t index) { return args.kind(index) == Value::Kind::Float; };
  const DType dtype =
      dtype_option(args, 3, is_float(0) || is_float(1) || is_float(2) ? DType::Float32 : DType::Int64);
  if (dtype == DType::Bool || is_complex(dtype)) fail("a range cannot be of dtype {}", dtype);
  if (is_int(0) && is_int(1) && is_int(2))
    return TensorSpec(dtype, {whole_count(args.dim(0), args.dim(1), args.dim(2))});
  return TensorSpec(dtype, {real_count(args.real(0), args.real(1), args.real(2))});
}

void arange(Args args, Outputs outputs, Steps& steps) {
  if (is_integral(outputs[0].dtype())) {
    const Dim start = truncate_to_int(args[0]);
    const Dim step = truncate_to_int(args[2]);
    tabulate(outputs[0], steps, [=](int64_t i) { return (start + step * i).hint(); });
  } else {
    tabulate(outputs[0], steps, [start = args.real(0), step = args.real(2)](int64_t i) {
      return start + step * static_cast<double>(i);
    });
  }
}

Specs linspace_rule(Args args) {
  return in_format(dtype_option(args, 3, DType::Float32), {args.dim(2)}, MemoryFormat::Contiguous);
}

// Each half counts from its own end, so that both ends are exact.
void linspace(Args args, Outputs outputs, Steps& steps) {
  const auto bound = [&](size_t index) {
    return is_integral(outputs[0].dtype()) ? std::trunc(args.real(index)) : args.real(index);
  };
  const double start = bound(0);
  const double end = bound(1);
  const int64_t count = outputs[0].numel();
  const double step = (end - start) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  tabulate(outputs[0], steps, [=](int64_t i) {
    return i == 0 || i < count / 2 ? start + step * static_cast<double>(i)
                                   : end - step * static_cast<double>(count - 1 - i);
  });
}

std::string with_options(std::string_view head) {
  return text("aten::{}, *, {}) -> Tensor", head, kTensorOptions);
}

void declare_sequences(Table& table) {
  table.composite(with_options("arange(Scalar end"),
                  "return torch.arange(0, end, 1, dtype=dtype, layout=layout)");
  table.composite(with_options("arange.start(Scalar start, Scalar end"),
                  "return torch.arange(start, end, 1, dtype=dtype, layout=layout)");
  table.kernel(with_options("arange.start_step(Scalar start, Scalar end, Scalar step=1"), arange_rule,
               arange);
  table.composite("aten::_dim_arange(Tensor like, int dim) -> Tensor", "return torch.arange(like.size(dim))");
  table.kernel(with_options("linspace(Scalar start, Scalar end, int steps"), linspace_rule, linspace);
  table.composite(with_options("logspace(Scalar start, Scalar end, int steps, float base=10."), R"(
    is_whole = dtype is not None and torch.can_cast(dtype, 4)
    first, last = (float(int(start)), float(int(end))) if is_whole else (float(start), float(end))
    exponents = torch.linspace(first, last, steps, dtype=7, layout=layout)
    return torch.pow(base, exponents).to(6 if dtype is None else dtype))");
  for (const auto& [first, last] :
       {std::pair{"Tensor", "Tensor"}, {"Tensor", "Scalar"}, {"Scalar", "Tensor"}}) {
    const auto number = [](std::string_view type, const char* name) {
      return type == "Tensor" ? text("torch.ScalarImplicit({})", name) : name;
    };
    const std::string head = text("{0}_{1}({0} start, {1} end, int steps", first, last);
    const std::string ends = text("{}, {}", number(first, "start"), number(last, "end"));
    table.composite(with_options(text("linspace.{}", head)),
                    text("return torch.linspace({}, steps, dtype=dtype, layout=layout)", ends));
    table.composite(with_options(text("logspace.{}, float base=10.", head)),
                    text("return torch.logspace({}, steps, base, dtype=dtype, layout=layout)", ends));
  }
  table.composite(with_options("range.step(Scalar start, Scalar end, Scalar step=1"), R"(
    count = int((float(end) - float(start)) / float(step) + 1)
    return (torch.arange(count, dtype=7, layout=layout) * step + start).to(6 if dtype is None else dtype))");
}

// `shape` is a window as a TorchScript expression in `angle`, which goes once round the circle.
void declare_window(Table& table, const char* head, const char* shape) {
  table.composite(with_options(head), text(R"(
    angle = torch.arange(window_length, dtype=7, layout=layout)
    if window_length > 1:
        angle = angle * (6.283185307179586 / (window_length if periodic else window_length - 1))
    window = {} if window_length > 1 else torch.ones_like(angle)
    return window.to(6 if dtype is None else dtype))",
                                           shape));
}

void declare_windows(Table& table) {
  for (const char* name : {"hann", "hamming", "blackman", "bartlett", "kaiser"}) {
    table.composite(with_options(text("{}_window(int window_length", name)),
                    text("return torch.{}_window(window_length, True, dtype=dtype, layout=layout)", name));
  }
  declare_window(table, "hann_window.periodic(int window_length, bool periodic", "angle.cos() * -0.5 + 0.5");
  declare_window(table, "hamming_window.periodic(int window_length, bool periodic",
                 "angle.cos() * -0.46 + 0.54");
  declare_window(table, "hamming_window.periodic_alpha(int window_length, bool periodic, float alpha",
                 "angle.cos() * -0.46 + alpha");
  declare_window(
      table, "hamming_window.periodic_alpha_beta(int window_length, bool periodic, float alpha, float beta",
      "angle.cos() * -beta + alpha");
  declare_window(table, "blackman_window.periodic(int window_length, bool periodic",
                 "(angle * 2).cos() * 0.08 - angle.cos() * 0.5 + 0.42");
  declare_window(table, "bartlett_window.periodic(int window_length, bool periodic",
                 "-(angle / 3.141592653589793 - 1).abs() + 1");
  table.composite(with_options("kaiser_window.periodic(int window_length, bool periodic"),
                  "return torch.kaiser_window(window_length, periodic, 12.0, dtype=dtype, layout=layout)");
  declare_window(table, "kaiser_window.beta(int window_length, bool periodic, float beta",
                 "((1 - (angle / 3.141592653589793 - 1).square()).clamp_min(0).sqrt() * beta).i0() / "
                 "angle.new_full([], beta).i0()");
}

void declare_triangles(Table& table) {
  table.composite("relight::diagonal_numbers(int rows, int columns) -> Tensor",
                  "return torch.arange(columns) - torch.arange(rows).unsqueeze(1)");
  table.composite(with_options("eye(SymInt n"), "return torch.eye(n, n, dtype=dtype, layout=layout)");
  table.composite(
      with_options("eye.m(SymInt n, SymInt m"),
      "return torch._to_copy(ops.relight.diagonal_numbers(n, m) == 0, dtype=6 if dtype is None else dtype, layout=layout)");
  for (const auto& [name, keeps] : {std::pair{"tril", "<="}, {"triu", ">="}}) {
    table
        .composite(text("aten::{}(Tensor self, SymInt diagonal=0) -> Tensor", name), text(R"(
      kept = ops.relight.diagonal_numbers(self.size(-2), self.size(-1)) {} diagonal
      return torch.where(kept, self, self.new_zeros([])).contiguous())",
                                                                                          keeps))
        .in_place();
    table.composite(
        text("aten::{}_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, Layout? layout=None, "
             "Device? device=None, bool? pin_memory=None) -> Tensor",
             name),
        text("return (ops.relight.diagonal_numbers(row, col) {} offset).nonzero().t().contiguous().to(dtype)",
             keeps));
  }
}

void declare_diagonals(Table& table) {
  table.composite("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor", R"(
    sizes = self.size()[:-1]
    for axis in sorted([ops.relight.wrap_axis(dim, self.dim() + 1) for dim in [dim1, dim2]]):
        sizes.insert(axis, self.size(-1) + abs(offset))
    result = self.new_zeros(sizes)
    result.diagonal(offset, dim1, dim2).copy_(self)
    return result)");
  table.composite("aten::diag(Tensor self, int diagonal=0) -> Tensor", R"(
    if self.dim() == 1:
        return torch.diag_embed(self, diagonal)
    if self.dim() != 2:
        raise RuntimeError("expected a vector or a matrix, found shape {}".format(self.size()))
    return self.diagonal(diagonal).clone(memory_format=0))");
  table.composite("aten::diagflat(Tensor self, int offset=0) -> Tensor",
                  "return torch.diag_embed(self.reshape([-1]), offset)");
  table.composite("aten::fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False) -> Tensor(a!)",
                  R"(
    if self.dim() < 2 or (self.dim() > 2 and min(self.size()) != max(self.size())):
        raise RuntimeError("expected a matrix, or dimensions of one size, found shape {}".format(self.size()))
    for start in range(0, self.size(0) if wrap else 1, self.size(1) + 1):
        line = torch.slice(self, 0, start)
        for _ in range(self.dim() - 1):
            line = line.diagonal()
        line.fill_(fill_value)
    return self)");
}

}  // namespace

void declare_ranges(Table& table) {
  declare_sequences(table);
  declare_windows(table);
  declare_triangles(table);
  declare_diagonals(table);
}

}  // namespace rl::ops
