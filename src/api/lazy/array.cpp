// Arrays, and the recording of operators on them.
#include "api/copies.h"
#include "api/lazy/access.h"
#include "lazy/grad.h"
#include "lazy/sync.h"
#include "relight/detail/lazy.h"

namespace relight::detail {

struct SourceLine : rl::ir::Origin {};

namespace {

thread_local const SourceLine* current_line = nullptr;
thread_local int no_grad_depth = 0;

}  // namespace

std::shared_ptr<const SourceLine> make_source_line(std::string file, int64_t number, int64_t column,
                                                   std::string text) {
  const auto line = std::make_shared<SourceLine>();
  const auto offset = static_cast<uint32_t>(std::clamp<int64_t>(column, 0, std::ssize(text)));
  line->range = {std::make_shared<rl::ir::Source>(rl::ir::Source{std::move(file), std::move(text), number}),
                 offset, offset};
  return line;
}

AtSourceLine::AtSourceLine(std::shared_ptr<const SourceLine> line)
    : line_(std::move(line)), outer_(std::exchange(current_line, line_.get())) {}

AtSourceLine::~AtSourceLine() { current_line = outer_; }

void add_no_grad_depth(int change) { no_grad_depth = std::max(no_grad_depth + change, 0); }

}  // namespace relight::detail

namespace rl::api {

lazy::Context lazy_context() {
  static const ir::Origin nowhere;
  const ir::Origin* line = relight::detail::current_line;
  return {line ? *line : nowhere, relight::detail::no_grad_depth == 0};
}

lazy::Graph* graph_in(const Value& value) {
  lazy::Graph* graph = nullptr;
  lazy::any_leaf(value, [&](const Value& leaf) {
    if (const auto* array = leaf.capsule<lazy::Array>()) graph = array->holder.graph();
    return graph != nullptr;
  });
  return graph;
}

namespace {

// Arrays of another graph must not be touched with only this one's lock.
void check_graph_of(const Value& value, lazy::Graph*& graph) {
  lazy::any_leaf(value, [&](const Value& leaf) {
    if (leaf.is_object()) fail("an operator on lazy arrays cannot take an object");
    const auto* array = leaf.capsule<lazy::Array>();
    if (!array) return false;
    if (graph && graph != array->holder.graph()) fail("arrays of two graphs cannot be mixed");
    graph = array->holder.graph();
    return false;
  });
}

// `graph` is null if the arguments are to choose it.
relight::Value record(lazy::Graph* graph, const relight::lazy::Operator& op,
                      std::span<const relight::Value> arguments, std::span<const relight::Keyword> keywords) {
  Values positional;
  std::vector<std::pair<std::string_view, Value>> named;
  guarded([&] {
    positional.reserve(arguments.size());
    for (const relight::Value& argument : arguments)
      check_graph_of(positional.emplace_back(Access::open(argument).value), graph);
    for (const auto& [name, value] : keywords)
      check_graph_of(named.emplace_back(name, Access::open(value).value).second, graph);
  });
  lazy::Graph& chosen = graph ? *graph : LazyAccess::open(relight::lazy::default_graph());
  return publish(recording(chosen,
                           [&](lazy::Recorder& recorder) {
                             return LazyAccess::open(op).call(recorder, positional, named);
                           }),
                 nullptr);
}

// The arrays, which must be of one graph.
Values opened(std::span<const relight::lazy::Array> arrays, lazy::Graph* graph) {
  return guarded([&] {
    Values values;
    for (const relight::lazy::Array& array : arrays)
      check_graph_of(values.emplace_back(open_array(array)), graph);
    return values;
  });
}

const lazy::Holder& holder_of(const relight::lazy::Array& array) {
  return guarded([&]() -> const lazy::Holder& { return lazy::array_of(open_array(array)).holder; });
}

}  // namespace
}  // namespace rl::api

