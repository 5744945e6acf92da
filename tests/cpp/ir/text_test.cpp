#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <random>

#include "base/error.h"
#include "ir/parser.h"
#include "ir/prim.h"
#include "ir/printer.h"
#include "ir/shape_context.h"
#include "ir/symbolic.h"
#include "ir/verifier.h"

namespace rl::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Kind = Type::Kind;

const PrintOptions kBare{.origins = false};

constexpr std::string_view kEveryConstruct =
    R"(graph(%self : __torch__.m, %x.1 : Tensor, %"odd name" : int[]):
  %3 : bool = prim::Constant[value=True]() # <string>:3:10
  %n : int = prim::Constant[value=-9223372036854775808]() # model.py:1:0 in up.0.fc
  %y : Tensor? = prim::If(%3) # "my model.py":12:15 in "größe.a b"
    block0():
      %6 : Tensor = aten::relu(%x.1) # C:\models\a.py:7:2
      -> (%6)
    block1():
      %7 : NoneType = prim::Constant[value=None]() # in down
      -> (%7)
  %z : Tensor = prim::Loop(%n, %3, %x.1) # in:1:1 in in
    block0(%i : int, %z.1 : Tensor):
      prim::Print(%i, %"odd name") # a.py:2:2
      -> (%3, %z.1)
  %11 : bool = prim::isinstance[type : Dict(str, (int, float?)[])](%y) # a.py:2:30
  return (%y, %z)
)";

std::string reprinted(std::string_view text, const PrintOptions& options = {}) {
  Unit unit;
  unit.add_class("__torch__.m", ClassType::Flavor::Module);
  return print_graph(*parse_graph(text, {.unit = &unit}), options);
}

Value read_back(const Value& value) {
  const auto graph = parse_graph(
      text("graph():\n  %0 : Any = prim::Constant[value={}]()\n  return (%0)", print_value(value)));
  return *constant_of(graph->body().outputs[0]);
}

void refuses(std::string_view text, const std::string& reason) {
  EXPECT_THAT([&] { parse_graph(text); }, ThrowsMessage<Error>(HasSubstr(reason))) << text;
}

TEST(Text, EveryConstructReadsBack) { EXPECT_EQ(reprinted(kEveryConstruct), kEveryConstruct); }

TEST(Text, CommentsBecomeOrigins) {
  const auto graph = parse_graph(R"(graph(%x : Tensor):
    %a : Tensor = aten::relu(%x) # model.py:12:15 in up.0.fc
    %b : Tensor = aten::relu(%a)
    return (%b))");
  const auto& nodes = graph->body().nodes;
  EXPECT_EQ(nodes[0]->origin.range.location(), "model.py:12:15");
  EXPECT_EQ(nodes[0]->origin.scope(), "up.0.fc");
  EXPECT_EQ(nodes[1]->origin.range.location(), "<ir>:3:4");
}

TEST(Text, TypesReadBack) {
  for (const char* type :
       {"Scalar", "()", "(Device, str)", "Tensor?[]", "int[][]?", "Union(int, str, NoneType)", "Future(Any)",
        "$t[]", "Float()", "Long(2, 0, 3)", "Half(2, 3, strides=[1, 2], offset=4)", "Bool(offset=1)",
        "Float(2*s0 + 1, s1)", "Double(((s0 + 1) // 2), s0*s1 - s2, strides=[1, s3])"}) {
    const std::string graph = text("graph(%x : {}):\n  return (%x)\n", type);
    EXPECT_EQ(reprinted(graph), graph);
  }
}

TEST(Text, ConstantsReadBack) {
  for (const char* value : {"1.0",
                            "-0.0",
                            "1e+100",
                            "inf",
                            "-inf",
                            "nan",
                            "complex(1.5, -2.0)",
                            "cpu",
                            R"("a\"\\\n\x00é")",
                            "[]",
                            "()",
                            "(1,)",
                            R"({"a": [1, 2], "b": (None, False)})",
                            "Float(2){0.1, -inf}",
                            "Long(){9007199254740993}",
                            "Bool(1, 2){True, False}",
                            "Half(1){0.33325195}",
                            "ComplexFloat(1){complex(1.0, 2.0)}",
                            "Byte(0){}",
                            "[size(2*s0 - 1), 3]",
                            "slot(2)"}) {
    const std::string graph =
        text("graph():\n  %0 : Any = prim::Constant[value={}]()\n  return (%0)\n", value);
    EXPECT_EQ(reprinted(graph, kBare), graph);
  }
}

