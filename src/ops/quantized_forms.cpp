#include "ops/quantized_forms.h"

#include <mutex>
#include <unordered_map>

#include "ir/quantized.h"

namespace rl::ops {
namespace {

// In a body, {x} is the quantized tensor, and {call} is the operator with `plain` in its place.
struct Form {
  std::string_view names;  // each between spaces
  std::string_view body;
};

constexpr Form kForms[] = {
    {" size sym_size stride numel dim len is_contiguous device is_cpu layout ", R"(
     plain = ops.relight.quantized_parts({x})[0]
     return {call})"},
    {" is_quantized ", "return True"},
    {" is_floating_point is_complex ", "return False"},
    {" dtype ", "return ops.relight.quantized_parts({x})[3]"},
    // These only move or choose elements.
    {" alias channel_shuffle clone contiguous cpu detach expand flatten flip index_select narrow permute "
     "pixel_shuffle pixel_unshuffle repeat reshape select slice squeeze t transpose unflatten unsqueeze view "
     "max_pool1d max_pool2d max_pool3d reflection_pad1d reflection_pad2d relu "
     "upsample_nearest1d upsample_nearest2d upsample_nearest3d ",
     R"(
     plain, q_scale, q_zero, q_dtype = ops.relight.quantization({x})
     return ops.relight.quantized({call}, q_scale, q_zero, q_dtype))"},
    {" chunk split split_with_sizes unbind ", R"(
     plain, q_scale, q_zero, q_dtype = ops.relight.quantization({x})
     return [ops.relight.quantized(part, q_scale, q_zero, q_dtype) for part in {call}])"},
    // These average elements.
    {" adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d mean "
     "upsample_bilinear2d ",
     R"(
     plain, q_scale, q_zero, q_dtype = ops.relight.quantization({x})
     return ops.relight.from_levels({call}, q_scale, q_zero, q_dtype))"},
    {" clamp constant_pad_nd gelu hardtanh leaky_relu relu6 threshold ", R"(
     plain = torch.dequantize({x})
     return ops.relight.quantize_as({call}, {x}))"},
    // These spread the integers over their own range.
    {" sigmoid hardsigmoid ", R"(
     plain = torch.dequantize({x})
     return torch.quantize_per_tensor({call}, 1 / 256, ops.relight.lowest_integer({x}.dtype), {x}.dtype))"},
    {" tanh ", R"(
     plain = torch.dequantize({x})
     return torch.quantize_per_tensor({call}, 1 / 128, ops.relight.lowest_integer({x}.dtype) + 128, {x}.dtype))"},
    {" cat ", "return ops.quantized.cat(tensors, dim, None, None)"},
    {" stack ", "return torch.cat([tensor.unsqueeze(dim) for tensor in tensors], dim)"},
    {" assign ", R"(
     levels, q_scale, q_zero, q_dtype = ops.relight.quantization(self)
     new_levels, scale, zero, dtype = ops.relight.quantization(result)
     if scale != q_scale or zero != q_zero or dtype != q_dtype:
         raise RuntimeError("a quantized tensor cannot change its scale or zero point in place")
     ops.relight.assign(levels, new_levels)
     return self)"},
};

bool is_or_starts_with_quantized(const Value& value) {
  return ir::is_quantized(value.is_list() && !value.items().empty() ? value.items()[0] : value);
}

bool takes_tensor_first(const Operator& op) {
  if (op.parameters.empty()) return false;
  const ir::Type& type = *op.parameters[0].type;
  return (type.is(ir::Type::Kind::List) ? *type.elements()[0] : type).is(ir::Type::Kind::Tensor);
}

std::string plain_call(const Operator& op) {
  std::string call = text("ops.{}.{}(plain", op.name.substr(0, op.name.find(':')), op.kind.unqualified());
  for (const ir::Parameter& parameter : std::span(op.parameters).subspan(1))
    call += parameter.keyword_only ? text(", {0}={0}", parameter.name) : ", " + parameter.name;
  return call + ")";
}

std::optional<Operator> make_form(const Operator& op) {
  const bool reinterprets = op.overload == "dtype";
  if (reinterprets || op.name.starts_with("quantized::")) return std::nullopt;
  const std::string name = text(" {} ", op.kind.unqualified());
  for (const Form& form : kForms) {
    if (form.names.find(name) == std::string_view::npos) continue;
    Operator composite = op;
    static_cast<Behaviour&>(composite) = {.form = Operator::Form::Composite};
    composite.body = fmt::format(fmt::runtime(form.body), fmt::arg("x", op.parameters[0].name),
                                 fmt::arg("call", plain_call(op)));
    return composite;
  }
  return std::nullopt;
}

const std::optional<Operator>& quantized_form(const Operator& op) {
  struct Cache {
    std::mutex mutex;
    std::unordered_map<const Operator*, std::optional<Operator>> forms;
  };
  // Never destroyed, since a model may outlive static objects.
  static Cache& cache = *new Cache;
  const std::lock_guard lock(cache.mutex);
  const auto found = cache.forms.find(&op);
  return (found != cache.forms.end() ? found : cache.forms.emplace(&op, make_form(op)).first)->second;
}

}  // namespace

const Operator& form_for(const Operator& op, Args args) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (!is_or_starts_with_quantized(args[i])) continue;
    if (i == 0 && takes_tensor_first(op)) {
      if (const std::optional<Operator>& form = quantized_form(op)) return *form;
    }
    if (op.form == Operator::Form::Kernel || op.form == Operator::Form::View)
      fail("a quantized tensor is not supported here; dequantize it first");
  }
  return op;
}

}  // namespace rl::ops
