// Random sampling and dropout. The distributions are PyTorch's, but not the numbers that a seed gives.
#include "ops/random.h"

#include <cmath>

#include "base/convert.h"
#include "base/function_ref.h"
#include "ops/memory_format.h"
#include "ops/table.h"

namespace rl::ops {

std::mt19937_64& random_engine() {
  thread_local std::mt19937_64 instance(std::random_device{}());
  return instance;
}

namespace {

Value manual_seed(Args args) {
  random_engine().seed(args.integer(0));
  return {};
}

// Draws once for each element of `parameters`, in its shape and dtype.
Value sample(const Tensor& parameters, FunctionRef<double(double parameter)> draw) {
  if (!is_floating(parameters.dtype())) fail("expected a floating-point dtype, found {}", parameters.dtype());
  const Tensor values = converted(parameters, DType::Float64);
  for (double& value : std::span(values.mutable_data<double>(), values.numel())) value = draw(value);
  return converted(values, parameters.dtype());
}

int significant_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return 24;
    default: return 53;
  }
}

// No more bits than the dtype holds, so that nothing rounds up to one.
Value uniform(Args args) {
  const int bits = significant_bits(args.tensor(0).dtype());
  const double unit = std::ldexp(1.0, -bits);
  return sample(args.tensor(0),
                [=](double) { return static_cast<double>(random_engine()() >> (64 - bits)) * unit; });
}

// Not a composite, whose body could not name the parameter `from`.
Value fill_uniformly(Args args) {
  if (!(args.real(1) <= args.real(2)))
    fail("there is no number from {} up to {}", args.real(1), args.real(2));
  std::uniform_real_distribution<double> distribution(args.real(1), args.real(2));
  const Values copy = {args[0], sample(args.tensor(0), [&](double) { return distribution(random_engine()); }),
                       false};
  return invoke(table().get("aten::copy_"), copy);
}

Value normal(Args args) {
  std::normal_distribution<double> distribution;
  return sample(args.tensor(0), [&](double) { return distribution(random_engine()); });
}

Value poisson(Args args) {
  return sample(args.tensor(0), [](double rate) {
    if (!(rate >= 0 && rate < 1e18)) fail("a rate must be from 0 to 1e18, found {}", rate);
    return rate == 0 ? 0 : static_cast<double>(std::poisson_distribution<int64_t>(rate)(random_engine()));
  });
}

Value gamma(Args args) {
  const double least = args.tensor(0).dtype() == DType::Float64 ? 0x1p-1022 : 0x1p-126;
  return sample(args.tensor(0), [=](double shape) {
    if (!(shape >= 0 && std::isfinite(shape)))
      fail("a concentration must be finite and not negative, found {}", shape);
    return shape == 0 ? least : std::max(least, std::gamma_distribution<double>(shape)(random_engine()));
  });
}

Value integers(Args args) {
  const int64_t low = args.integer(0);
  const int64_t high = args.integer(1);
  if (low >= high) fail("there is no integer from {} up to {}", low, high);
  std::uniform_int_distribution<int64_t> distribution(low, high - 1);
  Tensor values = Tensor::empty(DType::Int64, args.integers(2));
  for (int64_t& value : std::span(values.mutable_data<int64_t>(), values.numel()))
    value = distribution(random_engine());
  return values;
}

void declare_sources(Table& table) {
  table.function("aten::manual_seed(int seed) -> ()", manual_seed).impure();
  table.function("relight::uniform_like(Tensor self) -> Tensor", uniform).impure();
  table.function("relight::normal_like(Tensor self) -> Tensor", normal).impure();
  table.function("relight::random_integers(int low, int high, int[] size) -> Tensor", integers).impure();
  table
      .function(
          "aten::uniform_(Tensor(a!) self, float from=0., float to=1., *, Generator? generator=None) -> Tensor(a!)",
          fill_uniformly)
      .impure();
  table.function("aten::poisson(Tensor self, Generator? generator=None) -> Tensor", poisson).impure();
  table.function("aten::_standard_gamma(Tensor self, Generator? generator=None) -> Tensor", gamma).impure();
}

