// Tensors from numbers, and numbers from tensors.
#include <algorithm>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

Results arange(const Call& call) {
  if (call.op->overload != "start_step") fail("a range needs a start and a step");
  const Terms given = {call.term(0), call.term(1), call.term(2)};
  if (std::ranges::all_of(given, [](const Term& x) { return x.dtype() == DType::Int64; }))
    return node("Range", given, 1);
  // ONNX's Range may add the step up, which gathers rounding.
  const auto real = [&](size_t index) { return cast(given[index], DType::Float64); };
  const Term count = cast(ceil((real(1) - real(0)) / real(2)), DType::Int64);
  const DType exact = is_integral(call.result.dtype) ? DType::Int64 : DType::Float64;
  return cast(given[0], exact) + cast(iota(count), exact) * cast(given[2], exact);
}

// Each half counts from its own end, so that both ends are exact.
Results linspace(const Call& call) {
  const auto bound = [&](size_t index) {
    const Term x = cast(call.term(index), DType::Float64);
    return is_integral(call.result.dtype) ? trunc(x) : x;
  };
  const Term count = call.term(2);
  const Term places = iota(count);
  const Term step = (bound(1) - bound(0)) / cast(maximum(count - 1, 1), DType::Float64);
  return where(places < maximum(count / 2, 1), bound(0) + step * cast(places, DType::Float64),
               bound(1) - step * cast(count - 1 - places, DType::Float64));
}

Term literal(const Argument& data, DType dtype) {
  if (data.kind != Argument::Kind::List) return cast(data.term, dtype);
  Terms rows;
  for (const Argument& item : data.items) rows.push_back(literal(item, dtype));
  return rows.empty() ? cast(vector_of(Sizes()), dtype) : stack(rows, 0);
}

Term random_like(const char* type, const Term& model, DType dtype) {
  return node(type, {cast(model, DType::Float32)}, {dtype, model.sizes()}, {{"dtype", type_code(dtype)}});
}

Results random_integers(const Call& call) {
  const Term uniform =
      random_like("RandomUniformLike", expand(cast(0, DType::Float32), call.terms(2)), DType::Float64);
  const Term count = call.term(1) - call.term(0);
  return call.term(0) + minimum(cast(uniform * cast(count, DType::Float64), DType::Int64), count - 1);
}

Results size_of(const Call& call) {
  if (!call.has(1)) fail("ONNX gives sizes one at a time");
  return size(call.term(0), call.axis(1));
}

}  // namespace

void add_creation(Lowerings& table) {
  table.add_linear("full", 0b10, [](const Call& c) -> Results { return expand(c.converted(1), c.terms(0)); });
  table.add_linear("full_like", 0b11,
                   [](const Call& c) -> Results { return expand(c.converted(1), sizes(c.term(0))); });
  table.add("arange", arange);
  table.add("linspace", linspace);
  table.add_linear("tensor as_tensor", 0b1,
                   [](const Call& c) -> Results { return literal(c[0], c.result.dtype); });
  table.add("relight::uniform_like", [](const Call& c) -> Results {
    return random_like("RandomUniformLike", c.term(0), working_dtype(c.result.dtype));
  });
  table.add("relight::normal_like", [](const Call& c) -> Results {
    return random_like("RandomNormalLike", c.term(0), working_dtype(c.result.dtype));
  });
  table.add("relight::random_integers", random_integers);

  table.add_linear("size sym_size", 0b1, size_of);
  table.add_linear("numel", 0b1, [](const Call& c) -> Results { return product(sizes(c.term(0))); });
  table.add("Int Float Bool IntImplicit FloatImplicit ScalarImplicit item _local_scalar_dense is_nonzero",
            [](const Call& c) -> Results { return reshape(c.term(0), {}); });
}

}  // namespace rl::onnx
