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

// For each tap and each output along one spatial axis, the input that they meet. Padding is the place after
// the last.
Term tap_places(const Call& call, int64_t axis) {
  const auto setting = [&](size_t index) { return call.integers(index, call.term(0).rank() - 2)[axis - 2]; };
  const int64_t stride = setting(3);
  const Term length = size(call.term(0), axis);
  const Term offsets = iota(size(call.term(1), axis), 1) * setting(5) - setting(4);
  const Term overhang = (size(call.term(1), axis) - 1) * setting(5) - 2 * setting(4);
  if (!call.flag(6)) {
    const Term places = iota((length - 1 - overhang) / stride + 1) * stride + offsets;
    return where(places < 0, length, minimum(places, length));
  }
  const Term spread = iota((length - 1) * stride + overhang + setting(7) + 1) - offsets;
  return where((spread < 0) | (floor_remainder(spread, stride) != 0), length,
               minimum(spread / stride, length));
}

// ONNX Runtime has no convolution in float64, so that multiplies a matrix of patches.
Term convolve_patches(const Call& call) {
  Term patches = call.operand(0);
  const int64_t rank = patches.rank();
  for (int64_t axis = rank - 1; axis >= 2; --axis)
    patches = gather(pad(patches, axis, 0, 1, 0), axis, tap_places(call, axis));
  for (int64_t axis = 3; axis < rank; ++axis) patches = move_axis(patches, 2 * axis - 2, axis);
  const Terms outputs = sizes(patches, rank, patches.rank());
  const Term groups = call.term(8);
  const Term weight = call.operand(1);
  const Term taps = product(sizes(weight, 2, rank));
  const Term grouped = reshape(weight, {groups, size(weight, 0) / groups, size(weight, 1), taps});
  const Term filters = call.flag(6) ? move_axis(grouped, 1, 2) : grouped;
  const Term depth = size(filters, 2) * taps;
  const Term sums = matmul(reshape(filters, {groups, size(filters, 1), depth}),
                           reshape(patches, {size(patches, 0), groups, depth, product(outputs)}));
  Terms shape = {size(patches, 0), groups * size(filters, 1)};
  shape.insert(shape.end(), outputs.begin(), outputs.end());
  const Term result = reshape(sums, shape);
  return call.has(2) ? result + with_trailing_axes(call.operand(2), rank - 2) : result;
}

Results convolution(const Call& call) {
  const Term x = factor(call, 0);
  if (x.dtype() == DType::Float64) return convolve_patches(call);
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
  Term bias;
  if (call.has(3)) {
    const Term mask = with_an_axis(call.term(3));
    bias = mask.dtype() == DType::Bool ? where(mask, zero, -HUGE_VAL) : cast(mask, query.dtype());
  }
  if (!call.flag(call.find("is_causal"))) return bias;
  const Term is_later = iota(size(key, key.rank() - 2)) > iota(size(query, query.rank() - 2), 1);
  return where(is_later, -HUGE_VAL, bias ? bias : zero);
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
