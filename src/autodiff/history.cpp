#include "autodiff/history.h"

#include <atomic>

namespace rl::autodiff {
namespace {

// Lets go of a chain of any length one link at a time, where destructors would recurse.
void release_later(Ref<Counted> link) {
  thread_local std::vector<Ref<Counted>>* queue = nullptr;
  if (!link || !link->has_one_owner()) return;
  if (queue) return queue->push_back(std::move(link));
  std::vector<Ref<Counted>> links;
  links.push_back(std::move(link));
  queue = &links;
  while (!links.empty()) {
    const Ref<Counted> last = std::move(links.back());
    links.pop_back();
  }
  queue = nullptr;
}

template <class T>
void release_later_from(Ref<T>& holder) {
  Ref<Counted> link = holder;
  holder = {};
  release_later(std::move(link));
}

bool is_stale(const History* history) {
  if (!history || !history->view) return false;
  const History* root = history_in(history->view->root.get());
  return root && root->writes != history->view->seen_writes;
}

Edge recorded_edge(GradientMark* mark) {
  if (mark && mark->requires_grad) return {.leaf = Ref(mark)};
  const History* history = history_in(mark);
  return history ? history->edge : Edge();
}

void take_view_again(History& history) {
  History::View& view = *history.view;
  view.seen_writes = history_in(view.root.get())->writes;
  const auto node = make_ref<Node>(*view.step.op, view.origin);
  node->inputs.push_back({0, 0, recorded_edge(view.parent.get())});
  node->wanted = bit(0);
  node->arguments = view.step.arguments;
  node->results = {view.result};
  history.set_edge(node->inputs[0].edge ? Edge{node} : Edge());
}

}  // namespace

Node::Node(const ops::Operator& op, const ir::Origin& origin) : op(op), origin(origin) {
  static std::atomic<uint64_t> count = 0;
  number = count.fetch_add(1, std::memory_order_relaxed);
}

Node::~Node() {
  for (Input& input : inputs) release_later_from(input.edge.node);
}

History::~History() {
  if (retains && edge.node) std::erase(edge.node->retainers, this);
  if (view) release_later_from(view->parent);
}

void History::set_edge(Edge next) {
  if (retains && edge.node) std::erase(edge.node->retainers, this);
  edge = std::move(next);
  if (retains && edge.node) edge.node->retainers.push_back(this);
}

History& history_for(GradientMark& mark) {
  if (!mark.history) mark.history = make_ref<History>();
  return *history_in(&mark);
}

bool is_derived(const GradientMark* mark) {
  const History* history = history_in(mark);
  return history && (history->edge || is_stale(history));
}

Edge edge_of(GradientMark* mark) {
  std::vector<History*> stale;
  for (History* next = history_in(mark); is_stale(next); next = history_in(next->view->parent.get()))
    stale.push_back(next);
  for (size_t i = stale.size(); i-- > 0;) take_view_again(*stale[i]);
  return recorded_edge(mark);
}

Value stand_in_for(const Value& value) {
  if (value.is_list()) return map_items(value, &stand_in_for);
  if (ir::kind_of(value) != Value::Kind::Tensor) return value;
  return Value(Ref<Capsule>(make_ref<ir::SymbolicTensor>(ir::spec_of(value))));
}

}  // namespace rl::autodiff