void declare_factories(Table& table) {
  const auto declare = [&](const std::string& schema, std::string_view result) {
    table.composite(text("aten::{}) -> Tensor", schema), text("return {}", result)).impure();
  };
  const std::string like = text("{}, MemoryFormat? memory_format=None", kTensorOptions);
  const char* whole = "ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None";
  for (const auto& [name, source] : {std::pair{"rand", "uniform"}, {"randn", "normal"}}) {
    const std::string fresh =
        text("ops.relight.{}_like(torch.empty(size, dtype=dtype, layout=layout))", source);
    declare(text("{}(SymInt[] size, *, {}", name, kTensorOptions), fresh);
    declare(text("{}.generator(SymInt[] size, *, Generator? generator, {}", name, kTensorOptions), fresh);
    declare(text("{}_like(Tensor self, *, {}", name, like),
            text("ops.relight.{}_like(self.to(dtype))", source));
  }
  declare(text("randint(SymInt high, SymInt[] size, *, {}", whole),
          "ops.relight.random_integers(0, high, size).to(dtype)");
  declare(text("randint.low(SymInt low, SymInt high, SymInt[] size, *, {}", whole),
          "ops.relight.random_integers(low, high, size).to(dtype)");
  declare(text("randint.generator(SymInt high, SymInt[] size, *, Generator? generator, {}", whole),
          "torch.randint(high, size, dtype=dtype)");
  declare(text("randint.low_generator(SymInt low, SymInt high, SymInt[] size, *, Generator? generator, {}",
               whole),
          "torch.randint(low, high, size, dtype=dtype)");
  declare(text("randperm.generator(SymInt n, *, Generator? generator, {}", whole),
          "torch.randperm(n, dtype=dtype)");
  declare(text("randint_like(Tensor self, SymInt high, *, {}", like),
          "torch.randint_like(self, 0, high, dtype=dtype)");
  declare(text("randint_like.low_dtype(Tensor self, SymInt low, SymInt high, *, {}", like),
          "torch.randint(low, high, self.size(), dtype=self.dtype if dtype is None else dtype)");
  declare(text("randperm(SymInt n, *, {}", whole), "torch.rand([n], dtype=7).argsort().to(dtype)");
  declare(text("normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, {}",
               kTensorOptions),
          "torch.randn(size, dtype=dtype, layout=layout) * std + mean");
}

void declare_distributions(Table& table) {
  const auto declare = [&](std::string_view head, const char* body) {
    const bool writes = head.find("(a!)") != std::string_view::npos;
    table
        .composite(text("aten::{}, *, Generator? generator=None) -> Tensor{}", head, writes ? "(a!)" : ""),
                   body)
        .impure();
  };
  declare("normal_(Tensor(a!) self, float mean=0., float std=1.",
          "return self.copy_(torch.randn_like(self) * std + mean)");
  declare("exponential_(Tensor(a!) self, float lambd=1.",
          "return self.copy_(torch.log1p(-torch.rand_like(self, dtype=7)) / -lambd)");
  declare("log_normal_(Tensor(a!) self, float mean=1., float std=2.",
          "return self.normal_(mean, std).exp_()");
  declare("cauchy_(Tensor(a!) self, float median=0., float sigma=1.",
          "return self.copy_(torch.tan((torch.rand_like(self, dtype=7) - 0.5) * math.pi) * sigma + median)");
  declare("random_.to(Tensor(a!) self, int to", "return self.copy_(torch.randint(to, self.size()))");
  // A body could not name the parameter `from`.
  declare("random_.from(Tensor(a!) self, int from_, int to",
          "return self.copy_(torch.randint(from_, to, self.size()))");
  declare("uniform(Tensor self, float from_=0., float to=1.",
          "return torch.empty_like(self).uniform_(from_, to)");
  declare("normal_functional(Tensor self, float mean=0., float std=1.",
          "return torch.empty_like(self).normal_(mean, std)");
  declare("exponential(Tensor self, float lambd=1.", "return torch.empty_like(self).exponential_(lambd)");
  declare("bernoulli.Tensor(Tensor self, Tensor p", "return torch.empty_like(self).bernoulli_(p)");
  declare("normal.Tensor_float(Tensor mean, float std=1.", "return torch.randn_like(mean) * std + mean");
  declare("normal.float_Tensor(float mean, Tensor std", "return torch.randn_like(std) * std + mean");
  declare("normal.Tensor_Tensor(Tensor mean, Tensor std", "return torch.randn_like(mean + std) * std + mean");
  declare("bernoulli(Tensor self", "return torch.empty_like(self).bernoulli_(self)");
  declare("bernoulli.p(Tensor self, float p", "return torch.empty_like(self).bernoulli_(p)");
  declare("bernoulli_.float(Tensor(a!) self, float p=0.5",
          "return self.bernoulli_(torch.tensor(p, dtype=7))");
  declare("bernoulli_.Tensor(Tensor(a!) self, Tensor p", R"(
    if not bool(torch.logical_and(p >= 0, p <= 1).all()):
        raise RuntimeError("a probability must be from 0 to 1")
    return self.copy_(torch.rand_like(self, dtype=7) < p))");
  // Without replacement, the categories race each other on exponential clocks.
  declare("multinomial(Tensor self, SymInt num_samples, bool replacement=False", R"(
    weights = self.to(7)
    totals = weights.sum([-1], True)
    if self.dim() not in [1, 2] or not bool(((weights >= 0) & (totals > 0) & totals.isfinite()).all()):
        raise RuntimeError("expected rows of weights that are finite, not negative and not all zero")
    if not replacement:
        return torch.topk(weights / torch.empty_like(weights).exponential_(), num_samples)[1]
    bounds = weights.cumsum(-1)
    draws = torch.rand(self.size()[:-1] + [num_samples], dtype=7) * bounds.narrow(-1, -1, 1)
    return torch.searchsorted(bounds, draws, right=True))");
}

