// Matrix products, convolutions and attention.
#include <cmath>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

// Runtimes multiply in float16 themselves, and widening it would double the work on a GPU.
Term factor(const Call& call, size_t index) {
  return call.result.dtype == DType::Float16 ? call.converted(index) : call.operand(index);
}

Term transposed(const Term& x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

Results linear(const Call& call) {
  const Term x = factor(call, 0);
  const Term weight = factor(call, 1);
  const Term bias = factor(call, 2);
  if (x.rank() == 2 && weight.rank() == 2 && is_floating(x.dtype()))
    return node("Gemm", {x, weight, bias}, 2, {{"transB", 1}});
  const Term product = matmul(x, weight.rank() == 2 ? transposed(weight) : weight);
  return bias ? product + bias : product;
}

Results convolution(const Call& call) {
  const Term x = factor(call, 0);
  const int64_t count = x.rank() - 2;
  Sizes pads = call.integers(4, count);
  for (int64_t axis = 0; axis < count; ++axis) pads.push_back(pads[axis]);
  Expression conv{"Conv",
                  {x, factor(call, 1), factor(call, 2)},
                  {{"strides", call.integers(3, count)},
                   {"pads", pads},
                   {"dilations", call.integers(5, count)},
                   {"group", call.integer(8)}}};
  if (call.flag(6)) {
    conv.type = "ConvTranspose";
    conv.attributes.emplace_back("output_padding", call.integers(7, count));
  }
  return results_of(conv, {{x.dtype(), call.result.sizes}});
}

// Repeats each head of a key or a value for the queries that share it.
Term for_each_head(const Term& shared, const Term& query) {
  const int64_t axis = shared.rank() - 3;
  const Term heads = size(query, query.rank() - 3);
  const Term group = heads / size(shared, axis);
  return group.integer() == 1 ? shared : gather(shared, axis, iota(heads) / group);
}

// What to add to the scores, if anything.
Term score_bias(const Call& call, const Term& query, const Term& key) {
  const Term zero = cast(0, query.dtype());
  if (call.flag(call.find("is_causal")))
    return where(iota(size(key, key.rank() - 2)) > iota(size(query, query.rank() - 2), 1), -HUGE_VAL, zero);
  if (!call.has(3)) return {};
  const Term mask = with_an_axis(call.term(3));
  return mask.dtype() == DType::Bool ? where(mask, zero, -HUGE_VAL) : cast(mask, query.dtype());
}

Results attention(const Call& call) {
  const size_t dropout = call.find("dropout_p");
  if (call.has(dropout) && call.real(dropout) != 0) fail("attention with dropout has no single form");
  const Term query = call.operand(0);
  const bool shares_heads = call.flag(call.find("enable_gqa"));
  const Term key = shares_heads ? for_each_head(call.operand(1), query) : call.operand(1);
  const Term value = shares_heads ? for_each_head(call.operand(2), query) : call.operand(2);
  const Term width = cast(maximum(size(query, query.rank() - 1), 1), query.dtype());
  const Term usual_scale = width.real() ? Term(1 / std::sqrt(*width.real())) : 1 / sqrt(width);
  const Term scale = call.has(call.find("scale")) ? call.operand(call.find("scale")) : usual_scale;
  const Term scores = matmul(query, transposed(key)) * scale;
  const Term bias = score_bias(call, query, key);
  const Term mixed = matmul(apply("Softmax", {bias ? scores + bias : scores}), value);
  if (!call.has(3)) return mixed;
  // A query that may see no key gives zeros, where the softmax gave NaNs.
  return where(any(bias != -HUGE_VAL, {bias.rank() - 1}, true), mixed, 0);
}

}  // namespace

Term matmul(const Term& a, const Term& b) {
  const int64_t longer = std::max(a.rank(), b.rank());
  return node("MatMul", {a, b}, std::min(a.rank(), b.rank()) == 1 ? longer - 1 : longer);
}

void add_products(Lowerings& table) {
  table.add("linear", linear);
  table.add("matmul bmm relight::broadcast_matmul",
            [](const Call& c) -> Results { return matmul(factor(c, 0), factor(c, 1)); });
  table.add("convolution", convolution);
  table.add("scaled_dot_product_attention relight::attention", attention);
}

}  // namespace rl::onnx
