#include "ops/table.h"

#include <deque>
#include <mutex>
#include <unordered_map>

#include "ir/graph.h"
#include "ops/custom.h"

namespace rl::ops {

#define RELIGHT_FAMILY(name) void declare_##name(Table& table);
#include "families.inc"
#undef RELIGHT_FAMILY

namespace {

// An operator as declared. Parsing every schema would take longer than loading a small model.
struct Entry {
  Operator op;
  std::string schema;
  const Entry* original = nullptr;  // of an alias or an in-place form
  bool is_in_place = false;
  bool has_in_place_form = false;
};

struct Overloads {
  std::vector<Entry*> entries;
  std::once_flag once;
  std::vector<const Operator*> operators;
};

std::string_view name_in(std::string_view schema) { return schema.substr(0, schema.find_first_of(".(")); }

std::string in_place_body(const ir::Schema& schema) {
  const size_t separator = schema.name.find("::");
  const std::string arguments = join(schema.parameters, ", ", [](const ir::Parameter& parameter) {
    return parameter.keyword_only ? text("{0}={0}", parameter.name) : parameter.name;
  });
  return text("return ops.relight.assign({}, ops.{}.{}({}))", schema.parameters[0].name,
              schema.name.substr(0, separator), schema.name.substr(separator + 2), arguments);
}

void complete(Entry& entry) {
  Operator& op = entry.op;
  ir::Schema schema = ir::parse_schema((entry.original ? *entry.original : entry).schema);
  if (entry.is_in_place) {
    op.form = Operator::Form::Composite;
    op.body = in_place_body(schema);
    for (ir::Parameter* part : {&schema.parameters.at(0), &schema.results.at(0)})
      part->aliased = part->written = true;
  } else if (entry.original) {
    static_cast<Behaviour&>(op) = entry.original->op;
  }
  schema.name = op.kind.str();
  static_cast<ir::Schema&>(op) = std::move(schema);
}

// Type variables match anything: the verifier, not this, is the judge of a graph's types.
bool accepts(const ir::Type& wanted, const ir::Type& given) {
  using Kind = ir::Type::Kind;
  if (wanted.is(Kind::Variable) || ir::is_subtype(given, wanted)) return true;
  if (wanted.is(Kind::Number)) return given.is(Kind::Bool);
  const auto accepts_part = [](const ir::TypePtr& a, const ir::TypePtr& b) { return accepts(*a, *b); };
  if (wanted.is(Kind::Union)) {
    return std::ranges::any_of(wanted.elements(),
                               [&](const ir::TypePtr& member) { return accepts(*member, given); });
  }
  return wanted.kind() == given.kind() && !wanted.elements().empty() &&
         std::ranges::equal(wanted.elements(), given.elements(), accepts_part);
}

bool accepts(const Operator& op, const ir::Node& node) {
  const size_t count = op.parameters.size();
  if (node.inputs.size() < count || (node.inputs.size() > count && !op.variadic)) return false;
  for (size_t i = 0; i < count; ++i) {
    if (!accepts(*op.parameters[i].type, *node.inputs[i]->type)) return false;
  }
  return node.outputs.size() == op.results.size();
}

Value run_kernel(const Operator& op, Args args) {
  std::vector<Tensor> outputs;
  for (const TensorSpec& spec : op.rule(args)) outputs.push_back(allocate(spec));
  if (std::ranges::any_of(outputs, &Tensor::numel)) {
    ImmediateSteps steps;
    op.binder(args, outputs, steps);
  }
  return outputs.size() == 1 ? Value(outputs[0]) : Value::tuple({outputs.begin(), outputs.end()});
}

}  // namespace

struct Table::State {
  Entry& add(std::string_view name) {
    Entry& entry = entries.emplace_back();
    entry.op.kind = Symbol(name);
    by_kind[entry.op.kind].entries.push_back(&entry);
    return entry;
  }

  void add_in_place(std::string_view name, const Entry& original) {
    Entry& entry = add(std::string(name) + "_");
    entry.original = &original;
    entry.is_in_place = true;
  }

  // Declarations are chained at once, so the search from the back is short.
  Entry& entry_of(const Operator& op) {
    return *std::find_if(entries.rbegin(), entries.rend(),
                         [&](const Entry& entry) { return &entry.op == &op; });
  }

