#include "kernels/attention.h"

#include <cmath>

#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

enum AttentionParameter : size_t { kQuery, kKey, kValue, kMask, kIsCausal, kScale, kEnableGqa };

Shape batch_of(const TensorSpec& matrices) { return {matrices.sizes.begin(), matrices.sizes.end() - 2}; }

Shape batch_of_matrices(Shape batch, Dim rows, Dim columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

// The batch of a key or a value, once its heads are repeated to match the query's.
Shape batch_for_query(Args args, AttentionParameter parameter) {
  const TensorSpec query = args.spec(kQuery);
  const TensorSpec shared = args.spec(parameter);
  Shape batch = batch_of(shared);
  if (!args.flag(kEnableGqa)) return batch;
  if (query.rank() < 3 || shared.rank() < 3) {
    fail("enable_gqa needs an axis of heads, but the shapes are {} and {}", query.sizes, shared.sizes);
  }
  if (shared.size(-3) == query.size(-3)) return batch;
  if (shared.size(-3) == 0 || query.size(-3) % shared.size(-3) != 0) {
    fail("{} key or value heads do not divide {} query heads", shared.size(-3), query.size(-3));
  }
  batch.back() = query.size(-3);
  return batch;
}

void check_attention_operands(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value) {
  if (!is_floating(query.dtype) || key.dtype != query.dtype || value.dtype != query.dtype) {
    fail("query, key and value must have one floating dtype, but have {}, {} and {}", query.dtype, key.dtype,
         value.dtype);
  }
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2) {
    fail("query, key and value need two dimensions or more, but are {}, {} and {}", query.sizes, key.sizes,
         value.sizes);
  }
  if (query.size(-1) != key.size(-1)) {
    fail("query {} does not fit key {}: the last dimensions differ", query.sizes, key.sizes);
  }
  if (key.size(-2) != value.size(-2)) {
    fail("key {} does not fit value {}: the lengths differ", key.sizes, value.sizes);
  }
}

void check_attention_mask(Args args, const Shape& scores) {
  if (args.flag(kIsCausal)) fail("attn_mask and is_causal cannot both be given");
  const TensorSpec mask = args.spec(kMask);
  const DType dtype = args.spec(kQuery).dtype;
  if (mask.dtype != DType::Bool && mask.dtype != DType::Float32 && mask.dtype != dtype) {
    fail("attn_mask must be bool, float32 or the query's {}, but is {}", dtype, mask.dtype);
  }
  check_broadcasts_to(mask.sizes, scores);
}

// PyTorch's fused kernel lays its result out like the query. A query that is a transposed view thus
// gives a result that transposes back with no copy, and models view() it so.
bool result_follows_query(const TensorSpec& query, const Shape& result) {
  return query.sizes == result && query.stride(-1) == 1;
}

Specs attention_rule(Args args) {
  const TensorSpec query = args.spec(kQuery);
  const TensorSpec key = args.spec(kKey);
  const TensorSpec value = args.spec(kValue);
  check_attention_operands(query, key, value);
  const Shape score_batch = broadcast(batch_of(query), batch_for_query(args, kKey));
  if (args.has(kMask))
    check_attention_mask(args, batch_of_matrices(score_batch, query.size(-2), key.size(-2)));
  const Shape batch = broadcast(score_batch, batch_for_query(args, kValue));
  const Shape result = batch_of_matrices(batch, query.size(-2), value.size(-1));
  if (!result_follows_query(query, result)) return TensorSpec(query.dtype, result);
  Sizes order = query.memory_order();
  order.erase_at(std::find(order.begin(), order.end(), query.rank() - 1) - order.begin());
  order.push_back(query.rank() - 1);
  return TensorSpec::in_order(query.dtype, result, order);
}

// Checks the arguments whichever way they go from here.
Value fits_kernel(Args args) { return attention_rule(args).front().dtype != DType::Float64; }

Tensor with_adjacent_columns(const Tensor& tensor, DType dtype, Steps& steps) {
  const bool adjacent = tensor.size(-1) == 1 || tensor.stride(-1) == 1;
  return adjacent && tensor.dtype() == dtype ? tensor : steps.contiguous(tensor, dtype);
}

// The mask with two dimensions or more, and a column for each key.
Tensor arrange_mask(const Tensor& mask, int64_t keys, Steps& steps) {
  Sizes sizes = mask.sizes();
  Sizes strides = mask.strides();
  while (sizes.size() < 2) {
    sizes.insert_at(0, 1);
    strides.insert_at(0, 0);
  }
  if (sizes.back() != keys) strides.back() = 0;
  sizes.back() = keys;
  const DType dtype = mask.dtype() == DType::Bool ? DType::Bool : DType::Float32;
  return with_adjacent_columns(mask.view(sizes, strides, mask.offset()), dtype, steps);
}

