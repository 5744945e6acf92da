#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/convert.h"
#include "ops/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

using kernels::LaneCode;
using Channels = std::vector<double>;

const Symbol kConvolution{"aten::convolution"};

// Positions among the arguments of aten::linear and aten::convolution.
enum Argument : uint8_t {
  kInput,
  kWeight,
  kBias,
  kStride,
  kPadding,
  kDilation,
  kTransposed,
  kOutputPadding,
  kGroups
};

bool is_producer(const ir::Node& node) {
  if (node.kind != kLinear && node.kind != kConvolution) return false;
  if (!is_float32(node.inputs[kInput]) || !is_float32(node.inputs[kWeight]) || !is_float32(node.output()))
    return false;
  const ir::Var* bias = node.inputs[kBias];
  const ir::TensorSpec& weight = spec_of(node.inputs[kWeight]);
  if (!is_none(bias) && !(is_float32(bias) && spec_of(bias).sizes == ir::Shape{weight.size(0)})) return false;
  return node.kind == kLinear ? weight.rank() == 2 : !ir::constant_of(node.inputs[kTransposed])->to_bool();
}

// The elements of a constant that has one, or `count`, if they are all finite.
std::optional<Channels> channel_values(const ir::Var* var, size_t count) {
  const Tensor* constant = constant_tensor(var);
  if (!constant || (constant->numel() != 1 && constant->numel() != static_cast<int64_t>(count)))
    return std::nullopt;
  const Tensor doubles = converted(*constant, DType::Float64);
  Channels values(doubles.data<double>(), doubles.data<double>() + doubles.numel());
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return std::nullopt;
  values.resize(count, values.empty() ? 0 : values[0]);
  return values;
}

// A producer, and the nodes after it that it takes over: activation(product * scale + bias + residual).
class Chain {
 public:
  explicit Chain(ir::Node& producer)
      : parts_{&producer}, axis_(producer.kind == kLinear ? spec_of(producer.output()).rank() - 1 : 1) {
    const ir::Dim channels = spec_of(producer.output()).size(axis_);
    if (!channels.is_constant()) return;
    const ir::Var* bias = producer.inputs[kBias];
    bias_ = is_none(bias) ? Channels(channels.hint(), 0) : channel_values(bias, channels.hint());
  }

  ir::Node* last() const { return parts_.back(); }

  bool take(ir::Node& node) {
    if (activation_ || node.outputs.size() != 1 || !is_float32(node.output())) return false;
    if (spec_of(node.output()).sizes != spec_of(last()->output()).sizes) return false;
    if (!(node.kind == kChannelAffine ? take_batch_norm(node) : take_lanes(node))) return false;
    parts_.push_back(&node);
    return true;
  }

  void emit(ir::Builder& builder) const {
    static const ops::Operator& linear = ops::table().get("relight::linear");
    static const ops::Operator& convolution = ops::table().get("relight::convolution");
    const ir::Node& producer = *parts_.front();
    builder.origin = producer.origin;
    const kernels::LaneOp activation = activation_.value_or(kernels::LaneOp());
    ir::Vars inputs = {producer.inputs[kInput],
                       producer.inputs[kWeight],
                       scale_ ? constant(builder, *scale_) : builder.constant({}),
                       bias_changed_ ? constant(builder, *bias_) : producer.inputs[kBias],
                       residual_ ? residual_ : builder.constant({}),
                       builder.constant(static_cast<int64_t>(activation.code)),
                       builder.constant(double{activation.a}),
                       builder.constant(double{activation.b})};
    if (producer.kind == kConvolution) {
      for (const Argument each : {kStride, kPadding, kDilation, kGroups})
        inputs.push_back(producer.inputs[each]);
    }
    add_fused(builder, producer.kind == kLinear ? linear : convolution, std::move(inputs), parts_);
  }

 private:
  static ir::Var* constant(ir::Builder& builder, const Channels& values) {
    const Tensor tensor = Tensor::empty(DType::Float32, {static_cast<int64_t>(values.size())});
    std::ranges::copy(values, tensor.mutable_data<float>());
    tensor.storage().mark_as_weight();
    return builder.constant(tensor, ir::Type::tensor(ir::TensorSpec(tensor)));
  }