// What torch.nn.init and torch.distributions call.
void declare_helpers(Table& table) {
  const auto declare = [&](const char* name, const char* parameters, const char* call) {
    table
        .composite(text("aten::_no_grad_{}(Tensor(a!) tensor{}) -> Tensor(a!)", name, parameters),
                   text("tensor.detach().{}({})\nreturn tensor", name, call))
        .impure();
  };
  declare("uniform_", ", float a, float b, Generator? generator=None", "a, b");
  declare("normal_", ", float mean, float std, Generator? generator=None", "mean, std");
  declare("fill_", ", float val", "val");
  declare("zero_", "", "");
  table
      .composite("aten::_sample_dirichlet(Tensor self, Generator? generator=None) -> Tensor", R"(
    draws = torch._standard_gamma(self.to(7))
    least, gap = (2.0**-1022, 2.0**-53) if self.dtype == 7 else (2.0**-126, 2.0**-24)
    return (draws / draws.sum([-1], True)).clamp(least, 1.0 - gap).type_as(self))")
      .impure();
}

// Alpha dropout sends dropped values to SELU's lower limit, then restores the mean and the variance.
void declare_dropout(Table& table) {
  table.composite(
      "relight::dropout(Tensor(a) input, float p, bool train, bool by_channel, bool alpha) -> Tensor(a)", R"(
    if not 0.0 <= p or p > 1.0:
        raise RuntimeError("the probability must be from 0 to 1, found {}".format(p))
    if not train or p == 0.0:
        return input
    if p == 1.0:
        return input * 0
    sizes = input.size()[:2] + [1] * (input.dim() - 2) if by_channel else input.size()
    kept = input.new_empty(sizes).bernoulli_(1.0 - p)
    if not alpha:
        return input * (kept / (1.0 - p))
    limit = 1.7580993408473766
    return (input * kept + (kept + (p - 1.0)) * limit) / torch.sqrt((limit * limit * p + 1.0) * (1.0 - p)))");
  for (const auto& [name, flags] : {std::pair{"dropout", "False, False"},
                                    {"feature_dropout", "True, False"},
                                    {"alpha_dropout", "False, True"},
                                    {"feature_alpha_dropout", "True, True"}}) {
    table.composite(text("aten::{}(Tensor input, float p, bool train) -> Tensor", name),
                    text("return ops.relight.dropout(input, p, train, {})", flags));
    table.composite(text("aten::{}_(Tensor(a!) self, float p, bool train) -> Tensor(a!)", name),
                    text("return self.copy_(torch.{}(self, p, train)) if train else self", name));
  }
}

}  // namespace

void declare_random(Table& table) {
  declare_sources(table);
  declare_factories(table);
  declare_distributions(table);
  declare_helpers(table);
  declare_dropout(table);
}

}  // namespace rl::ops
