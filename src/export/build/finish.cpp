#include "export/build/finish.h"

#include <set>

namespace rl::layers {
namespace {

template <class T>
void keep_if(std::vector<T>& items, size_t first, const std::vector<bool>& is_kept) {
  for (size_t i = is_kept.size(); i-- > 0;) {
    if (!is_kept[i]) items.erase(items.begin() + static_cast<ptrdiff_t>(first + i));
  }
}

bool has_check(const Node& node) {
  return node.kind == Node::Kind::Check || std::ranges::any_of(node.blocks, [](const Block& block) {
           return std::ranges::any_of(block.nodes, has_check);
         });
}

class Liveness {
 public:
  explicit Liveness(Graph& graph) : is_live_(graph.values.size()) {
    for (const Operand& output : graph.body.outputs) use(output);
    for (const State& state : graph.states) use(state.next);
    while (std::exchange(has_changed_, false) || is_first_) {
      is_first_ = false;
      mark(graph.body);
    }
  }

  void sweep(Block& block) const {
    std::erase_if(block.nodes, [&](const Node& node) { return !is_needed(node); });
    for (Node& node : block.nodes) {
      if (node.blocks.empty()) continue;
      const bool is_loop = node.kind == Node::Kind::Loop;
      std::vector<bool> is_kept;
      for (size_t i = 0; i < node.outputs.size(); ++i) is_kept.push_back(is_wanted(node, i));
      keep_if(node.outputs, 0, is_kept);
      if (is_loop) keep_if(node.arguments, 2, is_kept);
      for (Block& inner : node.blocks) {
        if (is_loop) keep_if(inner.inputs, 1, is_kept);
        keep_if(inner.outputs, is_loop ? 1 : 0, is_kept);
        sweep(inner);
      }
    }
  }

 private:
  void use(const Operand& operand) {
    for_each_value(operand, [&](ValueId value) {
      has_changed_ |= !is_live_[value];
      is_live_[value] = true;
    });
  }

  bool is_needed(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](ValueId value) { return is_live_[value]; }) ||
           has_check(node);
  }

  bool is_wanted(const Node& node, size_t index) const {
    return is_live_[node.outputs[index]] ||
           (node.kind == Node::Kind::Loop && is_live_[node.blocks[0].inputs[index + 1]]);
  }

  void mark(const Block& block) {
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (!is_needed(*node)) continue;
      const bool is_loop = node->kind == Node::Kind::Loop;
      for (size_t i = 0; i < node->arguments.size(); ++i) {
        if (!is_loop || i < 2 || is_wanted(*node, i - 2)) use(node->arguments[i]);
      }
      for (const Block& inner : node->blocks) {
        for (size_t i = 0; i < inner.outputs.size(); ++i) {
          if (is_loop ? i == 0 || is_wanted(*node, i - 1) : is_wanted(*node, i)) use(inner.outputs[i]);
        }
        mark(inner);
      }
    }
  }

  std::vector<bool> is_live_;
  bool has_changed_ = false;
  bool is_first_ = true;
};

using Visit = FunctionRef<void(ValueId&)>;

void visit_ids(Operand& operand, Visit visit) {
  if (operand.is_value()) visit(operand.value);
  for (Operand& item : operand.items) visit_ids(item, visit);
}

void visit_ids(Block& block, Visit visit) {
  for (ValueId& input : block.inputs) visit(input);
  for (Node& node : block.nodes) {
    for (Operand& argument : node.arguments) visit_ids(argument, visit);
    for (Block& inner : node.blocks) visit_ids(inner, visit);
    for (ValueId& output : node.outputs) visit(output);
  }
  for (Operand& output : block.outputs) visit_ids(output, visit);
}

void visit_ids(Graph& graph, Visit visit) {
  for (Parameter& parameter : graph.parameters) visit_ids(parameter.contents, visit);
  for (State& state : graph.states) visit(state.input);
  visit_ids(graph.body, visit);
  visit_ids(graph.result, visit);
  for (State& state : graph.states) visit_ids(state.next, visit);
}

class Names {
 public:
  std::string unique(const std::string& wish) {
    std::string name = wish;
    while (!taken_.insert(name).second) name = text("{}_{}", wish, ++suffixes_[wish]);
    return name;
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> suffixes_;
};

void name_nodes(Graph& graph, Block& block, Names& names) {
  for (Node& node : block.nodes) {
    const std::string scope = node.origin.scope();
    const std::string kind = node.op ? std::string(node.op->kind.unqualified()) : type_name(node);
    node.name = names.unique(scope.empty() ? kind : scope + "/" + kind);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      graph.values[node.outputs[i]].name = names.unique(text("{}:{}", node.name, i));
    for (Block& inner : node.blocks) {
      for (size_t i = 0; i < inner.inputs.size(); ++i)
        graph.values[inner.inputs[i]].name = names.unique(text("{}:in{}", node.name, i));
      name_nodes(graph, inner, names);
    }
  }
}

}  // namespace

void prune(Graph& graph) { Liveness(graph).sweep(graph.body); }

void compact(Graph& graph) {
  std::map<ValueId, ValueId> numbers;
  std::vector<ValueInfo> values;
  visit_ids(graph, [&](ValueId& value) {
    const auto [entry, is_new] = numbers.try_emplace(value, values.size());
    if (is_new) values.push_back(std::move(graph.values[value]));
    value = entry->second;
  });
  graph.values = std::move(values);
  for (SizeSymbol& symbol : graph.symbols) {
    const auto found = symbol.value ? numbers.find(*symbol.value) : numbers.end();
    symbol.value = found == numbers.end() ? std::nullopt : std::optional(found->second);
  }
}

void assign_names(Graph& graph, std::map<std::string, SizeSymbol> symbols) {
  Names names;
  size_t constants = 0;
  for (ValueInfo& value : graph.values) {
    if (!value.name.empty()) value.name = names.unique(value.name);
  }
  for (ValueInfo& value : graph.values) {
    if (value.name.empty() && value.data) value.name = names.unique(text("constants/{}", constants++));
  }
  name_nodes(graph, graph.body, names);

  Names symbol_names;
  for (const auto& [provisional, symbol] : symbols) symbol_names.unique(symbol.name);
  graph.symbols.clear();
  std::set<std::string> listed;
  const auto final_name = [&](const std::string& provisional) {
    SizeSymbol& symbol = symbols[provisional];
    if (symbol.name.empty()) symbol.name = symbol_names.unique(text("s{}", listed.size()));
    if (listed.insert(provisional).second) graph.symbols.push_back(symbol);
    return symbol.name;
  };
  for (ValueInfo& value : graph.values) {
    for (Size& size : value.type.sizes) {
      std::string& source = size.expression;
      for (size_t start = source.find('s'); start != std::string::npos;) {
        const size_t length = source.find_first_not_of("0123456789", start + 1) - start;
        const std::string name = final_name(source.substr(start, length));
        source.replace(start, length, name);
        start = source.find('s', start + name.size());
      }
    }
  }
}

}  // namespace rl::layers
