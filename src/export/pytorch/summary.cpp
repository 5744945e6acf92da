#include "export/pytorch/summary.h"

#include <algorithm>

#include "export/pytorch/names.h"
#include "export/pytorch/survey.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::pytorch {
namespace {

namespace prim = ir::prim;
using Terms = std::vector<Term>;

constexpr size_t kMostNodes = 4000;
constexpr size_t kMaxTermDepth = 16;

bool is_constant(const Term& term) { return term.is(Term::Kind::Constant); }
bool has_tensors(const ir::Var* var) { return ir::to_string(*var->type).find("Tensor") != std::string::npos; }

Values values_of(const Terms& terms) {
  Values values;
  for (const Term& term : terms) values.push_back(term.value);
  return values;
}

class Summarizer {
 public:
  Summarizer(const Object& module, ir::Unit& unit) : module_(module), unit_(unit) {}

  Term call(const ir::Function& function, const Terms& arguments) {
    if (++depth_ > kMaxTermDepth) fail("calls nest too deeply");
    const ir::Graph& graph = function.graph();
    Terms outer = std::exchange(terms_, Terms(graph.var_count()));
    assign(graph.body().inputs, arguments);
    const std::optional<Terms> results = run(graph.body());
    if (!results) fail("the function always raises");
    terms_ = std::move(outer);
    --depth_;
    return results->at(0);
  }

  Summary summary;

 private:
  Terms read(const ir::Vars& vars) const {
    Terms terms;
    for (const ir::Var* var : vars) terms.push_back(terms_[var->id]);
    return terms;
  }

  void assign(const ir::Vars& vars, const Terms& terms) {
    for (size_t i = 0; i < vars.size(); ++i) terms_[vars[i]->id] = i < terms.size() ? terms[i] : Term();
  }

  // Nothing if the block raises.
  std::optional<Terms> run(const ir::Block& block) {
    for (const ir::Node* node : block.nodes) {
      if (++nodes_ > kMostNodes) fail("the method is too long");
      if (node->kind.unqualified() == "RaiseException") return std::nullopt;
      const std::optional<Terms> results =
          node->blocks.empty() ? apply(*node, read(node->inputs)) : branch(*node);
      if (!results) return std::nullopt;
      assign(node->outputs, *results);
    }
    return read(block.outputs);
  }

  std::optional<Terms> branch(const ir::Node& node) {
    const Term test = terms_[node.inputs[0]->id];
    if (node.kind == prim::If && is_constant(test)) return run(*node.blocks[test.value.to_bool() ? 0 : 1]);
    const size_t before = summary.steps.size();
    std::vector<Terms> survivors;
    for (const ir::Block* block : node.blocks) {
      const size_t count = summary.steps.size();
      std::optional<Terms> results = run(*block);
      results ? survivors.push_back(std::move(*results)) : summary.steps.resize(count);
    }
    if (node.kind == prim::If && survivors.size() < 2) {
      return survivors.empty() ? std::nullopt : std::optional(survivors[0]);
    }
    if (summary.steps.size() != before) fail("the steps depend on the inputs");
    return Terms();
  }

  Term field(const ir::Node& node) {
    const std::string& name = name_of(node);
    summary.reads_training |= name == "training";
    if (name == "training") return {Term::Kind::Constant, false};
    const Value& value = module_.slots.at(ir::class_of(module_).find_field(name).value());
    return value.is_tensor() ? Term{Term::Kind::Field, name} : Term{Term::Kind::Constant, value};
  }

  Terms apply(const ir::Node& node, const Terms& inputs) {
    const Symbol kind = node.kind;
    if (node.schema) return apply_operator(node, inputs);
    if (kind == prim::Constant) return {{Term::Kind::Constant, node.value(ir::attr::value)}};
    if (kind == prim::UncheckedCast) return inputs;
    if (kind == prim::Uninitialized || kind == prim::IsInstance) return {};
    if (kind == prim::CallFunction) return {call(*unit_.find_function(name_of(node)), inputs)};
    if (kind == prim::ListConstruct || kind == prim::TupleConstruct) {
      if (!std::ranges::all_of(inputs, is_constant)) return {{.kind = Term::Kind::Sequence, .items = inputs}};
      return {{Term::Kind::Constant, Value::list(values_of(inputs))}};
    }
    if (kind == prim::ListUnpack || kind == prim::TupleUnpack) return items_of(inputs[0]);
    const bool is_own = !node.inputs.empty() && node.inputs[0]->type->class_type() == module_.type;
    if (is_own && kind == prim::GetAttr) return {field(node)};
    if (is_own && kind == prim::CallMethod)
      return {call(*ir::class_of(module_).find_method(name_of(node)), inputs)};
    fail("no layer uses {}", kind);
  }

  static Terms items_of(const Term& sequence) {
    if (!is_constant(sequence)) return sequence.items;
    Terms items;
    for (const Value& item : sequence.value.items()) items.push_back({Term::Kind::Constant, item});
    return items;
  }

  Terms apply_operator(const ir::Node& node, const Terms& inputs) {
    const std::string_view name = node.kind.unqualified();
    const ops::Operator& op = *ops::operator_of(node);
    if (is_among(name, "warn NumToTensor")) return {};
    if (is_among(name, "__is__ __isnot__") && inputs[0].is(Term::Kind::Field) && inputs[1].is_none()) {
      return {{Term::Kind::Constant, name == "__isnot__"}};
    }
    const bool writes = std::ranges::any_of(op.parameters, &ir::Parameter::written);
    if (writes || op.is_impure || std::ranges::any_of(node.outputs, has_tensors)) {
      Terms results;
      for (size_t i = 0; i < node.outputs.size(); ++i)
        results.push_back({Term::Kind::Result, summary.steps.size(), i});
      summary.steps.push_back({&node, inputs});
      return results;
    }
    const bool is_known =
        op.form == ops::Operator::Form::Function && std::ranges::all_of(inputs, is_constant);
    if (!is_known || node.outputs.size() != 1 || name == "mul") return {};
    return {{Term::Kind::Constant, ops::invoke(op, values_of(inputs))}};
  }

  const Object& module_;
  ir::Unit& unit_;
  Terms terms_;
  size_t nodes_ = 0;
  size_t depth_ = 0;
};

}  // namespace

std::optional<Summary> summarize(const Object& module, const ir::Function& method) {
  Summarizer summarizer(module, method.unit());
  try {
    Terms arguments;
    for (const ir::Parameter& parameter : method.schema().parameters) {
      if (arguments.empty()) {
        arguments.emplace_back();
      } else if (parameter.default_value) {
        arguments.push_back({Term::Kind::Constant, *parameter.default_value});
      } else {
        arguments.push_back({.kind = Term::Kind::Input, .index = summarizer.summary.input_count++});
      }
    }
    summarizer.summary.result = summarizer.call(method, arguments);
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::move(summarizer.summary);
}

}  // namespace rl::pytorch
