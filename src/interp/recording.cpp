#include "interp/recording.h"

#include <unordered_set>

#include "base/descent.h"
#include "interp/interpreter.h"
#include "ir/inline.h"
#include "ir/prim.h"
#include "ops/grad_mode.h"
#include "ops/table.h"

namespace rl::interp {
namespace {

class UseFinder {
 public:
  explicit UseFinder(const Value& root) : root_(root) {}

  AutogradUse find(const ir::Graph& graph) {
    static const Symbol gradients[] = {Symbol("aten::grad"), Symbol("aten::backward")};
    static const Symbol marks[] = {Symbol("prim::grad"), Symbol("aten::requires_grad_")};
    AutogradUse use = AutogradUse::None;
    ir::for_each_node(graph.body(), [&](const ir::Node& node) {
      if (std::ranges::count(gradients, node.kind)) use = AutogradUse::Gradients;
      if (std::ranges::count(marks, node.kind)) use = std::max(use, AutogradUse::Marks);
      if (node.kind == ir::prim::CallMethod) use = std::max(use, find_behind(node));
    });
    return use;
  }

 private:
  AutogradUse find_behind(const ir::Node& call) {
    const ir::ClassType* receiver = call.inputs[0]->type->class_type();
    const std::string& name = call.value(ir::attr::name).string();
    if (!receiver || receiver->flavor != ir::ClassType::Flavor::Interface || !names_.insert(name).second)
      return AutogradUse::None;
    const Descent descent;
    AutogradUse use = AutogradUse::None;
    for (const ir::ClassType* type : classes()) {
      try {
        if (const ir::Function* method = type->find_method(name))
          use = std::max(use, find(*ir::inline_calls(*method, "")));
      } catch (const Error&) {
        continue;  // it fails in the same way if it is ever called
      }
    }
    return use;
  }

  std::unordered_set<const ir::ClassType*> classes() const {
    std::unordered_set<const ir::ClassType*> found;
    std::unordered_set<const void*> seen;
    for (Values left = {root_}; !left.empty();) {
      const Value value = std::move(left.back());
      left.pop_back();
      if (!seen.insert(value.identity()).second) continue;
      if (value.is_sequence()) left.insert(left.end(), value.items().begin(), value.items().end());
      if (!value.is_object()) continue;
      found.insert(&ir::class_of(value.object()));
      left.insert(left.end(), value.object().slots.begin(), value.object().slots.end());
    }
    return found;
  }

  const Value& root_;
  std::unordered_set<std::string> names_;
};

}  // namespace

AutogradUse autograd_use(const ir::Graph& graph, const Value& root) { return UseFinder(root).find(graph); }

Value Recording::apply(const ops::Operator& op, const Values& arguments) {
  return call_operator(op, arguments);
}

Value Recording::run(const ops::Operator& op, const Values& arguments) { return ops::invoke(op, arguments); }

Value Recording::snapshot(const Value& tensor) {
  return tensor.tensor().with_storage(tensor.tensor().storage().snapshot());
}

bool& Recording::grad_mode() { return ops::grad_mode(); }

}  // namespace rl::interp