  std::deque<Entry> entries;
  std::unordered_map<Symbol, Overloads> by_kind;
};

Declaration& Declaration::symbolic() {
  op_.takes_stand_ins = true;
  return *this;
}

Declaration& Declaration::impure() {
  op_.is_impure = true;
  return *this;
}

Declaration& Declaration::in_place() {
  Entry& original = table_.state_->entry_of(op_);
  original.has_in_place_form = true;
  table_.state_->add_in_place(op_.kind.str(), original);
  return *this;
}

Declaration& Declaration::alias(std::string_view name) {
  const Entry& original = table_.state_->entry_of(op_);
  table_.state_->add(name).original = &original;
  // As in PyTorch, an alias outside torch.special has the in-place form that its original has.
  if (original.has_in_place_form && !name.starts_with("aten::special_"))
    table_.state_->add_in_place(name, original);
  return *this;
}

Declaration& Declaration::lanes(LaneRule rule) {
  op_.lanes = std::move(rule);
  return *this;
}

Table::Table() : state_(std::make_unique<State>()) {
#define RELIGHT_FAMILY(name) declare_##name(*this);
#include "families.inc"
#undef RELIGHT_FAMILY
}

Table::~Table() = default;

Operator& Table::declare(std::string_view schema, Operator::Form form) {
  Entry& entry = state_->add(name_in(schema));
  entry.schema = schema;
  entry.op.form = form;
  return entry.op;
}

Declaration Table::function(std::string_view schema, Function function) {
  Operator& op = declare(schema, Operator::Form::Function);
  op.function = function;
  return {*this, op};
}

Declaration Table::kernel(std::string_view schema, Rule rule, Kernel kernel) {
  const auto binder = [kernel = std::move(kernel)](Args args, Outputs outputs, Steps& steps) {
    Values kept;
    for (size_t i = 0; i < args.size(); ++i) kept.push_back(args[i]);
    steps.add([kernel, args = std::move(kept), outputs = std::vector(outputs.begin(), outputs.end())] {
      kernel(args, outputs);
    });
  };
  return this->kernel(schema, std::move(rule), Binder(binder));
}

Declaration Table::kernel(std::string_view schema, Rule rule, Binder binder) {
  Operator& op = declare(schema, Operator::Form::Kernel);
  op.rule = std::move(rule);
  op.binder = std::move(binder);
  return {*this, op};
}

Declaration Table::view(std::string_view schema, ViewRule rule) {
  Operator& op = declare(schema, Operator::Form::View);
  op.view = rule;
  return {*this, op};
}

Declaration Table::composite(std::string_view schema, std::string_view body) {
  Operator& op = declare(schema, Operator::Form::Composite);
  op.body = body;
  return {*this, op};
}

std::span<const Operator* const> Table::overloads(Symbol kind) const {
  const auto found = state_->by_kind.find(kind);
  if (found == state_->by_kind.end()) return custom_overloads(kind);
  Overloads& overloads = found->second;
  std::call_once(overloads.once, [&] {
    for (Entry* entry : overloads.entries) complete(*entry);
    for (Entry* entry : overloads.entries) overloads.operators.push_back(&entry->op);
  });
  return overloads.operators;
}

const Operator& Table::get(std::string_view name) const {
  const std::string_view kind = name_in(name);
  const std::string_view overload = name.substr(std::min(kind.size() + 1, name.size()));
  for (const Operator* op : overloads(Symbol(kind))) {
    if (op->overload == overload) return *op;
  }
  fail("there is no operator {}", name);
}

std::vector<Symbol> Table::kinds() const {
  std::vector<Symbol> kinds;
  for (const auto& [kind, overloads] : state_->by_kind) kinds.push_back(kind);
  std::ranges::sort(kinds, {}, &Symbol::str);
  return kinds;
}

const Table& table() {
  // Never destroyed, since a model may outlive static objects.
  static const Table& instance = *new Table;
  return instance;
}

const Operator* operator_of(const ir::Node& node) {
  if (node.schema) return static_cast<const Operator*>(node.schema);
  const auto is_unknown = [](const ir::Var* var) { return var->type->is(ir::Type::Kind::Unknown); };
  if (std::ranges::any_of(node.outputs, is_unknown)) return nullptr;
  for (const Operator* op : table().overloads(node.kind)) {
    if (accepts(*op, node)) return op;
  }
  return nullptr;
}

Value invoke(const Operator& op, Args args) {
  if (op.form == Operator::Form::Function) {
    return op.function ? op.function(args) : static_cast<const CustomOperator&>(op).closure(args);
  }
  if (op.form == Operator::Form::Kernel) return run_kernel(op, args);
  RL_ASSERT(op.form == Operator::Form::View);
  const TensorSpec spec = op.view(args);
  return Tensor(Ref<Storage>(&args.tensor(0).storage()), spec.dtype, ir::hints(spec.sizes),
                ir::hints(spec.strides), spec.offset.hint());
}

}  // namespace rl::ops