TEST(Text, RandomFloatsAndStringsKeepTheirBits) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const double number = std::bit_cast<double>(random());
    const float single = std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (std::isnan(number) || std::isnan(single)) continue;
    std::string bytes(random() % 12, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const Value value = Value::tuple({number, bytes, static_cast<int64_t>(random())});
    EXPECT_TRUE(identical(read_back(value), value)) << print_value(value);

    const Tensor tensor = Tensor::empty(DType::Float32, {});
    *tensor.mutable_data<float>() = single;
    EXPECT_EQ(*read_back(tensor).tensor().data<float>(), single);
  }
}

TEST(Text, RandomSizesReadBack) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    Graph graph;
    graph.shapes = std::make_shared<ShapeContext>();
    std::vector<Dim> dims = {2, -3, 8};
    for (const int hint : {9, 4, 6}) dims.push_back(graph.shapes->symbol(graph.shapes->add_slot(hint)));
    for (int step = 0; step < 5; ++step) {
      const Dim a = dims[random() % dims.size()];
      const Dim b = dims[random() % dims.size()];
      const Dim results[] = {a + b, a - b, a * b, b.hint() == 0 ? a : a / b};
      dims.push_back(results[random() % 4]);
    }
    graph.add_input(graph.body(), Type::tensor(TensorSpec(DType::Float32, {dims.back(), dims.end()[-2]})));
    const std::string printed = print_graph(graph);
    EXPECT_EQ(print_graph(*parse_graph(printed, {.hints = graph.shapes->hints()})), printed);
  }
}

TEST(Text, SizesAreReadAndPrintedWithoutGuards) {
  const auto graph = parse_graph("graph(%x : Float(s0, s1, s2)):\n  return (%x)");
  EXPECT_THAT(print_graph(*graph), HasSubstr("Float(s0, s1, s2)"));
  const Values other_sizes = {0, 1, 0};
  EXPECT_TRUE(ShapeContext::Evaluation(*graph->shapes, other_sizes).guards_hold());
}

TEST(Text, NamesAreMadeUnique) {
  Graph graph;
  for (const char* name : {"x", "x.1", "x", "", "7", "x"})
    graph.add_input(graph.body(), Type::of(Kind::Int), name);
  const std::string printed = print_graph(graph);
  EXPECT_EQ(printed,
            "graph(%x : int, %x.1 : int, %x.2 : int, %3 : int, %4 : int, %x.3 : int):\n  return ()\n");
  EXPECT_EQ(reprinted(printed), printed);
}

TEST(Text, LargeTensorsPrintAsASummaryThatIsRefused) {
  const Value large = Tensor::empty(DType::Float32, {64, 3});
  EXPECT_EQ(print_value(large), "<Float(64, 3)>");
  EXPECT_THAT([&] { read_back(large); }, ThrowsMessage<Error>(HasSubstr("only a summary")));
}

