#include "ir/inline.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace rl::ir {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Flavor = ClassType::Flavor;

// Net has the attributes up and down, both of class Pair, whose attributes 0 and 1 are of class Leaf.
class Inline : public testing::Test {
 protected:
  Inline() {
    for (const char* name : {"0", "1"}) pair_.add_field({name, Type::of_class(leaf_)});
    for (const char* name : {"up", "down"}) net_.add_field({name, Type::of_class(pair_)});
    leaf_.add_method(function("forward", R"(graph(%self : a.___torch_mangle_3.Leaf, %x : Tensor):
      %y : Tensor = aten::relu(%x) # leaf.py:3:8
      return (%y))"));
    pair_.add_method(function("both", R"(graph(%self : Pair, %x : Tensor):
      %a : a.___torch_mangle_3.Leaf = prim::GetAttr[name="0"](%self)
      %b : a.___torch_mangle_3.Leaf = prim::GetAttr[name="1"](%self)
      %y : Tensor = prim::CallMethod[name="forward"](%a, %x) # pair.py:5:1
      %z : Tensor = prim::CallMethod[name="forward"](%b, %y)
      return (%z))"));
  }

  std::unique_ptr<Function> function(std::string name, std::string body) {
    return std::make_unique<Function>(unit_, Schema{std::move(name)},
                                      [this, body](Graph& graph) { parse_into(graph, body, {&unit_}); });
  }

  void define(const std::string& name, std::string_view nodes) {
    unit_.add_function(name, function(name, text("graph(%x : Tensor):\n{}\nreturn (%y)", nodes)));
  }

  std::unique_ptr<Graph> inline_forward(std::string_view nodes, const std::string& path = "") {
    const Function& forward = net_.add_method(function("forward", text(R"(
      graph(%self : Net, %x : Tensor, %c : bool, %n : int):
        %up : Pair = prim::GetAttr[name="up"](%self)
        %down : Pair = prim::GetAttr[name="down"](%self)
        {}
        return (%y))",
                                                                       nodes)));
    const std::string before = print_graph(forward.graph());
    std::unique_ptr<Graph> graph = inline_calls(forward, path);
    verify(*graph);
    EXPECT_EQ(print_graph(forward.graph()), before);
    return graph;
  }

  static std::vector<Origin> origins(const Graph& graph, std::string_view kind) {
    std::vector<Origin> found;
    for_each_node(graph.body(), [&](const Node& node) {
      if (node.kind.str() == kind) found.push_back(node.origin);
    });
    return found;
  }

  static std::vector<std::string> scopes(const Graph& graph, std::string_view kind = "aten::relu") {
    std::vector<std::string> paths;
    for (const Origin& origin : origins(graph, kind)) paths.push_back(origin.scope());
    return paths;
  }

  static std::string call(const std::string& callee, std::string_view argument, std::string_view result) {
    return text("{} : Tensor = prim::CallFunction[name=\"{}\"]({})\n", result, callee, argument);
  }

  Unit unit_;
  ClassType& leaf_ = unit_.add_class("a.___torch_mangle_3.Leaf", Flavor::Module);
  ClassType& pair_ = unit_.add_class("Pair", Flavor::Module);
  ClassType& net_ = unit_.add_class("Net", Flavor::Module);
};

TEST_F(Inline, InstancesOfOneClassKeepTheirOwnPaths) {
  const auto graph = inline_forward(R"(
    %h : Tensor = prim::CallMethod[name="both"](%up, %x) # net.py:9:4
    %y : Tensor = prim::CallMethod[name="both"](%down, %h))");
  EXPECT_THAT(scopes(*graph), ElementsAre("up.0", "up.1", "down.0", "down.1"));

  const Origin origin = origins(*graph, "aten::relu")[0];
  EXPECT_EQ(origin.place(), "  in up.0 (Leaf.forward)\n  at leaf.py:3:8");
  EXPECT_EQ(origin.frame->call_site.location(), "pair.py:5:1");
  EXPECT_EQ(origin.frame->caller->method, "both");
  EXPECT_EQ(origin.frame->caller->call_site.location(), "net.py:9:4");
  EXPECT_EQ(origin.frame->caller->caller->class_name, "Net");
  EXPECT_EQ(origin.frame->caller->caller->caller, nullptr);
}

TEST_F(Inline, ValuesFlowThroughTheCopies) {
  define("twice", "%h : Tensor = aten::neg(%x)\n%y : Tensor = aten::add(%h, %x)");
  define("outer", call("twice", "%x", "%h") + call("twice", "%h", "%y"));
  EXPECT_EQ(print_graph(*inline_calls(*unit_.find_function("outer"), ""), {.origins = false}),
            R"(graph(%x : Tensor):
  %h : Tensor = aten::neg(%x)
  %y : Tensor = aten::add(%h, %x)
  %h.1 : Tensor = aten::neg(%y)
  %y.1 : Tensor = aten::add(%h.1, %y)
  return (%y.1)
)");
}

TEST_F(Inline, PathsPassThroughBlocksCastsTuplesAndArguments) {
  unit_.add_function("f.apply", function("f.apply", R"(graph(%m : Pair?, %x : Tensor):
    %p : Pair = prim::unchecked_cast(%m)
    %h : Tensor = aten::neg(%x)
    %y : Tensor = prim::CallMethod[name="both"](%p, %h)
    return (%y))"));
  const auto graph = inline_forward(R"(
    %t : (Pair, Pair) = prim::TupleConstruct(%up, %down)
    %y : Tensor = prim::Loop(%n, %c, %x)
      block0(%i : int, %h : Tensor):
        %first : Pair, %second : Pair = prim::TupleUnpack(%t)
        %m : Pair = prim::If(%c)
          block0():
            -> (%second)
          block1():
            -> (%down)
        %next : Tensor = prim::CallFunction[name="f.apply"](%m, %h)
        -> (%c, %next))",
                                    "body");
  EXPECT_THAT(scopes(*graph), ElementsAre("body.down.0", "body.down.1"));
  EXPECT_THAT(origins(*graph, "aten::neg")[0].place(), testing::StartsWith("  in body (apply)"));
}

TEST_F(Inline, AReceiverChosenAtRunTimeIsNotGuessed) {
  const auto graph = inline_forward(R"(
    %m : Pair = prim::If(%c) block0(): -> (%up) block1(): -> (%down)
    %y : Tensor = prim::CallMethod[name="both"](%m, %x))",
                                    "body");
  EXPECT_THAT(scopes(*graph), ElementsAre("body", "body"));
}

