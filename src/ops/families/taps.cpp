// The operators that a tapped graph adds to a model's own.

#include "ops/taps.h"

#include "base/dict.h"
#include "ir/quantized.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// A program can put a list inside itself.
constexpr int kMaxDepth = 200;

Value copied(const Value& value, FunctionRef<Value(const Value&)> copy, int depth) {
  if (depth == kMaxDepth) fail("a value is nested more than {} levels deep", kMaxDepth);
  const auto inner = [&](const Value& item) { return copied(item, copy, depth + 1); };
  if (ir::is_quantized(value)) {
    ir::Quantized tensor = ir::quantized_of(value);
    tensor.levels = copy(tensor.levels);
    return ir::to_value(tensor);
  }
  if (value.is_sequence()) return map_items(value, inner);
  if (!value.is_dict()) return ir::kind_of(value) == Value::Kind::Tensor ? copy(value) : value;
  const auto dict = make_ref<Dict>();
  for (const auto& [key, item] : value.dict().entries()) dict->set(key, inner(item));
  return Value(dict);
}

Value take_snapshot(Args args) {
  static const Operator& clone = table().get("aten::clone");
  return snapshot(args[0], [](const Value& tensor) { return invoke(clone, Values{tensor, Value()}); });
}

Value stop(Args args) { throw Stop{args[0]}; }

}  // namespace

Value snapshot(const Value& value, FunctionRef<Value(const Value&)> copy) { return copied(value, copy, 0); }

void declare_taps(Table& table) {
  table.function("relight::snapshot(Any value) -> Any", take_snapshot);
  table.function("relight::stop(Any result) -> ()", stop).impure();
}

}  // namespace rl::ops
