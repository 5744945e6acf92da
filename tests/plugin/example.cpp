// A plugin with one operator of each form.
#include <relight/plugin.h>

namespace {

using relight::Span;
using relight::Tensor;
using relight::Value;

std::vector<relight::TensorSpec> like_input(Span<Value> arguments) {
  const Tensor x = arguments[0].to_tensor();
  return {{x.dtype(), {x.shape().begin(), x.shape().end()}}};
}

void scale(Span<Value> arguments, Span<Tensor> results) {
  const float* x = arguments[0].to_tensor().data<float>();
  const auto by = static_cast<float>(arguments[1].to_float());
  auto* y = results[0].mutable_data<float>();
  for (int64_t i = 0; i < results[0].numel(); ++i) y[i] = x[i] * by;
}

Value positives(Span<Value> arguments) {
  const Tensor x = arguments[0].to_tensor().copy();
  std::vector<float> kept;
  for (const float element : std::span(x.data<float>(), x.numel())) {
    if (element > 0) kept.push_back(element);
  }
  return Tensor::borrow(kept.data(), {std::ssize(kept)}).copy();
}

}  // namespace

void relight_register_operators() {
  relight::register_operator("example::scale(Tensor x, float by) -> Tensor", like_input, scale);
  relight::register_operator("example::positives(Tensor x) -> Tensor", positives);
}