TEST_F(Inline, APlainClassKeepsItsCallersPath) {
  ClassType& helper = unit_.add_class("Helper", Flavor::Class);
  helper.add_method(
      function("run", "graph(%self : Helper, %x : Tensor): %y : Tensor = aten::relu(%x) return (%y)"));
  pair_.add_field({"helper", Type::of_class(helper)});
  const auto graph = inline_forward(R"(
    %h : Helper = prim::GetAttr[name="helper"](%up)
    %y : Tensor = prim::CallMethod[name="run"](%h, %x))",
                                    "body");
  EXPECT_THAT(origins(*graph, "aten::relu")[0].place(), testing::StartsWith("  in body (Helper.run)"));
}

TEST_F(Inline, CallsThatCannotBeInlinedStay) {
  ClassType& interface = unit_.add_class("Face", Flavor::Interface);
  interface.add_method(function("both", "graph(%self : Face, %x : Tensor): return (%x)"));
  define("broken", "this does not compile");
  const auto graph = inline_forward(R"(
    %m : Face = prim::unchecked_cast(%up)
    %h : Tensor = prim::CallMethod[name="both"](%m, %x))" +
                                    call("broken", "%h", "%k") + call("absent", "%k", "%y"));
  EXPECT_THAT(scopes(*graph, "prim::CallMethod"), ElementsAre(""));
  EXPECT_THAT(scopes(*graph, "prim::CallFunction"), ElementsAre("", ""));
}

TEST_F(Inline, RefusesRecursionAndAbsurdPrograms) {
  const auto expect_refusal = [&](const std::string& name, const std::string& reason) {
    EXPECT_THAT([&] { inline_calls(*unit_.find_function(name), ""); },
                ThrowsMessage<Error>(HasSubstr(reason)));
  };
  define("ping", call("pong", "%x", "%y"));
  define("pong", call("ping", "%x", "%y"));
  expect_refusal("ping", "ping calls itself");

  for (int i = 0; i < 600; ++i) define(text("deep{}", i), call(text("deep{}", i + 1), "%x", "%y"));
  expect_refusal("deep0", "nest more than");

  unit_.add_function("wide60", function("wide60", "graph(%x : Tensor): return (%x)"));
  for (int i = 0; i < 60; ++i) {
    const std::string next = text("wide{}", i + 1);
    define(text("wide{}", i), call(next, "%x", "%h") + call(next, "%h", "%y"));
  }
  expect_refusal("wide0", "too large");
}

}  // namespace
}  // namespace rl::ir
