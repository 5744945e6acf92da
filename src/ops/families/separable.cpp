// The fused operators for the blocks of MobileNet and its kin.

#include "kernels/separable.h"

#include "ops/convolution_steps.h"
#include "ops/fused_arguments.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

using namespace fused;

// Each stage has the arguments of relight::convolution after the input.
constexpr size_t kStageArguments = kGroups;
constexpr size_t kFirstStage = 2;

const Operator& convolution_operator() {
  static const Operator& op = table().get("relight::convolution");
  return op;
}

// The arguments of each stage's convolution. All but the first have a stand-in for their input.
std::vector<Values> stages_of(Args args) {
  std::vector<Values> stages;
  Value input = args[kInput];
  for (size_t first = kFirstStage; first + kStageArguments <= args.size(); first += kStageArguments) {
    Values& stage = stages.emplace_back(Values{input});
    stage.insert(stage.end(), &args[first], &args[first] + kStageArguments);
    input = Value(Ref<Capsule>(make_ref<ir::SymbolicTensor>(convolution_operator().rule(stage)[0])));
  }
  RL_ASSERT(!stages.empty());
  return stages;
}

Specs block_rule(Args args) { return convolution_operator().rule(stages_of(args).back()); }

kernels::ConvolutionShape depthwise_shape(Args stage) {
  const TensorSpec input = TensorSpec::channels_last(DType::Float32, stage.spec(kInput).sizes);
  const TensorSpec output = convolution_operator().rule(stage)[0];
  const int64_t channels = input.size(1).hint();
  kernels::ConvolutionShape shape = {input.size(0).hint(), channels, channels, channels,
                                     input.stride(0).hint()};
  for (const int64_t axis : {2, 3}) {
    const auto option = [&](Argument index) {
      return axis == 2 ? stage.integers(index)[0] : stage.integers(index).back();
    };
    shape.axes[axis - 1] = {
        input.size(axis).hint(), output.size(axis).hint(), stage.tensor(kWeight).size(axis), option(kStride),
        option(kPadding),        option(kDilation),        input.stride(axis).hint()};
  }
  return shape;
}

EpilogueTensors epilogue_of(Args stage, Steps& steps) {
  EpilogueTensors epilogue = EpilogueTensors::of_fused(stage);
  epilogue.make_vectors_contiguous(DType::Float32, steps);
  if (epilogue.residual) epilogue.residual = as_pixels(epilogue.residual, DType::Float32, steps);
  return epilogue;
}

class Pointwise {
 public:
  Pointwise(Args stage, int64_t pixels, Steps& steps)
      : weights_(as_matrix(stage.tensor(kWeight)), steps),
        pairing_(weights_.pairing_for(pixels)),
        epilogue_(epilogue_of(stage, steps)) {}

  kernels::PointwiseStage pointers() const {
    return {weights_.data<float>(), pairing_, epilogue_.pointers<float>()};
  }

 private:
  static Tensor as_matrix(const Tensor& weight) {
    return weight.view({1, weight.size(1), weight.size(0)},
                       {weight.size(0) * weight.stride(0), weight.stride(1), weight.stride(0)},
                       weight.offset());
  }

  PackedMatrices weights_;
  const kernels::Pairing* pairing_;
  EpilogueTensors epilogue_;
};

void bind_one_by_one(std::vector<Values> stages, const Tensor& result, Steps& steps) {
  Tensor between = stages[0][kInput].tensor();
  for (Values& stage : stages) {
    stage[kInput] = between;
    between = &stage == &stages.back() ? result : steps.temporary(convolution_operator().rule(stage)[0]);
    convolution_operator().binder(stage, std::span(&between, 1), steps);
  }
}

void bind_block(Args args, Outputs outputs, Steps& steps) {
  const std::vector<Values> stages = stages_of(args);
  const bool expands = args.flag(1);
  const Args depthwise = stages[expands ? 1 : 0];
  const Tensor& result = outputs[0];
  const kernels::SeparableShape shape = {depthwise_shape(depthwise), args.tensor(kInput).size(1),
                                         result.size(1)};
  const int64_t pixels = kernels::separable_band_pixels(shape, expands);
  if (pixels == 0) return bind_one_by_one(stages, result, steps);

  std::optional<Pointwise> expand;
  std::optional<Pointwise> project;
  if (expands) expand.emplace(stages.front(), pixels, steps);
  if (stages.size() > (expands ? 2U : 1U)) project.emplace(stages.back(), pixels, steps);
  const Tensor input = as_pixels(args.tensor(kInput), DType::Float32, steps);
  const Tensor taps = steps.arranged(depthwise.tensor(kWeight), DType::Float32, {1, 2, 3, 0});
  steps.add([=, epilogue = epilogue_of(depthwise, steps)] {
    const auto pointers = [](const std::optional<Pointwise>& stage) {
      return stage ? stage->pointers() : kernels::PointwiseStage();
    };
    kernels::separable_block(shape, {input.data<float>(), result.mutable_data<float>(), pointers(expand),
                                     taps.data<float>(), epilogue.pointers<float>(), pointers(project)});
  });
}

Specs gated_rule(Args args) {
  const TensorSpec input = args.spec(kInput);
  const TensorSpec gates = args.spec(1);
  if (input.rank() != 4 || gates.sizes != Shape{input.size(0), input.size(1), 1, 1}) {
    fail("gates {} do not fit input {}", gates.sizes, input.sizes);
  }
  return block_rule(args);
}

void bind_gated(Args args, Outputs outputs, Steps& steps) {
  const Tensor& result = outputs[0];
  const Tensor input = as_pixels(args.tensor(kInput), DType::Float32, steps);
  const Tensor gates = steps.contiguous(args.tensor(1), DType::Float32);
  const kernels::GatedProjection shape = {result.size(0), result.size(2) * result.size(3), input.size(1),
                                          result.size(1)};
  steps.add([=, stage = Pointwise(stages_of(args)[0], kernels::gated_band_pixels(shape), steps)] {
    kernels::project_gated(shape, input.data<float>(), gates.data<float>(), stage.pointers(),
                           result.mutable_data<float>());
  });
}

}  // namespace

// Only passes make these.
void declare_separable(Table& table) {
  // The stages are a 2-d depthwise convolution, after a pointwise one if it `expands`, and perhaps before
  // another.
  table.kernel("relight::separable_block(Tensor input, bool expands, ...) -> Tensor", block_rule, bind_block);
  // One pointwise stage, of input * gates.
  table.kernel("relight::gated_projection(Tensor input, Tensor gates, ...) -> Tensor", gated_rule,
               bind_gated);
}

}  // namespace rl::ops
