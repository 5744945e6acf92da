#include "base/dict.h"
#include "inspect/data.h"
#include "inspect/graph_view.h"
#include "ir/author.h"
#include "ir/printer.h"

namespace rl::inspect {
namespace {

Value origin_data(Symbol kind, const ir::Origin& origin) {
  return record({{"kind", to_string(kind)},
                 {"scope", origin.scope()},
                 {"chain", origin.chain()},
                 {"source", authors_range(origin).location()}});
}

Value attributes_data(const ir::Node& node) {
  const Value data = record({});
  for (const auto& [name, contents] : node.attributes) {
    const auto* value = std::get_if<Value>(&contents);
    data.dict().set(to_string(name),
                    value ? ir::print_value(*value) : ir::print_type(*std::get<ir::TypePtr>(contents)));
  }
  return data;
}

Value operand_data(const runtime::Operand& operand) {
  return record(
      {{"dtype", to_string(operand.dtype)},
       {"shape", operand.sizes},
       {"strides", operand.strides},
       {"layout", layout_of(operand)},
       {"place", place_of(operand)},
       {"buffer", operand.place == runtime::Operand::Place::Arena ? Value(operand.buffer) : Value()}});
}

Value buffer_data(const runtime::Allocation& buffer) {
  return record({{"offset", buffer.offset},
                 {"bytes", buffer.bytes},
                 {"first_step", buffer.first_step},
                 {"last_step", buffer.last_step}});
}

class Describer {
 public:
  explicit Describer(const GraphView& view) : view_(view) {}

  Value describe() {
    const Value inputs = indices(view_.graph.body().inputs);
    const Value nodes = list_of(view_.nodes, [&](const ir::Node* node) { return describe(*node); });
    const Value outputs = indices(view_.graph.body().outputs);
    const Value data = record(
        {{"inputs", inputs}, {"outputs", outputs}, {"nodes", nodes}, {"values", Value::list(values_)}});
    if (!view_.plan) return data;
    data.dict().set("steps",
                    list_of(view_.plan->steps, [&](const runtime::Step& step) { return describe(step); }));
    data.dict().set("buffers", list_of(view_.plan->buffers, buffer_data));
    data.dict().set("arena_bytes", view_.plan->arena_bytes);
    return data;
  }

 private:
  Value index_or_none(const ir::Node* node) const {
    return view_.shows(node) ? Value(view_.index_of(node)) : Value();
  }

  Value indices(const ir::Vars& vars) {
    return list_of(vars, [&](const ir::Var* var) {
      const auto [entry, is_new] = indices_.try_emplace(var, values_.size());
      if (is_new) {
        values_.push_back(record(
            {{"name", var->name}, {"type", ir::print_type(*var->type)}, {"node", index_or_none(var->node)}}));
      }
      return entry->second;
    });
  }

  Value describe(const ir::Block& block) {
    Values nodes;
    for (const ir::Node* node : block.nodes) {
      if (view_.shows(node)) nodes.emplace_back(view_.index_of(node));
    }
    return record({{"inputs", indices(block.inputs)},
                   {"nodes", Value::list(nodes)},
                   {"outputs", indices(block.outputs)}});
  }

  Value describe(const ir::Node& node) {
    const Value data = origin_data(node.kind, node.origin);
    data.dict().set("inputs", indices(node.inputs));
    data.dict().set("outputs", indices(node.outputs));
    data.dict().set("attributes", attributes_data(node));
    data.dict().set("blocks", list_of(node.blocks, [&](const ir::Block* block) { return describe(*block); }));
    data.dict().set("parts", list_of(node.parts, [](const ir::Node* part) {
                      return origin_data(part->kind, part->origin);
                    }));
    return data;
  }

  Value describe(const runtime::Step& step) const {
    return record({{"node", index_or_none(step.node)},
                   {"inputs", list_of(step.inputs, operand_data)},
                   {"outputs", list_of(step.outputs, operand_data)},
                   {"flops", static_cast<int64_t>(step.flops)}});
  }

  const GraphView& view_;
  std::unordered_map<const ir::Var*, size_t> indices_;
  Values values_;
};

}  // namespace

Value view_data(const GraphView& view) { return Describer(view).describe(); }

}  // namespace rl::inspect
