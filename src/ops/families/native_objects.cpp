// Making and reading PyTorch's packed weights, which stay in the form in which an archive saves them.
// A plan folds these functions, so it prepares each weight once.
#include "base/convert.h"
#include "ir/opaque.h"
#include "ir/quantized.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// A copy whose tensors share their elements, and their packings, until one is written.
Value detached(const Value& value) {
  if (value.is_sequence()) return map_items(value, &detached);
  if (ir::is_quantized(value)) {
    ir::Quantized copy = ir::quantized_of(value);
    copy.levels = detached(copy.levels);
    return ir::to_value(copy);
  }
  if (!value.is_tensor()) return value;
  const Tensor& tensor = value.tensor();
  if (tensor.offset() != 0 || !TensorSpec(tensor).is_dense()) return converted(tensor, tensor.dtype());
  return tensor.with_storage(tensor.storage().snapshot());
}

const ir::NativeObject& native_of(const Value& value, std::string_view name_ending) {
  const auto* native = value.capsule<ir::NativeObject>();
  if (!native || !native->class_name.ends_with(name_ending))
    fail("expected a {}, found {}", name_ending, native ? native->class_name : to_string(value.kind()));
  return *native;
}

const Value& part(const Value& sequence, size_t index) {
  if (index >= sequence.items().size())
    fail("packed weights need at least {} parts here, but have {}", index + 1, sequence.items().size());
  return sequence.items()[index];
}

Value make_native(Args args) {
  return Value(Ref<Capsule>(
      make_ref<ir::NativeObject>("__torch__.torch.classes." + args.string(0), detached(args[1]))));
}

Value native_state(Args args) { return detached(native_of(args[0], args.string(1)).state); }

// The levels, a vector of one scale or of one for each channel, and the bias. Floats have no scales.
Values weights_of(const Value& weight, const Value& bias) {
  if (weight.is_tensor()) return {detached(weight), Value(), detached(bias)};
  const ir::Quantized quantized = ir::quantized_of(weight);
  const Tensor scales = quantized.scale.is_tensor() ? converted(quantized.scale.tensor(), DType::Float32)
                                                    : Tensor::empty(DType::Float32, {1});
  if (!quantized.scale.is_tensor())
    *scales.mutable_data<float>() = static_cast<float>(quantized.scale.to_float());
  return {detached(quantized.levels), scales.view({scales.numel()}, {1}, 0), detached(bias)};
}

Value packed_linear(Args args) {
  const Value& state = native_of(args[0], "LinearPackedParamsBase").state;
  return Value::tuple(weights_of(part(state, 0), part(state, 1)));
}

Value packed_embedding(Args args) {
  const Value& state = native_of(args[0], "EmbeddingPackedParamsBase").state;
  return Value::tuple(weights_of(part(part(state, 1), 0), Value()));
}

Value packed_cell(Args args) {
  const Value& state = native_of(args[0], "CellParamsBase").state;
  const std::string& variety = part(state, 0).string();
  if (variety != "quantized_dynamic" && variety != "quantized_fp16")
    fail("the cell's weights are '{}', expected 'quantized_dynamic' or 'quantized_fp16'", variety);
  const Values& flags = part(state, 3).items();
  const Value& layers = part(state, 4);
  return Value::tuple({part(layers, 0), part(layers, 1), !flags.empty() && flags[0].to_int() != 0});
}

// A convolution's settings are: the number of axes; its strides, paddings, dilations and output paddings;
// the groups; and whether it is transposed.
struct SavedConvolution {
  Value weight;
  Value bias;
  Values settings;
};

void append_elements(Values& settings, const Value& tensor) {
  const Tensor integers = converted(tensor.tensor(), DType::Int64);
  settings.insert(settings.end(), integers.data<int64_t>(), integers.data<int64_t>() + integers.numel());
}

// The first version has a tensor for each setting, and no transposed convolution.
SavedConvolution read_first_version(const Value& state) {
  const size_t axes = part(state, 2).items().size();
  SavedConvolution saved{part(state, 0), part(state, 1), {axes}};
  for (const size_t index : {2, 3, 4}) {
    for (const Value& tensor : part(state, index).items()) append_elements(saved.settings, tensor);
  }
  saved.settings.insert(saved.settings.end(), axes, 0);
  append_elements(saved.settings, part(state, 5));
  saved.settings.emplace_back(0);
  return saved;
}

SavedConvolution read_convolution(const Value& state) {
  const Value& version = part(state, 0);
  if (ir::is_quantized(version)) return read_first_version(state);
  if (identical(version, 3))
    return {part(part(state, 2), 1), part(part(state, 2), 2), part(state, 1).items()};
  if (!identical(version, "2")) fail("the packed convolution's version is not 1, 2 or 3");
  const Values& optional = part(state, 2).items();
  SavedConvolution saved{part(part(state, 1), 1), optional.empty() ? Value() : optional[0]};
  append_elements(saved.settings, part(part(state, 1), 0));
  return saved;
}

Value packed_convolution(Args args) {
  const SavedConvolution saved = read_convolution(native_of(args[0], "dPackedParamsBase").state);
  const int64_t axes = saved.settings.empty() ? 0 : saved.settings[0].to_int();
  if (axes < 2 || axes > 3 || std::ssize(saved.settings) != 4 * axes + 3)
    fail("a packed convolution with {} axes cannot have {} settings", axes, saved.settings.size());
  Values parts = weights_of(saved.weight, saved.bias);
  auto next = saved.settings.begin() + 1;
  for (int list = 0; list < 4; ++list, next += axes) parts.push_back(Value::list({next, next + axes}));
  parts.insert(parts.end(), {next[0], next[1].to_int() != 0});
  return Value::tuple(std::move(parts));
}

Value unpack_convolution(Args args) {
  const SavedConvolution saved = read_convolution(native_of(args[0], "dPackedParamsBase").state);
  return detached(Value::tuple({saved.weight, saved.bias}));
}

}  // namespace

void declare_native_objects(Table& table) {
  table.function("relight::native(str name, Any state) -> Any", make_native);
  table.function("relight::native_state(Any native, str name) -> Any", native_state);
  table.function("relight::packed_linear(Any packed) -> (Tensor, Tensor?, Tensor?)", packed_linear);
  table.function("relight::packed_embedding(Any packed) -> (Tensor, Tensor, NoneType)", packed_embedding);
  table.function("relight::packed_cell(Any packed) -> (Any input, Any hidden, bool reduce_range)",
                 packed_cell);
  table.function(
      "relight::packed_convolution(Any packed) -> (Tensor, Tensor, Tensor?, int[] stride, int[] padding, int[] dilation, int[] output_padding, int groups, bool transposed)",
      packed_convolution);
  for (const char* name : {"conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d"}) {
    table.function(text("quantized::{}_unpack(Any packed_weights) -> (Tensor, Tensor?)", name),
                   unpack_convolution);
  }
}

}  // namespace rl::ops
