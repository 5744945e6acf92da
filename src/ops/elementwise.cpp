#include "ops/elementwise.h"

#include <cmath>

#include "base/convert.h"
#include "kernels/row_math.h"
#include "ops/rules.h"

namespace rl::ops {
namespace {

using kernels::LaneInstruction;
using kernels::LaneProgram;

bool is_operand(Args args, size_t index) {
  return args.has(index) && args.kind(index) != Value::Kind::String;
}

Values operands_of(Args args) {
  Values operands;
  operands.reserve(args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    if (is_operand(args, i)) operands.push_back(args[i]);
  }
  return operands;
}

size_t argument_of_operand(Args args, size_t operand) {
  size_t index = 0;
  while (!is_operand(args, index) || operand-- > 0) ++index;
  return index;
}

DType common_dtype(const Elementwise& op, Args operands) {
  Value promoted[ScalarLoop::kMaxArity];
  for (size_t i = 0; i < operands.size(); ++i) {
    if (op.promoted >> i & 1) promoted[i] = operands[i];
  }
  const DType common = result_type(promoted);
  return op.floats_integers && is_integral(common) ? DType::Float32 : common;
}

const ScalarLoop& loop_for(const Elementwise& op, DType common) {
  const ScalarLoop* loop = &op.real;
  if (is_integral(common)) loop = &op.integer;
  if (is_complex(common)) loop = &op.complex;
  if (!loop->run) fail("{} tensors are not supported", common);
  return *loop;
}

DType result_dtype(const Elementwise& op, DType common) {
  const DType computed = loop_for(op, common).result;
  if (computed == DType::Bool) return DType::Bool;
  return is_complex(computed) ? common : real_dtype(common);
}

TensorSpec result_spec(const Elementwise& op, Args operands) {
  const DType common = common_dtype(op, operands);
  if (op.check) op.check(operands, common);
  std::vector<TensorSpec> tensors;
  tensors.reserve(operands.size());
  Shape sizes;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands.is_tensor(i)) continue;
    tensors.push_back(operands.spec(i));
    sizes = tensors.size() == 1 ? tensors[0].sizes : broadcast(sizes, tensors.back().sizes);
  }
  const DType dtype = result_dtype(op, common);
  return op.is_contiguous ? TensorSpec(dtype, sizes) : following(dtype, sizes, tensors);
}

MaybeLanes fusable_form(const Elementwise& op, Args args) {
  const Values operands = operands_of(args);
  if (!op.lanes || common_dtype(op, operands) != DType::Float32) return {};
  MaybeLanes form = op.lanes(operands);
  if (!form) return {};
  size_t* const reads[] = {&form->x, &form->y, &form->z};
  for (int i = 0; i < 3; ++i) {
    *reads[i] = i < arity(form->op.code) ? argument_of_operand(args, *reads[i]) : form->x;
    if (!args.is_tensor(*reads[i]) || args.spec(*reads[i]).dtype != DType::Float32) return {};
  }
  return form;
}

void bind_form(const LaneForm& form, Args operands, const Tensor& output, Steps& steps) {
  const size_t reads[] = {form.x, form.y, form.z};
  std::vector<Tensor> inputs;
  for (int i = 0; i < arity(form.op.code); ++i) {
    const Value& operand = operands[reads[i]];
    inputs.push_back(operand.is_tensor() ? operand.tensor() : number_as_tensor(operand, DType::Float32));
  }
  const LaneInstruction instruction{form.op, {0, 1, 2}};
  bind_lanes(std::move(inputs), {&instruction, 1}, output, steps);
}

// Lanes read float32 elements that are adjacent, or repeated, along the output's innermost axis.
Tensor readable_by_lanes(const Tensor& input, const Tensor& output, Steps& steps) {
  const bool fits = input.strides() == output.strides() || StridedLoop({output, input}).stride(1) <= 1;
  if (fits && input.dtype() == DType::Float32) return input;
  const int64_t missing_axes = output.rank() - input.rank();
  Sizes order;
  for (const int64_t axis : TensorSpec(output).memory_order()) {
    if (axis >= missing_axes) order.push_back(axis - missing_axes);
  }
  return steps.arranged(input, DType::Float32, order);
}

// A form's constants are floats, so the numbers that may be its lanes become tensors, and any other must be
// exact.
bool bind_doubles(const Elementwise& op, Values operands, const Tensor& output, Steps& steps) {
  for (size_t i = 0; i < operands.size(); ++i) {
    Value& operand = operands[i];
    if (i < 2 && !operand.is_tensor()) operand = number_as_tensor(operand, DType::Float64);
    if (operand.is_tensor() ? operand.tensor().dtype() != DType::Float64 : !identical(operand, 1))
      return false;
  }
  const MaybeLanes form = op.lanes(operands);
  if (!form || !kernels::maps_doubles(form->op.code)) return false;
  const Tensor x = operands[form->x].tensor();
  const Tensor y = operands[form->op.is_unary() ? form->x : form->y].tensor();
  const StridedLoop loop({output, x, y});
  if (loop.stride(1) > 1 || loop.stride(2) > 1) return false;
  constexpr int64_t kTile = 8192;
  steps.add([x, y, output, code = form->op.code,
             tiles = kernels::TileLoop(loop, 3, {kTile, kTile, 2 * kTile})] {
    double* out = output.mutable_data<double>();
    tiles.run([&](const kernels::TileLoop::Tile& tile) {
      kernels::map_doubles(code, {x.data<double>() + tile.offsets[1], tiles.row_stride(1), tiles.stride(1)},
                           {y.data<double>() + tile.offsets[2], tiles.row_stride(2), tiles.stride(2)},
                           {out + tile.offsets[0], tiles.row_stride(0), 1}, tile.rows, tile.length);
    });
  });
  return true;
}