  bool can_fold() const { return bias_ && !residual_; }

  bool take_batch_norm(const ir::Node& node) {
    if (!can_fold() || axis_ != 1 || node.inputs[0] != last()->output()) return false;
    const std::optional<Channels> scale = channel_values(node.inputs[1], bias_->size());
    const std::optional<Channels> shift = channel_values(node.inputs[2], bias_->size());
    if (!scale || !shift) return false;
    multiply(*scale);
    add(*shift);
    return true;
  }

  bool take_lanes(const ir::Node& node) {
    const std::optional<ops::LaneForm> form = lane_form_of(node);
    if (!form) return false;
    const ir::Var* product = last()->output();
    if (form->op.is_unary()) return node.inputs[form->x] == product && take_unary(form->op);
    if ((node.inputs[form->x] == product) == (node.inputs[form->y] == product)) return false;
    ir::Var* other = node.inputs[node.inputs[form->x] == product ? form->y : form->x];
    const bool adds = form->op.code == LaneCode::Add;
    if (!adds && form->op.code != LaneCode::Mul) return false;
    if (const std::optional<Channels> values = per_channel(other)) {
      adds ? add(*values) : multiply(*values);
      return true;
    }
    if (!adds || residual_ || spec_of(other).sizes != spec_of(product).sizes) return false;
    residual_ = other;
    return true;
  }

  bool take_unary(const kernels::LaneOp& op) {
    if (op.code == LaneCode::Affine && can_fold() && std::isfinite(op.a) && std::isfinite(op.b)) {
      multiply(Channels(bias_->size(), op.a));
      add(Channels(bias_->size(), op.b));
    } else {
      activation_ = op;
    }
    return true;
  }

  std::optional<Channels> per_channel(const ir::Var* operand) const {
    const Tensor* constant = constant_tensor(operand);
    if (!constant || !can_fold()) return std::nullopt;
    const int64_t axis = axis_ - (spec_of(last()->output()).rank() - constant->rank());
    if (constant->numel() != (axis < 0 ? 1 : constant->size(axis))) return std::nullopt;
    return channel_values(operand, bias_->size());
  }

  // The scale stays apart from the weights, which are then exact, shared, and packed only once.
  void multiply(const Channels& factors) {
    if (!scale_) scale_.emplace(factors.size(), 1);
    std::ranges::transform(*scale_, factors, scale_->begin(), std::multiplies());
    std::ranges::transform(*bias_, factors, bias_->begin(), std::multiplies());
    bias_changed_ = true;
  }

  void add(const Channels& terms) {
    std::ranges::transform(*bias_, terms, bias_->begin(), std::plus());
    bias_changed_ = true;
  }

  std::vector<ir::Node*> parts_;
  int64_t axis_;
  std::optional<Channels> scale_;
  std::optional<Channels> bias_;  // absent unless it is known now
  bool bias_changed_ = false;
  ir::Var* residual_ = nullptr;
  std::optional<kernels::LaneOp> activation_;
};

}  // namespace

void fuse_epilogues(ir::Graph& graph) {
  const Uses uses(graph);
  std::unordered_set<const ir::Node*> taken;
  std::unordered_map<const ir::Node*, Chain> chains;  // by last node, where the residual surely exists
  ir::Builder builder(graph);
  for (ir::Node* node : std::exchange(graph.body().nodes, {})) {
    if (is_producer(*node)) {
      Chain chain(*node);
      taken.insert(node);
      for (ir::Node* next = uses.only_reader(node->output());
           next && !taken.contains(next) && chain.take(*next); next = uses.only_reader(next->output())) {
        taken.insert(next);
      }
      chains.emplace(chain.last(), std::move(chain));
    }
    if (!taken.contains(node)) graph.body().nodes.push_back(node);
    if (const auto ending = chains.find(node); ending != chains.end()) ending->second.emit(builder);
  }
}

}  // namespace rl::passes