namespace relight::lazy {

using detail::Access;
using detail::LazyAccess;
using rl::api::guarded;
using rl::api::holder_of;

Array::Array(const Tensor& tensor) : Array(default_graph().array(tensor)) {}

Array::Array(Value value) : value_(std::move(value)) {
  if (!is_array(value_))
    throw Error(rl::text("expected a lazy array, found {}", Access::open(value_).value.kind()));
}

bool is_array(const Value& value) { return rl::lazy::is_array(Access::open(value).value); }

DType Array::dtype() const { return static_cast<DType>(holder_of(*this)->dtype); }
std::span<const int64_t> Array::shape() const { return holder_of(*this)->sizes; }

Tensor Array::evaluate() const {
  return guarded([&] {
    const rl::lazy::Holder& holder = holder_of(*this);
    const rl::lazy::Graph::Lock lock(*holder.graph());
    rl::lazy::Variable* const variable = &*holder;
    if (!variable->is_finished) rl::lazy::sync(*holder.graph(), {&variable, 1});
    return Access::tensor(rl::api::snapshot(variable->value));
  });
}

Array Array::operator[](const Value& index) const {
  static const Operator select("select");
  static const Operator gather("index");
  if (index.kind() == Value::Kind::Int) return Array(call(select, {value_, 0, index}));
  return Array(call(gather, {value_, Value::list({index})}));
}

Array Array::slice(int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
                   int64_t step) const {
  static const Operator op("slice");
  return Array(
      call(op, {value_, axis, start ? Value(*start) : Value(), stop ? Value(*stop) : Value(), step}));
}

Array operator+(const Value& left, const Value& right) {
  static const Operator op("add");
  return Array(is_array(left) ? call(op, {left, right}) : call(op, {right, left}));
}

Array operator-(const Value& left, const Value& right) {
  static const Operator op("sub");
  static const Operator reversed("rsub");
  return Array(is_array(left) ? call(op, {left, right}) : call(reversed, {right, left}));
}

Array operator*(const Value& left, const Value& right) {
  static const Operator op("mul");
  return Array(is_array(left) ? call(op, {left, right}) : call(op, {right, left}));
}

Array operator/(const Value& left, const Value& right) {
  static const Operator op("div");
  return Array(call(op, {left, right}));
}

Array operator-(const Array& array) {
  static const Operator op("neg");
  return Array(call(op, {array}));
}

Operator::Operator(std::string_view name)
    : overloads_(guarded([&] { return std::make_shared<const rl::lazy::Overloads>(name); })) {}

Value call(const Operator& op, Span<Value> arguments, Span<Keyword> keywords) {
  return rl::api::record(nullptr, op, arguments, keywords);
}

Value Graph::call(const Operator& op, Span<Value> arguments, Span<Keyword> keywords) const {
  return rl::api::record(&LazyAccess::open(*this), op, arguments, keywords);
}

void sync(Span<Array> arrays) {
  if (arrays.empty()) return;
  rl::lazy::Graph& graph = *holder_of(arrays[0]).graph();
  std::vector<rl::lazy::Variable*> targets;
  for (const rl::Value& array : rl::api::opened(arrays, &graph))
    targets.push_back(&*rl::lazy::array_of(array).holder);
  guarded([&] {
    const rl::lazy::Graph::Lock lock(graph);
    rl::lazy::sync(graph, targets);
  });
}

std::vector<Array> grad(const Array& y, Span<Array> xs) {
  rl::lazy::Graph& graph = *holder_of(y).graph();
  const rl::Values inputs = rl::api::opened(xs, &graph);
  return rl::api::recording(graph, [&](rl::lazy::Recorder& recorder) {
    std::vector<Array> gradients;
    for (const rl::Value& gradient : rl::lazy::grad(recorder, rl::api::open_array(y), inputs))
      gradients.push_back(rl::api::publish_array(gradient));
    return gradients;
  });
}

Array stop_grad(const Array& array) {
  static const Operator op("detach");
  return Array(call(op, {array}));
}

NoGrad::NoGrad() { detail::add_no_grad_depth(1); }
NoGrad::~NoGrad() { detail::add_no_grad_depth(-1); }

}  // namespace relight::lazy
