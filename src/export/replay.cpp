#include "export/replay.h"

#include <cmath>
#include <complex>

#include "base/convert.h"
#include "base/dict.h"
#include "export/lower.h"
#include "ops/scalars.h"
#include "runtime/session.h"

namespace rl::layers {
namespace {

bool are_close(const Tensor& got, const Tensor& wanted) {
  if (got.dtype() != wanted.dtype() || got.sizes() != wanted.sizes()) return false;
  if (is_integral(got.dtype())) {
    const Tensor a = converted(got, DType::Int64);
    const Tensor b = converted(wanted, DType::Int64);
    return std::equal(a.data<int64_t>(), a.data<int64_t>() + a.numel(), b.data<int64_t>());
  }
  const DType wide = is_complex(got.dtype()) ? DType::Complex128 : DType::Float64;
  const Tensor a = converted(got, wide);
  const Tensor b = converted(wanted, wide);
  const std::span<const double> expected(b.data<double>(), b.numel() * (is_complex(wide) ? 2 : 1));
  double scale = 1e-3;
  for (const double number : expected)
    scale = std::isfinite(number) ? std::max(scale, std::abs(number)) : scale;
  // The same kernels run, but on other strides they may add in another order.
  const double allowed = scale * (element_size(got.dtype()) == 2 ? 5e-2 : 1e-3);
  return std::equal(expected.begin(), expected.end(), a.data<double>(), [&](double x, double y) {
    return x == y || std::abs(x - y) <= allowed || (std::isnan(x) && std::isnan(y));
  });
}

bool agree(const Value& got, const Value& wanted) {
  if (got.kind() != wanted.kind()) return false;
  if (got.is_tensor()) return are_close(got.tensor(), wanted.tensor());
  if (got.is_float())
    return are_close(ops::scalar_tensor(got, DType::Float64), ops::scalar_tensor(wanted, DType::Float64));
  if (got.is_sequence()) return std::ranges::equal(got.items(), wanted.items(), agree);
  if (!got.is_dict()) return identical(got, wanted);
  return std::ranges::equal(got.dict().entries(), wanted.dict().entries(), [](const auto& a, const auto& b) {
    return identical(a.first, b.first) && agree(a.second, b.second);
  });
}

}  // namespace

void replay(Graph& graph, const exporting::Request& request, const Values& results) {
  const archive::Archive model = lower(graph);
  runtime::Session session(model.unit, model.root, {.threads = request.threads, .optimize = false});
  runtime::Entry& entry = session.entry(*ir::class_of(model.root.object()).find_method("forward"), "");
  const bool is_random = graph.is_random;
  if (is_random)
    graph.notes.emplace_back("the model draws random numbers, so its results cannot be compared");
  for (size_t index = 0; index < results.size(); ++index) {
    Values arguments = request.examples[index];
    arguments.insert(arguments.begin(), model.root);
    Value result;
    try {
      result = session.call(entry, arguments);
    } catch (const Error& error) {
      fail("cannot export: the graph fails on example {}: {}", index + 1, error.what());
    }
    if (!is_random && !agree(result, results[index]))
      fail("cannot export: on example {} the graph's result is not the model's", index + 1);
  }
}

}  // namespace rl::layers