kernels::MatrixBatch matrices_of(const Tensor& tensor, const Sizes& batch) {
  const auto stride = [&](int64_t axis) {
    return tensor.rank() + axis < 0 || tensor.size(axis) == 1 ? 0 : tensor.stride(axis);
  };
  kernels::MatrixBatch matrices{.row_stride = stride(-2)};
  for (int64_t axis = -std::ssize(batch) - 2; axis < -2; ++axis) matrices.strides.push_back(stride(axis));
  if (tensor.rank() > 2) matrices.group = batch.back() / tensor.size(-3);
  return matrices;
}

kernels::Attention describe(Args args, const Tensor& query, const Tensor& key, const Tensor& value,
                            const Tensor& output) {
  const Sizes batch(output.sizes().begin(), output.sizes().end() - 2);
  const int64_t width = query.size(-1);
  const double scale = args.has(kScale) ? args.real(kScale) : 1 / std::sqrt(std::max<double>(width, 1));
  return {.batch = batch,
          .queries = query.size(-2),
          .keys = key.size(-2),
          .width = width,
          .value_width = value.size(-1),
          .scale = static_cast<float>(scale),
          .mask_kind = args.flag(kIsCausal) ? kernels::MaskKind::Causal : kernels::MaskKind::None,
          .query = matrices_of(query, batch),
          .key = matrices_of(key, batch),
          .value = matrices_of(value, batch),
          .output = matrices_of(output, batch)};
}

void bind_attention(Args args, Outputs outputs, Steps& steps, float blind_result) {
  const Tensor query = with_adjacent_columns(args.tensor(kQuery), DType::Float32, steps);
  const Tensor key = with_adjacent_columns(args.tensor(kKey), DType::Float32, steps);
  const Tensor value = with_adjacent_columns(args.tensor(kValue), DType::Float32, steps);
  const Tensor& result = outputs[0];
  const bool widened = result.dtype() != DType::Float32;
  const Tensor output = widened ? steps.temporary({DType::Float32, ir::to_shape(result.sizes())}) : result;
  kernels::Attention attention = describe(args, query, key, value, output);
  attention.blind_result = attention.keys == 0 ? 0 : blind_result;  // a sum over no keys is zero
  Tensor mask;
  if (args.has(kMask)) {
    mask = arrange_mask(args.tensor(kMask), attention.keys, steps);
    attention.mask = matrices_of(mask, attention.batch);
    attention.mask_kind =
        mask.dtype() == DType::Bool ? kernels::MaskKind::Boolean : kernels::MaskKind::Additive;
  }
  steps.add([=] {
    kernels::attend(attention, {query.data<float>(), key.data<float>(), value.data<float>(),
                                mask ? mask.data() : nullptr, output.mutable_data<float>()});
  });
  if (widened) steps.copy(output, result);
}

void declare_attention_parts(Table& table) {
  const std::string parameters =
      "(Tensor query, Tensor key, Tensor value, Tensor? mask, bool is_causal, float? scale, bool enable_gqa)";
  // Where a query's keys are all hidden, PyTorch's operator gives zeros, and a softmax spelled out NaNs.
  for (const auto& [name, blind_result] :
       {std::pair("attention", 0.0F), std::pair("softmax_attention", NAN)}) {
    table.kernel(text("relight::{}{} -> Tensor", name, parameters), attention_rule,
                 [result = blind_result](Args args, Outputs outputs, Steps& steps) {
                   bind_attention(args, outputs, steps, result);
                 });
  }
  table.function("relight::attention_fits_kernel" + parameters + " -> bool", fits_kernel).symbolic();
  table.composite(
      "relight::attention_scores(Tensor query, Tensor key, Tensor? mask, bool is_causal, float? scale) -> Tensor",
      R"(
      factor = float(max(query.size(-1), 1)) ** -0.5
      if scale is not None:
          factor = scale
      scores = torch.matmul(query * factor, key.transpose(-2, -1))
      if is_causal:
          later = torch.arange(key.size(-2)) > torch.arange(query.size(-2)).unsqueeze(1)
          scores = scores.masked_fill(later, float("-inf"))
      if mask is not None:
          if mask.dtype == torch.bool:
              scores = scores.masked_fill(torch.logical_not(mask), float("-inf"))
          else:
              scores = (scores + mask).to(query.dtype)
      return scores
      )");
  table.composite("relight::repeat_heads(Tensor shared, Tensor query) -> Tensor", R"(
      if shared.size(-3) == query.size(-3):
          return shared
      sizes = shared.size()
      groups = sizes[:-2] + [query.size(-3) // shared.size(-3)] + sizes[-2:]
      return shared.unsqueeze(-3).expand(groups).flatten(-4, -3)
      )");
}

void declare_scaled_dot_product(Table& table) {
  // PyTorch applies dropout_p whether or not the model is training.
  table.composite(
      "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor",
      R"(
      fits = ops.relight.attention_fits_kernel(query, key, value, attn_mask, is_causal, scale, enable_gqa)
      if fits and dropout_p == 0.:
          return ops.relight.attention(query, key, value, attn_mask, is_causal, scale, enable_gqa)
      if enable_gqa:
          key = ops.relight.repeat_heads(key, query)
          value = ops.relight.repeat_heads(value, query)
      scores = ops.relight.attention_scores(query, key, attn_mask, is_causal, scale)
      weights = torch._safe_softmax(scores, -1)
      return torch.matmul(torch.dropout(weights, dropout_p, dropout_p != 0.), value)
      )");
  table.composite(
      "aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> (Tensor output, Tensor logsumexp)",
      R"(
      output = torch.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale=scale)
      dtype = torch.float64 if query.dtype == torch.float64 else torch.float32
      scores = ops.relight.attention_scores(query.to(dtype), key.to(dtype), attn_mask, is_causal, scale)
      totals = torch.logsumexp(scores, [-1])
      return output, totals.masked_fill(totals == float("-inf"), 0.)
      )");
}

