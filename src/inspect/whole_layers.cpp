#include "inspect/whole_layers.h"

#include "interp/composites.h"
#include "ops/table.h"

namespace rl::inspect {

const ir::OperatorBodies& whole_layer_bodies() {
  static const ops::Operator& encoder_layer = ops::table().get("aten::_transformer_encoder_layer_fwd");
  static const ir::OperatorBodies bodies = {{&encoder_layer, &interp::function_of(encoder_layer)}};
  return bodies;
}

std::shared_ptr<runtime::Entry> entry_by_module(runtime::Session& session, const ir::Function& method,
                                                const std::string& path) {
  runtime::Entry& own = session.entry(method, path);
  bool has_whole_layer = false;
  ir::for_each_node(session.inlined_graph(own).body(), [&](const ir::Node& node) {
    has_whole_layer |= whole_layer_bodies().contains(node.schema);
  });
  if (!has_whole_layer) return {&own, [](runtime::Entry*) {}};
  std::vector<ir::InlinedCall> calls;
  return session.entry(ir::inline_calls(method, path, {}, calls, whole_layer_bodies()));
}

}  // namespace rl::inspect
