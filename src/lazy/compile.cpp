#include "lazy/compile.h"

#include "interp/interpreter.h"
#include "ir/prim.h"
#include "ops/rules.h"
#include "ops/scalar_loop.h"
#include "ops/scalars.h"
#include "ops/table.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace rl::lazy {
namespace {

using ir::TensorSpec;

// A plan's layout may not allow the view.
const ops::Operator& runnable(const ops::Operator& op) {
  static const ops::Operator& reshape = ops::table().get("aten::reshape");
  return op.kind == kView ? reshape : op;
}

bool changes_nothing(Symbol kind) {
  static const Symbol kinds[] = {Symbol("aten::clone"), Symbol("aten::alias"), Symbol("aten::detach")};
  return std::ranges::find(kinds, kind) != std::end(kinds);
}

TensorSpec spec_of(const Variable& variable) { return {variable.dtype, ir::to_shape(variable.sizes)}; }
Value stand_in(const TensorSpec& spec) { return Value(Ref<Capsule>(make_ref<ir::SymbolicTensor>(spec))); }

// The dtype of a 0-d tensor that an elementwise operator treats exactly as it does the number, if any.
std::optional<DType> dtype_for_number(const Operation& operation, size_t position, Passing passing) {
  Values arguments =
      arguments_with(operation, [](const Edge& edge) { return stand_in(spec_of(input_of(edge))); });
  const auto common_dtype = [&] {
    Values operands = arguments;
    std::erase_if(operands, [](const Value& operand) { return operand.is_string(); });
    return ops::result_type(operands);
  };
  const DType common = common_dtype();
  const bool is_wide = common == DType::Float32 || common == DType::Float64;
  const auto has_it = [&](const Edge& edge) { return input_of(edge).dtype == common; };
  if (!(is_wide || category(common) == Category::Integer) || std::ranges::none_of(operation.inputs, has_it))
    return std::nullopt;
  const DType dtype = is_wide ? common : DType::Int64;
  const ops::Operator& op = *operation.op;
  const bool is_fast = op.lanes(arguments).has_value();
  const DType result = op.rule(arguments)[0].dtype;
  arguments[position] = stand_in({dtype, {}});
  try {
    if (common_dtype() != common || op.rule(arguments)[0].dtype != result) return std::nullopt;
    if (passing == Passing::InputIfFast && is_fast && !op.lanes(arguments)) return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // it reads the number to choose what it does
  }
  return dtype;
}

class Translator {
 public:
  Translator(const Batch& batch, std::span<const Passing> passing, ir::Graph& graph)
      : passing_(passing), builder_(graph), vars_(batch.slot_count) {
    for (const Variable* input : batch.inputs) vars_[input->slot] = add_input(input->value);
    for (const Operation* operation : batch.operations) translate(*operation);
    for (const Variable* output : batch.outputs) graph.body().outputs.push_back(vars_[output->slot]);
  }

  std::vector<Tensor> inputs;
  std::vector<NumberInput> numbers;

 private:
  ir::Var* add_input(const Tensor& example) {
    inputs.push_back(example);
    const TensorSpec spec(example.dtype(), ir::to_shape(example.sizes()));
    return builder_.graph.add_input(builder_.graph.body(), ir::Type::tensor(spec));
  }

  void translate(const Operation& operation) {
    builder_.origin = operation.origin;
    const Edge* next = operation.inputs.data();
    ir::Vars operands;
    bool has_number_input = false;
    for (size_t position = 0; position < operation.arguments.size(); ++position) {
      ir::Var* input = number_input(operation, position);
      has_number_input |= input != nullptr;
      operands.push_back(input ? input : operand(operation.arguments[position], next));
    }
    const Variable& result = result_of(*operation.first_output);
    if (changes_nothing(operation.kind)) {
      vars_[operation.slot] = operands[0];
    } else if (operation.kind == kView) {
      emit(operation, runnable(*operation.op), {operands[0], builder_.constant(result.sizes)});
    } else if (operation.kind == kFull && has_number_input) {
      static const ops::Operator& materialize = ops::table().get("relight::materialize");
      emit(operation, materialize, {operands[1], operands[0], builder_.constant(result.dtype)});
    } else {
      emit(operation, *operation.op, std::move(operands));
    }
  }

