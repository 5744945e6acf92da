#include "export/build/signature.h"

#include "base/dict.h"
#include "ops/printing.h"

namespace rl::layers {
namespace {

bool is_identifier(std::string_view name) {
  const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(name, is_allowed);
}

std::string size_name(std::string input, size_t axis) {
  std::ranges::replace_if(input, [](unsigned char letter) { return !std::isalnum(letter); }, '_');
  return text("{}_{}", input, axis);
}

[[noreturn]] void differs(const std::string& name, std::string_view how) {
  fail(
      "argument {} {} among the examples, and a graph can vary only in tensors' sizes, their elements and numbers",
      name, how);
}

}  // namespace

Signature::Signature(const exporting::Request& request, Evaluator& evaluator)
    : request_(request), evaluator_(evaluator) {
  const std::vector<ir::Parameter>& declared = request.method->schema().parameters;
  for (size_t index = 1; index < declared.size(); ++index) {
    Values seen;
    for (const Values& example : request.examples) seen.push_back(example[index - 1]);
    Operand contents = contents_of(seen, declared[index].name);
    evaluator.emitter.graph().parameters.push_back({declared[index].name, std::move(contents)});
  }
  for (const auto& [name, axes] : request.dynamic_dims) {
    if (!names_.contains(name))
      fail("there is no tensor input named '{}'; the inputs are {}", name,
           join(names_, ", ", std::identity()));
  }
}

Operand Signature::add_input(const Sketch& sketch, const std::string& name) {
  const ValueId value = evaluator_.emitter.add_value(sketch);
  Graph& graph = evaluator_.emitter.graph();
  graph.values[value].name = name;
  graph.body.inputs.push_back(value);
  return Operand::of(value);
}

Operand Signature::contents_of(const Values& seen, const std::string& name) {
  const Value& first = seen[0];
  for (const Value& value : seen) {
    if (value.kind() != first.kind()) differs(name, text("is both {} and {}", first.kind(), value.kind()));
  }
  if (first.is_tensor()) return tensor_input(seen, name);
  if (first.is_sequence() || first.is_dict()) return container_of(seen, name);
  if (first.is_object() || first.kind() == Value::Kind::Capsule)
    fail("argument {} is an object, which a graph cannot take", name);
  if (std::ranges::all_of(seen, [&](const Value& value) { return identical(value, first); })) {
    evaluator_.emitter.graph().notes.push_back(text("argument {} is fixed at {}", name, ops::printed(first)));
    return Operand::literal(first);
  }
  const std::optional<DType> dtype = number_dtype(first);
  if (!dtype) differs(name, "has different values");
  return add_input(Sketch::number(*dtype, false), name);
}

Operand Signature::container_of(const Values& seen, const std::string& name) {
  const Value& first = seen[0];
  const auto count = [](const Value& value) {
    return value.is_dict() ? value.dict().size() : value.items().size();
  };
  if (std::ranges::any_of(seen, [&](const Value& value) { return count(value) != count(first); }))
    differs(name, "has different lengths");
  Operand operand{.kind = first.is_dict()   ? Operand::Kind::Dict
                          : first.is_list() ? Operand::Kind::List
                                            : Operand::Kind::Tuple};
  for (size_t index = 0; index < count(first); ++index) {
    const Value key = first.is_dict() ? first.dict().entries()[index].first : Value(index);
    if (key.is_tensor()) fail("argument {} has tensors for keys, which a graph cannot take", name);
    Values column;
    for (const Value& value : seen) {
      if (first.is_dict() && !identical(value.dict().entries()[index].first, key))
        differs(name, "has different keys");
      column.push_back(first.is_dict() ? value.dict().entries()[index].second : value.items()[index]);
    }
    if (first.is_dict()) operand.keys.push_back(key);
    operand.items.push_back(contents_of(column, name + "." + ops::printed(key)));
  }
  return operand;
}

Operand Signature::tensor_input(const Values& seen, const std::string& name) {
  const Tensor& first = seen[0].tensor();
  for (const Value& value : seen) {
    if (value.tensor().dtype() != first.dtype()) differs(name, "has different dtypes");
    if (value.tensor().rank() != first.rank()) differs(name, "has different numbers of dimensions");
  }
  names_.insert(name);
  std::map<int64_t, std::string> named;
  if (const auto found = request_.dynamic_dims.find(name); found != request_.dynamic_dims.end()) {
    for (const auto& [axis, symbol] : found->second) {
      if (axis < -first.rank() || axis >= first.rank())
        fail("input {} of shape {} has no dimension {}", name, first.sizes(), axis);
      if (!is_identifier(symbol)) fail("a dimension's name must be an identifier, got '{}'", symbol);
      named[axis < 0 ? axis + first.rank() : axis] = symbol;
    }
  }
  ir::Shape sizes;
  for (int64_t axis = 0; axis < first.rank(); ++axis) {
    std::set<int64_t> values;
    for (const Value& value : seen) values.insert(value.tensor().size(axis));
    if (values.size() == 1 && !named.contains(axis)) {
      sizes.push_back(first.size(axis));
      continue;
    }
    std::string symbol = named.contains(axis) ? named[axis] : size_name(name, axis);
    while (!named.contains(axis) && symbols_.contains(symbol)) symbol += "_";
    const int64_t least = std::min<int64_t>(*values.begin(), 1);
    if (!symbols_.contains(symbol)) symbols_[symbol] = {evaluator_.prover.new_symbol(least, false), least};
    sizes.push_back(symbols_[symbol].first);
  }
  Operand input = add_input(Sketch::tensor(first.dtype(), sizes), name);
  for (int64_t axis = 0; axis < first.rank(); ++axis)
    evaluator_.emitter.define(sizes[axis], input.value, axis);
  const bool is_contiguous =
      std::ranges::all_of(seen, [](const Value& value) { return value.tensor().is_contiguous(); });
  packings_[input.value] = is_contiguous ? Packing::Contiguous : Packing::Unknown;
  return input;
}

Value Signature::stand_in(const Operand& operand) {
  if (operand.is_constant()) return operand.constant;
  if (operand.is_value()) {
    Value value = evaluator_.emitter.stand_in(operand.value, packings_[operand.value]);
    if (tensor_in(value)) memories_.emplace_back(operand.value, tensor_in(value)->memory);
    return value;
  }
  Values items;
  for (const Operand& item : operand.items) items.push_back(stand_in(item));
  if (operand.kind == Operand::Kind::List) return Value::list(std::move(items));
  if (operand.kind == Operand::Kind::Tuple) return Value::tuple(std::move(items));
  const auto dict = make_ref<Dict>();
  for (size_t i = 0; i < items.size(); ++i) dict->set(operand.keys[i], items[i]);
  return Value(dict);
}

Values Signature::arguments() {
  memories_.clear();
  Values values;
  for (const Parameter& parameter : evaluator_.emitter.graph().parameters)
    evaluator_.heap.adopt(values.emplace_back(stand_in(parameter.contents)));
  return values;
}

std::vector<std::string> Signature::written_inputs() const {
  std::vector<std::string> names;
  for (const auto& [value, memory] : memories_) {
    if (!identical(Cell{memory}.contents(), value))
      names.push_back(evaluator_.emitter.graph().values[value].name);
  }
  return names;
}

void Signature::name_symbols(std::map<std::string, SizeSymbol>& by_provisional_name) const {
  for (const auto& [name, symbol] : symbols_) {
    SizeSymbol& listed = by_provisional_name.at(symbol.first.expression());
    listed.name = name;
    listed.least = symbol.second;
  }
}

}  // namespace rl::layers
