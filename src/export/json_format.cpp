// What the layer graph's writer and its reader must agree on.
#include <libdeflate.h>

#include "base/convert.h"
#include "export/json.h"

namespace rl::layers {
namespace {

// Saved files rely on these, so none may change. docs/layer-graph.md defines them, and a test runs each.
constexpr std::string_view kOwnOperators[] = {
    "attention",        "broadcast_matmul",     "channel_affine",  "index",
    "index_put",        "materialize",          "normal_like",     "pad_from_inside",
    "quantize_dynamic", "quantized_recurrence", "random_integers", "scatter",
    "single",           "uniform_like",         "where_nonzero"};

}  // namespace

bool is_in_json_format(const ops::Operator& op) {
  if (op.variadic || std::ranges::any_of(op.parameters, &ir::Parameter::written)) return false;
  if (op.name.starts_with("gradient::")) return false;
  return !op.name.starts_with("relight::") || std::ranges::count(kOwnOperators, op.kind.unqualified()) > 0;
}

std::string checksum_of(const std::map<std::string, Tensor>& tensors) {
  uint32_t checksum = 0;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.numel() == 0) continue;
    const Tensor dense = tensor.is_contiguous() ? tensor : converted(tensor, tensor.dtype());
    checksum = libdeflate_crc32(checksum, dense.data(), dense.numel() * element_size(dense.dtype()));
  }
  return text("{:08x}", checksum);
}

}  // namespace rl::layers