  void emit(const Operation& operation, const ops::Operator& op, ir::Vars operands) {
    ir::Node* node = builder_.add(op.kind, std::move(operands));
    node->schema = &op;
    const ops::Specs specs = operation.result_count == 1 ? spec_of(result_of(*operation.first_output))
                                                         : op.rule(passes::arguments_of(*node));
    for (size_t i = 0; i < specs.size(); ++i)
      vars_[operation.slot + i] = builder_.graph.add_output(*node, ir::Type::tensor(specs[i]));
  }

  // Null unless the argument is a number that the plan reads as it runs.
  ir::Var* number_input(const Operation& operation, size_t position) {
    const Value& argument = operation.arguments[position];
    if (!is_real_number(argument) || !may_take_changing_numbers(operation)) return nullptr;
    const size_t number = next_number_++;
    if (passing_[number] == Passing::Constant) return nullptr;
    const bool fills = operation.kind == kFull;
    if (fills && position != 1) return nullptr;
    const std::optional<DType> dtype = fills ? result_of(*operation.first_output).dtype
                                             : dtype_for_number(operation, position, passing_[number]);
    if (!dtype) return nullptr;
    return add_input(numbers.emplace_back(NumberInput{number, *dtype, fills}).tensor_of(argument));
  }

  ir::Var* operand(const Value& argument, const Edge*& next) {
    if (argument.is_tensor()) return vars_[next++->from->slot];
    if (!argument.is_sequence() || std::ranges::none_of(argument.items(), &Value::is_tensor))
      return builder_.constant(argument);
    ir::Vars items;
    for (const Value& item : argument.items()) items.push_back(operand(item, next));
    return builder_.add(ir::prim::ListConstruct, std::move(items), {ir::type_of(argument)})->output();
  }

  std::span<const Passing> passing_;
  size_t next_number_ = 0;
  ir::Builder builder_;
  ir::Vars vars_;  // by slot
};

}  // namespace

bool may_take_changing_numbers(const Operation& operation) {
  return operation.op->lanes || operation.kind == kFull;
}

Tensor NumberInput::tensor_of(const Value& value) const {
  return checks_range ? ops::scalar_tensor(value, dtype) : ops::number_as_tensor(value, dtype);
}

Compiled compile(const Batch& batch, std::span<const Passing> passing) {
  passes::Region region;
  region.graph = std::make_unique<ir::Graph>();
  region.graph->shapes = std::make_shared<ir::ShapeContext>();
  Translator translator(batch, passing, *region.graph);
  for (const Variable* output : batch.outputs)
    region.results.push_back({passes::Result::Kind::Output, {}, region.results.size(), spec_of(*output)});
  passes::optimize(*region.graph);
  const Values no_slots;
  ir::ShapeContext::Evaluation evaluation(*region.graph->shapes, no_slots);
  return {runtime::make_schedule(region, translator.inputs, evaluation), std::move(translator.numbers)};
}

void find_failure(const Batch& batch) {
  Values values(batch.slot_count);
  for (const Variable* input : batch.inputs) values[input->slot] = input->value;
  for (const Operation* operation : batch.operations) {
    const Values arguments =
        arguments_with(*operation, [&](const Edge& edge) { return values[edge.from->slot]; });
    try {
      const Value result = interp::call_operator(runnable(*operation->op), arguments);
      std::ranges::copy(result.is_tuple() ? result.items() : Values{result}, &values[operation->slot]);
    } catch (Error& error) {
      locate(error, operation->kind, operation->origin);
      throw;
    }
  }
}

}  // namespace rl::lazy