// The fused operators that nn.MultiheadAttention and nn.TransformerEncoderLayer call for inference.
void declare_transformer_layers(Table& table) {
  // Here a mask hides where it is not zero, and mask_type 1 marks padding, as [batch, length].
  table.composite(
      "aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, int? mask_type=None) -> (Tensor, Tensor)",
      R"(
      if query.dim() != 3 or query.size(2) != embed_dim or key.size() != query.size() or value.size() != query.size():
          raise RuntimeError("query, key and value must all be [batch, length, {}], but are {}, {} and {}".format(
              embed_dim, query.size(), key.size(), value.size()))
      if query is key and key is value:
          parts = torch.linear(query, qkv_weight, qkv_bias).chunk(3, 2)
      else:
          matrices = qkv_weight.chunk(3)
          biases = qkv_bias.chunk(3)
          parts = [torch.linear(query, matrices[0], biases[0]), torch.linear(key, matrices[1], biases[1]),
                   torch.linear(value, matrices[2], biases[2])]
      heads = [query.size(0), query.size(1), num_head, embed_dim // num_head]
      q = parts[0].reshape(heads).transpose(1, 2)
      k = parts[1].reshape(heads).transpose(1, 2)
      v = parts[2].reshape(heads).transpose(1, 2)
      seen: Optional[Tensor] = None
      if mask is not None:
          kept = torch.logical_not(mask)
          if kept.dim() == 2:
              if mask_type is None:
                  raise RuntimeError("a mask of two dimensions needs a mask_type")
              if mask_type == 1:
                  kept = kept.unsqueeze(1).unsqueeze(1)
          seen = kept
      weights: Optional[Tensor] = None
      if need_weights:
          each = torch.softmax(ops.relight.attention_scores(q, k, seen, False, None), -1)
          mixed = torch.matmul(each, v)
          weights = each.mean([1]) if average_attn_weights else each
      else:
          mixed = torch.scaled_dot_product_attention(q, k, v, seen)
      output = torch.linear(mixed.transpose(1, 2).reshape(query.size()), proj_weight, proj_bias)
      return output, unchecked_cast(Tensor, weights)
      )");
  // There are no nested tensors. With this answer nn.TransformerEncoder passes its padding mask to each
  // layer, as it does when gradients are on.
  table.composite("aten::_nested_tensor_from_mask_left_aligned(Tensor t, Tensor mask) -> bool",
                  "return False");
  table.composite(
      "aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, float eps, Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None) -> Tensor",
      R"(
      x = torch.layer_norm(src, [embed_dim], norm_weight_1, norm_bias_1, eps) if norm_first else src
      attended, _ = torch._native_multi_head_attention(
          x, x, x, embed_dim, num_heads, qkv_weight, qkv_bias, proj_weight, proj_bias, mask, False, True, mask_type)
      residual = attended + src
      if norm_first:
          x = torch.layer_norm(residual, [embed_dim], norm_weight_2, norm_bias_2, eps)
      else:
          residual = torch.layer_norm(residual, [embed_dim], norm_weight_1, norm_bias_1, eps)
          x = residual
      x = torch.linear(x, ffn_weight_1, ffn_bias_1)
      x = torch.gelu(x) if use_gelu else torch.relu(x)
      x = torch.linear(x, ffn_weight_2, ffn_bias_2) + residual
      return x if norm_first else torch.layer_norm(x, [embed_dim], norm_weight_2, norm_bias_2, eps)
      )");
}

}  // namespace

void declare_attention(Table& table) {
  declare_attention_parts(table);
  declare_scaled_dot_product(table);
  declare_transformer_layers(table);
}

}  // namespace rl::ops