template <class Choose>
Declaration declare(Table& table, std::string_view schema, Choose choose) {
  const Rule rule = [choose](Args args) -> Specs { return result_spec(choose(args), operands_of(args)); };
  const Binder binder = [choose](Args args, Outputs outputs, Steps& steps) {
    bind_elementwise(choose(args), operands_of(args), outputs[0], steps);
  };
  return table.kernel(schema, rule, binder).lanes([choose](Args args) {
    return fusable_form(choose(args), args);
  });
}

}  // namespace

Declaration declare_elementwise(Table& table, std::string_view schema, const Elementwise& op) {
  return declare(table, schema, [&op](Args) -> const Elementwise& { return op; });
}

Declaration declare_elementwise(Table& table, std::string_view schema, ElementwiseChoice choose) {
  return declare(table, schema, choose);
}

Declaration declare_unary(Table& table, std::string_view name, const Elementwise& op) {
  return declare_elementwise(table, text("aten::{}(Tensor self) -> Tensor", name), op);
}

Declaration declare_binary(Table& table, std::string_view name, const Elementwise& op) {
  return declare_elementwise(table, text("aten::{}(Tensor self, Tensor other) -> Tensor", name), op);
}

void declare_tensor_and_scalar(Table& table, std::string_view name, const Elementwise& op,
                               std::initializer_list<std::string_view> aliases) {
  for (const std::string_view type : {"Tensor", "Scalar"}) {
    const std::string schema = text("aten::{0}.{1}(Tensor self, {1} other) -> Tensor", name, type);
    Declaration declaration = declare_elementwise(table, schema, op).in_place();
    for (const std::string_view alias : aliases) declaration.alias(alias);
  }
}

void bind_elementwise(const Elementwise& op, const Values& operands, const Tensor& output, Steps& steps) {
  const DType common = common_dtype(op, operands);
  if (op.lanes && common == DType::Float32) {
    if (const MaybeLanes form = op.lanes(operands)) return bind_form(*form, operands, output, steps);
  }
  if (op.lanes && common == DType::Float64 && bind_doubles(op, operands, output, steps)) return;
  // Only a comparison rounds its numbers to a 16-bit float.
  const DType cast = output.dtype() == DType::Bool ? common : arithmetic_dtype(common);
  bind_scalar_loop(loop_for(op, common), operands, cast, output, steps);
}

void bind_lanes(std::vector<Tensor> inputs, std::span<const LaneInstruction> instructions,
                const Tensor& output, Steps& steps) {
  std::vector<Tensor> tensors = std::move(inputs);
  for (Tensor& input : tensors) input = readable_by_lanes(input, output, steps);
  tensors.insert(tensors.begin(), output);
  const LaneProgram program(StridedLoop(tensors), tensors.size() - 1, instructions);
  steps.add([program, tensors = std::move(tensors)] {
    float* result = tensors[0].mutable_data<float>();
    const float* data[LaneProgram::kMaxInputs];
    for (size_t i = 1; i < tensors.size(); ++i) data[i - 1] = tensors[i].data<float>();
    program.run(data, result);
  });
}

Tensor along_channels(const Tensor& vector, int64_t rank) {
  Sizes sizes(rank - 1, 1);
  sizes[0] = vector.size(0);
  return vector.view(sizes, Sizes(rank - 1, vector.stride(0)), vector.offset());
}

std::optional<float> lane_constant(Args operands, size_t index) {
  const Value& operand = operands[index];
  if (operand.is_number() && !operand.is_complex()) return static_cast<float>(operand.to_float());
  if (!operand.is_tensor()) return {};
  const Tensor& tensor = operand.tensor();
  if (tensor.numel() != 1 || !tensor.storage().is_weight()) return {};
  bool adds_axes = tensor.rank() > 0;
  for (size_t i = 0; i < operands.size() && adds_axes; ++i) {
    adds_axes = i == index || !operands.is_tensor(i) || operands.spec(i).rank() < tensor.rank();
  }
  if (adds_axes) return {};
  float value = 0;
  convert(tensor.data(), tensor.dtype(), 1, &value, DType::Float32, 1, 1);
  return value;
}

void refuse_bool(Args /*operands*/, DType common) {
  if (common == DType::Bool) fail("bool tensors are not supported; use a logical operator");
}

void check_numbers_fit(Args operands, DType common) {
  if (category(common) != Category::Integer) return;
  const int bits = static_cast<int>(8 * element_size(common));
  // PyTorch lets a negative number wrap into uint8.
  const double highest = common == DType::UInt8 ? 255 : std::ldexp(1, bits - 1) - 1;
  const double lowest = common == DType::UInt8 ? -255 : -highest - 1;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_int() && !operands[i].is_float()) continue;
    const double value = operands[i].to_float();
    if (!(value >= lowest && value <= highest)) fail("{} does not fit in {}", value, common);
  }
}

}  // namespace rl::ops