TEST(Text, MistakesAreRefusedWithTheirPlace) {
  refuses("graph():\n  return (%x)", "%x is not defined here\n  at <ir>:2:");
  refuses("graph(%x : int, %x : int):\n  return ()", "%x is defined twice");
  refuses("graph(%x : __torch__.m):\n  return ()", "unknown type __torch__.m");
  refuses("graph(%x : Dict(int)):\n  return ()", "expected 2 types, found 1");
  refuses("graph(%x : Float(1 // 0)):\n  return ()", "division by zero\n  at <ir>:1:");
  refuses("graph():\n  a::b[v=Float(2){1.0}]()\n  return ()", "shape [2] cannot have 1 elements");
  refuses("graph():\n  a::b[v=99999999999999999999]()\n  return ()", "expected a constant");
  refuses("graph():\n  a::b() # a remark\n  return ()", "expected a location");
  refuses("graph():\n  a::b()\n    block0(%i : int):\n      -> ()\n  return (%i)", "%i is not defined here");
  refuses("graph(%x : " + std::string(100'000, '('), "nests more than");
}

TEST(Text, DamagedTextIsReadOrRefused) {
  std::mt19937 random(3);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged(kEveryConstruct.substr(0, trial % 2 ? random() % kEveryConstruct.size() + 1 : -1));
    damaged[random() % damaged.size()] = kEveryConstruct[random() % kEveryConstruct.size()];
    std::string printed;
    try {
      printed = reprinted(damaged);
    } catch (const Error&) {
      ++refused;
      continue;
    }
    EXPECT_EQ(reprinted(printed), printed);
  }
  EXPECT_GT(refused, 250);
}

class Verifier : public testing::Test {
 protected:
  Verifier() {
    unit_.add_class("__torch__.m", ClassType::Flavor::Module).add_field({"gain", Type::of(Kind::Float)});
  }

  std::unique_ptr<Graph> parse(std::string_view nodes) {
    const auto find_schema = [&](const Node& node) {
      return node.kind.str() == "a::pool" ? &pool_ : nullptr;
    };
    return parse_graph(
        text("graph(%self : __torch__.m, %x : Tensor, %n : int, %c : bool):\n{}\n return ()", nodes),
        {.unit = &unit_, .find_schema = find_schema});
  }

  static void expect_fault(const Graph& graph, const std::string& reason) {
    EXPECT_THAT([&] { verify(graph); }, ThrowsMessage<Error>(HasSubstr(reason)));
  }

  Unit unit_;
  const Schema pool_ = parse_schema("a::pool(Tensor self, int[2] size, Scalar? scale) -> Tensor");
};

TEST_F(Verifier, AcceptsSoundGraphs) {
  EXPECT_NO_THROW(verify(*parse_graph(kEveryConstruct, {.unit = &unit_})));
  EXPECT_NO_THROW(verify(*parse(R"(
    %g : float = prim::GetAttr[name="gain"](%self)
    %l : int[] = prim::ListConstruct(%n, %n)
    %a : Float(2) = a::pool(%x, %l, %g)
    %b : Tensor = a::pool(%a, %n, %c)
    %u : Unknown = a::unsupported()
    %p : int, %q : str = prim::TupleUnpack(%u))")));
}

TEST_F(Verifier, RefusesBrokenContracts) {
  const std::pair<const char*, const char*> cases[] = {
      {"%a : int = prim::Constant[value=1.5]()", "invalid prim::Constant: the value 1.5 is no int"},
      {"%a : int = prim::Constant()", "lacks the attribute 'value'"},
      {"prim::If(%n) block0(): -> () block1(): -> ()", "the condition is int; expected bool"},
      {"prim::If(%c) block0(): -> ()", "expected 2 blocks, found 1"},
      {"%a : int = prim::If(%c) block0(): -> (%n) block1(): -> (%x)", "block output 0 is Tensor"},
      {"%a : int = prim::Loop(%n, %c, %n) block0(%i : int): -> (%c, %n)", "expected 2 block inputs"},
      {"%a : int = prim::Loop(%n, %c, %n) block0(%i : int, %j : int): -> (%c, %x)", "next value 0 is Tensor"},
      {R"(%a : int = prim::GetAttr[name="gain"](%self))", "the attribute is float; expected int"},
      {R"(prim::SetAttr[name="bias"](%self, %x))", "m has no attribute 'bias'"},
      {R"(%a : int = prim::CallMethod[name="f"](%self))", "m has no method 'f'"},
      {"%a : int[] = prim::ListConstruct(%n, %x)", "item 1 is Tensor; expected int"},
      {"%a : (int, int) = prim::TupleConstruct(%n)", "expected 2 items, found 1"},
      {"%a : Dict(str, int) = prim::DictConstruct(%n, %n)", "input 0 is int; expected str"},
      {"%a : int = prim::ListUnpack(%x)", "expected a list, found Tensor"},
      {"%a : Tensor = a::pool(%x, %n)", "expected 3 inputs, found 2"},
      {"%a : Tensor = a::pool(%x, %x, %n)", "the argument 'size' is Tensor; expected int[]"},
      {"%a : int = a::pool(%x, %n, %n)", "output 0 is int; expected Tensor"},
  };
  for (const auto& [nodes, reason] : cases) expect_fault(*parse(nodes), reason);
}

TEST_F(Verifier, RefusesBrokenStructure) {
  const auto expect_fault_after = [&](const std::string& reason, FunctionRef<void(Block&)> change) {
    const auto graph = parse("%a : int = a::b(%n)\n a::c(%a) block0(%i : int): -> ()");
    change(graph->body());
    expect_fault(*graph, reason);
  };
  expect_fault_after("input 0 (%a) is not defined",
                     [](Block& body) { std::swap(body.nodes[0], body.nodes[1]); });
  expect_fault_after("(%a) is defined twice", [](Block& body) { body.nodes.push_back(body.nodes[0]); });
  expect_fault_after("block output 0 (%i)",
                     [](Block& body) { body.outputs = body.nodes[1]->blocks[0]->inputs; });
  expect_fault_after("invalid a::b: the node has no origin", [](Block& body) { body.nodes[0]->origin = {}; });
  const auto other = parse("");
  expect_fault_after("(%x) is not defined", [&](Block& body) { body.outputs = {other->body().inputs[1]}; });
}

}  // namespace
}  // namespace rl::ir
