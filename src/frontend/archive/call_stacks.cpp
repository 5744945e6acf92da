// The stacks belong to the lite interpreter's bytecode, not to the code that we compile:
//   bytecode.pkl              (version, (method, (("instructions", ((opcode, ...), ...)), ...), ...), ...)
//   mobile_debug_handles.pkl  the same, with a handle for each instruction in place of the instructions
//   callstack_debug_map.pkl   ((handle, source tag, operator, call), ...)
// A call is None or ((class, attribute) or None, source tag, inner call, function). Both forms of a method
// have its operators in one order, so the nth use of an operator in the bytecode is the nth in the graph.
#include "frontend/archive/call_stacks.h"

#include <map>
#include <unordered_map>

#include "base/budget.h"
#include "base/error.h"
#include "frontend/archive/pickle.h"
#include "ir/prim.h"

namespace rl::archive {
namespace {

using FramePtr = std::shared_ptr<const ir::Frame>;
using CallsByOperator = std::map<std::string, Values, std::less<>>;

// Of the bytecode's constants, nothing is needed.
class PlainData : public PickleContext {
  Value global(std::string_view, std::string_view) override { return {}; }
  Value build(const Value&, const Value&) override { return {}; }
  Value persistent(const Value&) override { return {}; }
  // A list of ints is the argument of a global.
  Value reduce(const Value&, const Value& arguments) override {
    return arguments.items().empty() ? Value() : arguments.items()[0];
  }
};

Value read_data(const PackedEntry& record) {
  PlainData context;
  return unpickle(record.unpack(), context);
}

const Value& item(const Value& tuple, size_t index) {
  return tuple_items(tuple, index + 1, "a call stack")[index];
}

// The contents of the first table of each method.
std::map<std::string, Value> first_tables(const Value& file) {
  std::map<std::string, Value> tables;
  for (const Value& method : file.items()) {
    if (method.is_tuple()) tables[item(method, 0).string()] = item(item(item(method, 1), 0), 1);
  }
  return tables;
}

// Makes each chain of calls once.
class Frames {
 public:
  FramePtr under(FramePtr frame, Value call) {
    for (; !call.is_none(); call = Value(item(call, 2))) {
      ir::Frame inner = describe(frame, call);
      FramePtr& known = frames_[{frame.get(), inner.path, inner.method}];
      if (!known) known = std::make_shared<const ir::Frame>(std::move(inner));
      frame = known;
    }
    return frame;
  }

 private:
  static ir::Frame describe(const FramePtr& caller, const Value& call) {
    ir::Frame frame{.caller = caller, .path = caller->path, .method = item(call, 3).string()};
    if (item(call, 0).is_none()) return frame;
    const std::string& class_name = item(item(call, 0), 0).string();
    const std::string& attribute = item(item(call, 0), 1).string();
    frame.class_name = class_name.substr(class_name.rfind('.') + 1);
    if (attribute == "SELF" || attribute == "INSTANCE_NAME_UNKNOWN") return frame;
    frame.path += (frame.path.empty() ? "" : ".") + attribute;
    return frame;
  }

  std::map<std::tuple<const ir::Frame*, std::string, std::string>, FramePtr> frames_;
};

class CallStacks {
 public:
  static constexpr std::string_view kRecords[] = {"bytecode.pkl", "mobile_debug_handles.pkl",
                                                  "callstack_debug_map.pkl"};

  explicit CallStacks(Zip& zip) {
    for (const std::string_view record : kRecords) packed_.push_back(zip.read_packed(record));
  }

  // The caller holds the unit's mutex.
  void restore(const std::string& method, ir::Graph& graph) {
    std::map<std::string_view, std::vector<ir::Node*>> nodes;
    ir::for_each_node(graph.body(), [&](ir::Node& node) { nodes[node.kind.str()].push_back(&node); });
    if (nodes.contains(ir::prim::CallMethod.str()) || nodes.contains(ir::prim::CallFunction.str())) return;
    const Budget::Respite respite;
    try {
      if (!packed_.empty()) decode(std::exchange(packed_, {}));
      Frames frames;
      for (const auto& [kind, calls] : methods_[method]) {
        const std::vector<ir::Node*>& uses = nodes[kind];
        if (uses.size() != calls.size()) continue;
        for (size_t i = 0; i < uses.size(); ++i)
          uses[i]->origin.frame = frames.under(uses[i]->origin.frame, calls[i]);
      }
    } catch (const std::exception&) {
      methods_.clear();  // damaged debug records must not stop a model from running
    }
  }

 private:
  void decode(const std::vector<PackedEntry>& records) {
    std::unordered_map<int64_t, Value> stacks;
    const Value map = read_data(records[2]);
    for (const Value& entry : map.items()) stacks[item(entry, 0).to_int()] = entry;
    const std::map<std::string, Value> handles = first_tables(read_data(records[1]));
    for (const auto& [method, instructions] : first_tables(read_data(records[0]))) {
      const Values& own = item(handles.at(method), 0).items();
      for (size_t i = 0; i < instructions.items().size(); ++i) {
        const std::string& opcode = item(instructions.items()[i], 0).string();
        if (opcode != "OP" && opcode != "OPN") continue;
        const Value& stack = stacks.at(own.at(i).to_int());
        methods_[method][item(stack, 2).string()].push_back(item(stack, 3));
      }
    }
  }

  std::vector<PackedEntry> packed_;  // until they are decoded
  std::map<std::string, CallsByOperator> methods_;
};

}  // namespace

RestoreFrames read_call_stacks(Zip& zip) {
  for (const std::string_view record : CallStacks::kRecords) {
    if (!zip.contains(record)) return {};
  }
  return [stacks = std::make_shared<CallStacks>(zip)](const std::string& method, ir::Graph& graph) {
    stacks->restore(method, graph);
  };
}

}  // namespace rl::archive
