// Softmax and the normalisation layers. An attribute is a float32, so float64 is spelled out.
#include <limits>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

Term softmax(const Call& call, const char* type) {
  return shaped_as_result(call, apply(type, {with_an_axis(call.operand(0))}, {{"axis", call.axis(1)}}));
}

Term ones(const Term& like, const Terms& sizes) { return expand(cast(1, like.dtype()), sizes); }

Term affine(const Term& x, const Term& weight, const Term& bias) {
  const Term scaled = weight ? x * weight : x;
  return bias ? scaled + bias : scaled;
}

Term over_root_mean_square(const Term& x, int64_t first, const Term& epsilon) {
  return x / sqrt(reduce("ReduceMean", binary("Pow", x, 2), axes_between(first, x.rank()), true) + epsilon);
}

Results layer_norm(const Call& call) {
  const Term x = call.operand(0);
  const int64_t first = x.rank() - std::ssize(call[1].items);
  const Term epsilon = call.operand(4);
  if (x.dtype() == DType::Float32 && epsilon.real()) {
    const Term weight = call.has(2) ? call.operand(2) : ones(x, sizes(x, first, x.rank()));
    return apply("LayerNormalization", {x, weight, call.operand(3)},
                 {{"axis", first - x.rank()}, {"epsilon", *epsilon.real()}});
  }
  const Term centred = x - reduce("ReduceMean", x, axes_between(first, x.rank()), true);
  return affine(over_root_mean_square(centred, first, epsilon), call.operand(2), call.operand(3));
}

Results rms_norm(const Call& call) {
  const Term x = call.operand(0);
  const int64_t first = x.rank() - std::ssize(call[1].items);
  const bool is_single = x.dtype() == DType::Float32;
  const double usual =
      is_single ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  const Term epsilon = call.has(3) ? call.operand(3) : usual;
  if (is_single && epsilon.real() && call.has(2) && call.opset >= 23) {
    return apply("RMSNormalization", {x, call.operand(2)},
                 {{"axis", first - x.rank()}, {"epsilon", *epsilon.real()}});
  }
  return affine(over_root_mean_square(x, first, epsilon), call.operand(2), {});
}

Term along_channels(const Call& call, size_t index) {
  return call.has(index) ? with_trailing_axes(call.operand(index), call.term(0).rank() - 2) : Term();
}

Results batch_norm(const Call& call) {
  const Term x = call.operand(0);
  if (call.flag(5) || x.dtype() != DType::Float32) fail("BatchNormalization is for inference in float32");
  const Terms channels = {size(x, 1)};
  const Term weight = call.has(1) ? call.operand(1) : ones(x, channels);
  const Term bias = call.has(2) ? call.operand(2) : ones(x, channels) * 0;
  return apply("BatchNormalization", {x, weight, bias, call.operand(3), call.operand(4)},
               {{"epsilon", call.real(7)}});
}

// Each group is a channel to InstanceNormalization, which more runtimes have than GroupNormalization.
Results group_norm(const Call& call) {
  const Term x = call.operand(0);
  if (x.dtype() != DType::Float32) fail("InstanceNormalization is for float32");
  const Term groups = call.term(1);
  const Term grouped = reshape(x, {size(x, 0), groups, product(sizes(x, 1, x.rank())) / groups});
  const Term normal = apply("InstanceNormalization", {grouped, ones(x, {groups}), ones(x, {groups}) * 0},
                            {{"epsilon", call.real(4)}});
  return affine(reshape(normal, sizes(x)), along_channels(call, 2), along_channels(call, 3));
}

}  // namespace

void add_norms(Lowerings& table) {
  table.add("softmax", [](const Call& c) -> Results { return softmax(c, "Softmax"); });
  table.add("log_softmax", [](const Call& c) -> Results { return softmax(c, "LogSoftmax"); });
  table.add("layer_norm", layer_norm);
  table.add("rms_norm", rms_norm);
  table.add("batch_norm", batch_norm);
  table.add("group_norm", group_norm);
  table.add("relight::channel_affine", [](const Call& c) -> Results {
    return affine(c.operand(0), along_channels(c, 1), along_channels(c, 2));
  });
}

}  // namespace rl::onnx
