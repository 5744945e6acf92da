// Lists whose length varies. One of tensors is an ONNX sequence, and one of numbers a vector.
#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

using Kind = Argument::Kind;

Term length(const Term& list) {
  return list.type().is_sequence ? node("SequenceLength", {list}, {DType::Int64, {}}) : size(list, 0);
}

Term item(const Term& list, const Term& index) {
  if (!list.type().is_sequence) return gather(list, 0, index);
  return node("SequenceAt", {list, index}, {list.dtype(), list.sizes()});
}

// At the end, unless there is a place.
Term inserted(const Term& list, const Term& tensor, const Term& place = {}) {
  return apply("SequenceInsert", {list, tensor, place});
}

Term join_vectors(const Call& call) {
  Terms parts;
  for (const Argument& list : call.arguments) {
    if (list.term) parts.push_back(cast(list.term, call.result.dtype));
    for (const Argument& number : list.items)
      parts.push_back(unsqueeze(cast(number.term, call.result.dtype), {0}));
  }
  return concatenate(parts, 0);
}

}  // namespace

Results join_lists(const Call& call) {
  if (!call.result.is_sequence) return join_vectors(call);
  Term list = call[0].term ? call[0].term : call[1].term;
  if (!list) fail("ONNX cannot join these lists");
  for (size_t i = 0; i < call[0].items.size(); ++i)
    list = inserted(list, call[0].items[i].term, static_cast<int64_t>(i));
  for (const Argument& tensor : call[1].items) list = inserted(list, tensor.term);
  if (!call[0].term || !call[1].term) return list;
  const Term tail = call[1].term;
  return repeat(length(tail), {list}, [&](const Term& trip, const Terms& so_far) {
    return Terms{inserted(so_far[0], item(tail, trip))};
  });
}

void add_lists(Lowerings& table) {
  table.add("len", [](const Call& c) -> Results {
    return length(c[0].kind == Kind::RunTimeList ? c[0].term : c.term(0));
  });
  table.add("__getitem__", [](const Call& c) -> Results {
    if (c[0].kind == Kind::RunTimeList) return item(c[0].term, c.term(1));
    const Terms items = c.terms(0);
    if (items.empty()) fail("the list is empty");
    if (items[0].rank() == 0) return item(stack(items, 0), c.term(1));
    return item(node("SequenceConstruct", items, {c.result.dtype, c.result.sizes, true}), c.term(1));
  });
}

}  // namespace rl::onnx
