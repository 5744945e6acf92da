#include "export/onnx/call.h"

#include <algorithm>

#include "export/onnx/families/families.h"
#include "ops/rules.h"
#include "ops/scalar_loop.h"

namespace rl::onnx {
namespace {

using Kind = Argument::Kind;

bool is_complex(const Argument& argument) {
  return argument.imaginary || std::ranges::any_of(argument.items, is_complex);
}

void keep_part(Argument& argument, bool imaginary) {
  for (Argument& item : argument.items) keep_part(item, imaginary);
  if (imaginary && argument.term) {
    const Term& real = argument.term;
    argument.term = argument.imaginary ? argument.imaginary : expand(cast(0, real.dtype()), sizes(real));
  }
  argument.imaginary = {};
}

Call part_of(Call call, unsigned linear_in, bool imaginary) {
  for (size_t index = 0; index < call.size(); ++index) {
    if (linear_in >> index & 1) keep_part(call.arguments[index], imaginary);
    if (is_complex(call[index])) fail("ONNX cannot take a complex {}", call.op->parameters[index].name);
  }
  return call;
}

}  // namespace

bool Call::has(size_t index) const {
  return index < size() && (arguments[index].kind != Kind::Other || !arguments[index].constant.is_none());
}

size_t Call::find(std::string_view parameter) const {
  const auto found = std::ranges::find(op->parameters, parameter, &ir::Parameter::name);
  return found == op->parameters.end() ? size() : found - op->parameters.begin();
}

Term Call::term(size_t index) const {
  if (!has(index)) return {};
  if (arguments[index].kind != Kind::Tensor && arguments[index].kind != Kind::Number)
    fail("ONNX needs {} to be a tensor or a number", op->parameters[index].name);
  return arguments[index].term;
}

Term Call::converted(size_t index) const { return has(index) ? cast(term(index), result.dtype) : Term(); }

Term Call::operand(size_t index) const { return operand(index, result.dtype); }

Term Call::operand(size_t index, DType common) const {
  if (!has(index)) return {};
  // PyTorch does not round a number to 16 bits before it computes with it.
  const bool stays_precise = arguments[index].kind == Kind::Number && is_floating(common);
  return cast(stays_precise ? term(index) : cast(term(index), common), working_dtype(common));
}

DType Call::common_dtype(size_t first, size_t second) const {
  Promotion promotion;
  for (const size_t index : {first, second}) {
    const Term x = term(index);
    if (arguments[index].kind == Kind::Number) {
      promotion.add_number(category(x.dtype()));
    } else {
      promotion.add_tensor(x.dtype(), x.rank());
    }
  }
  const bool are_numbers = arguments[first].kind == Kind::Number && arguments[second].kind == Kind::Number;
  return are_numbers ? ops::widest(promotion.result()) : promotion.result();
}

Terms Call::terms(size_t index) const {
  if (arguments.at(index).kind != Kind::List)
    fail("ONNX needs {} to have a fixed length", op->parameters[index].name);
  Terms items;
  for (const Argument& item : arguments[index].items) items.push_back(item.term);
  return items;
}

void Call::not_constant(size_t index) const {
  fail("ONNX needs {} to be the same in every call", op->parameters[index].name);
}

int64_t Call::integer(size_t index) const {
  if (const auto number = term(index).integer()) return *number;
  not_constant(index);
}

double Call::real(size_t index) const {
  if (const auto number = term(index).real()) return *number;
  not_constant(index);
}

Sizes Call::integers(size_t index) const {
  if (arguments.at(index).kind == Kind::Number) return {integer(index)};
  Sizes numbers;
  for (const Term& item : terms(index)) {
    if (!item.integer()) not_constant(index);
    numbers.push_back(*item.integer());
  }
  return numbers;
}

Sizes Call::integers(size_t index, int64_t count) const {
  const Sizes numbers = integers(index);
  return numbers.size() == 1 ? Sizes(count, numbers[0]) : numbers;
}

int64_t Call::axis(size_t index) const { return axis(index, term(0).rank()); }
int64_t Call::axis(size_t index, int64_t rank) const { return ops::wrap_axis(integer(index), rank); }

Sizes Call::axes(size_t index) const {
  const int64_t rank = term(0).rank();
  if (rank == 0) return {};
  Sizes axes = integers(index);
  for (int64_t& axis : axes) axis = ops::wrap_axis(axis, rank);
  std::ranges::sort(axes);
  return axes;
}

Results::Results(std::initializer_list<Term> terms) : Terms(terms) {}
Results::Results(const Terms& terms) : Terms(terms) {}
Results::Results(const Term& only) : Terms{only} {}
Results::~Results() = default;

void Lowerings::for_each_entry(std::string_view names, FunctionRef<void(Entry&)> change) {
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    change(entries_[name]);
    names.remove_prefix(std::min(name.size() + 1, names.size()));
  }
}

void Lowerings::add(std::string_view names, Lowering lowering) { add_linear(names, 0, lowering); }

void Lowerings::add_linear(std::string_view names, unsigned linear_in, Lowering lowering) {
  for_each_entry(names, [&](Entry& entry) {
    RL_ASSERT(!entry.real);
    entry.real = lowering;
    entry.linear_in = linear_in;
  });
}

void Lowerings::add_complex(std::string_view names, Lowering lowering) {
  for_each_entry(names, [&](Entry& entry) { entry.complex = lowering; });
}

const Lowerings::Entry* Lowerings::find(const ops::Operator& op) const {
  const bool is_builtin = op.name.starts_with("aten::") || op.name.starts_with("prim::");
  const auto found = entries_.find(is_builtin ? op.kind.unqualified() : op.kind.str());
  return found == entries_.end() ? nullptr : &found->second;
}

bool Lowerings::has(const ops::Operator& op) const { return find(op) != nullptr; }

Terms Lowerings::lower(const Call& call) const {
  const Entry* entry = find(*call.op);
  const bool has_complex = call.has_complex_result || std::ranges::any_of(call.arguments, is_complex);
  if (!entry || (!has_complex && !entry->real)) fail("ONNX has no form of this operator");
  if (!has_complex) return entry->real(call);
  if (entry->complex) return entry->complex(call);
  if (!entry->linear_in || (!call.has_complex_result && call.result.dtype == DType::Bool))
    fail("ONNX has no form of this operator for complex numbers");
  const Term real = entry->real(part_of(call, entry->linear_in, false))[0];
  if (!call.has_complex_result) return {real};
  return {real, entry->real(part_of(call, entry->linear_in, true))[0]};
}

const Lowerings& lowerings() {
  static const Lowerings all = [] {
    Lowerings table;
    for (const auto add_family : kFamilies) add_family(table);
    return table;
  }();
  return all;
}

Term with_an_axis(const Term& x) { return x.rank() == 0 ? unsqueeze(x, {0}) : x; }

Term shaped_as_result(const Call& call, const Term& x) {
  return call.result.sizes.empty() ? reshape(x, {}) : x;
}

Term to_pairs(const Term& real, const Term& imaginary) { return stack({real, imaginary}, real.rank()); }

Terms from_pairs(const Term& pairs) {
  const int64_t last = pairs.rank() - 1;
  if (!pairs.constant()) return {gather(pairs, last, 0), gather(pairs, last, 1)};
  return {squeeze(slice(pairs, last, 0, 1), {last}), squeeze(slice(pairs, last, 1, 2), {last})};
}

}  // namespace rl::onnx
