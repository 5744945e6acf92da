#include "export/onnx/term.h"

#include "ops/scalar_loop.h"
#include "ops/scalars.h"

namespace rl::onnx {
namespace {

Term::Data literal(const Value& number, DType dtype) {
  return {.type = {dtype, {}}, .constant = ops::number_as_tensor(number, dtype), .is_literal = true};
}

}  // namespace

Term::Term() = default;
Term::Term(int number) : Term(int64_t{number}) {}
Term::Term(int64_t number) : Term(literal(number, DType::Int64)) {}
Term::Term(double number) : Term(literal(number, DType::Float64)) {}
Term::Term(const Tensor& constant, std::string name)
    : Term(Data{
          .type = {constant.dtype(), constant.sizes()}, .name = std::move(name), .constant = constant}) {}
Term::Term(const TermType& type, std::string name) : Term(Data{.type = type, .name = std::move(name)}) {}
Term::Term(Data data) : data_(std::make_shared<const Data>(std::move(data))) {}
Term::Term(const Term& other) = default;
Term& Term::operator=(const Term& other) = default;
Term::~Term() = default;

const Term::Data& Term::data() const {
  RL_ASSERT(data_);
  return *data_;
}

std::optional<int64_t> Term::integer() const {
  if (!constant() || rank() > 0 || !is_integral(dtype())) return {};
  return ops::only_element(constant()).to_int();
}

std::optional<double> Term::real() const {
  if (!constant() || rank() > 0) return {};
  return ops::only_element(constant()).to_float();
}

Attribute::Attribute(const char* name, Setting setting) : name(name), setting(std::move(setting)) {}
Attribute::Attribute(const Attribute& other) = default;
Attribute::~Attribute() = default;

Sizes unknown_sizes(int64_t rank) { return Sizes(rank, kUnknown); }

Terms results_of(Expression expression, const std::vector<TermType>& types) {
  expression.result_count = types.size();
  const auto source = std::make_shared<const Expression>(std::move(expression));
  Terms results;
  for (const TermType& type : types)
    results.emplace_back(Term::Data{.type = type, .source = source, .index = results.size()});
  return results;
}

Term node(std::string_view type, const Terms& inputs, const TermType& result, Attributes attributes) {
  return results_of({std::string(type), inputs, attributes}, {result})[0];
}

Term node(std::string_view type, const Terms& inputs, int64_t rank, Attributes attributes) {
  return node(type, inputs, {inputs[0].dtype(), unknown_sizes(rank)}, attributes);
}

Term apply(std::string_view type, const Terms& inputs, Attributes attributes) {
  return node(type, inputs, inputs[0].type(), attributes);
}

Terms repeat(const Term& trips, const Terms& carried,
             FunctionRef<Terms(const Term& trip, const Terms& carried)> step) {
  Terms parameters = {Term(TermType{DType::Int64, {}}), Term(TermType{DType::Bool, {}})};
  for (const Term& start : carried)
    parameters.emplace_back(TermType{start.dtype(), unknown_sizes(start.rank()), start.type().is_sequence});
  Terms results = step(parameters[0], {parameters.begin() + 2, parameters.end()});
  std::vector<TermType> types;
  for (const Term& result : results) {
    const int64_t rank = result.rank() + (types.size() < carried.size() ? 0 : 1);
    types.push_back({result.dtype(), unknown_sizes(rank), result.type().is_sequence});
  }
  results.insert(results.begin(), parameters[1]);
  Terms inputs = {trips, Term(ops::number_as_tensor(true, DType::Bool))};
  inputs.insert(inputs.end(), carried.begin(), carried.end());
  return results_of({"Loop", inputs, {}, {{"body", parameters, [results] { return results; }}}}, types);
}

}  // namespace rl::onnx
