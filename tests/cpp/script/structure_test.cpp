#include "script/fixture.h"

namespace rl::script {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Define = ScriptTest;

TEST_F(Define, MethodsCallEachOtherInAnyOrder) {
  define(R"(
    def forward(self, x, y):
        return self.add(x, y)
    def add(self, x, y):
        """A docstring,
on two lines."""
        return x + y
  )");
  const ir::Node& call = find(module.find_method("forward")->graph(), "prim::CallMethod");
  EXPECT_EQ(call.value(ir::attr::name).string(), "add");
  EXPECT_EQ(call.inputs[0]->type->class_type(), &module);
  EXPECT_EQ(to_string(*call.output()->type), "Tensor");
  const ir::Node& add = find(module.find_method("add")->graph(), "aten::add");
  EXPECT_EQ(add.origin.range.location(), "<string>:7:15");
  EXPECT_EQ(add.origin.frame->class_name + "." + add.origin.frame->method, "m.add");
}

TEST_F(Define, ReadsTypeCommentsTabsAndWindowsText) {
  define(
      "\xEF\xBB\xBF"
      "def f(self, a, b=[1]):\r\n\t# type: (int, List[int]) -> Optional[int]\r\n\treturn a + \\\r\n 1\r\n"
      "def g(self,\r\n  a,  # type: str\r\n  b=2.5): pass");
  EXPECT_THAT(to_string(module.find_method("f")->schema()),
              HasSubstr("a: int, b: List[int] = [1]) -> Optional[int]"));
  EXPECT_THAT(to_string(module.find_method("g")->schema()), HasSubstr("a: str, b: float = 2.5) -> NoneType"));
}

TEST_F(Define, OperatorsHaveAnInputForEachParameter) {
  const ir::Node& pool = find(define("def f(self, x): return torch.max_pool2d(x, 3)"), "aten::max_pool2d");
  ASSERT_EQ(pool.inputs.size(), pool.schema->parameters.size());
  EXPECT_TRUE(identical(*ir::constant_of(pool.inputs[1]), Value::list({3, 3})));
}

TEST_F(Define, GuardsAndEarlyReturnsNeedNoFlags) {
  const ir::Graph& graph = define(R"(
def f(self, x: Optional[Tensor], early: bool):
    if x is None:
        raise ValueError("no x")
    if early:
        return x
    return x.relu()
)");
  EXPECT_THAT(kinds(graph), ElementsAre("aten::__is__", "prim::If", "prim::RaiseException",
                                        "prim::unchecked_cast", "prim::If", "aten::relu"));
  EXPECT_EQ(find(graph, "prim::If").outputs.size(), 1);
}

TEST_F(Define, LoopsCarryOnlyWhatIsRead) {
  const ir::Graph& graph = define(R"(
def f(self, x, n: int):
    scratch = x
    for i in range(n):
        scratch = x * i
        x = x + scratch
    return x
)");
  EXPECT_EQ(find(graph, "prim::Loop").outputs.size(), 1);
}

TEST_F(Define, LibraryFunctionsExpandAtTheirCall) {
  const ir::Graph& graph = define("def f(self, x):\n  return F.relu(x)");
  EXPECT_THAT(kinds(graph), ElementsAre("aten::relu"));
  EXPECT_EQ(find(graph, "aten::relu").origin.range.location(), "<string>:2:9");
}

TEST_F(Define, AnErrorLeavesTheClassAsItWas) {
  const std::string good = "class P(NamedTuple):\n  a: int\ndef f(self): return P(1)\n";
  EXPECT_THROW(define(good + "def g(self): return nothing"), Error);
  EXPECT_TRUE(module.methods().empty());
  EXPECT_THAT(kinds(define(good)), ElementsAre("prim::TupleConstruct"));
}

TEST_F(Define, CompositeBodiesReturnSeveralResultsAsATuple) {
  const auto function = compile_body(unit, ir::parse_schema("x::y(Tensor self, Scalar k) -> (Tensor, int)"),
                                     "  return self * k, 1");
  ir::verify(function->graph());
  EXPECT_EQ(to_string(*function->schema().results[0].type), "Tuple[Tensor, int]");
}

TEST_F(Define, ParsesTypes) {
  for (const char* type : {"Dict[str, Optional[Tensor]]", "Tuple[()]", "Union[int, List[__torch__.m]]",
                           "Future[number]", "__torch__.torch.classes.rnn.CellParamsBase"}) {
    EXPECT_EQ(to_string(*parse_type(unit, type)), type);
  }
}

class Import : public ScriptTest {
 protected:
  Import() {
    unit.set_importer([this](ir::Unit&, const std::string& name) {
      const auto file = files.extract(name.substr(0, name.rfind('.')));
      if (file) import_source(unit, file.key(), source(file.mapped()), archive);
    });
  }

  const ir::Graph& function(const std::string& name) {
    const ir::Graph& graph = unit.find_function(name)->graph();
    ir::verify(graph);
    return graph;
  }

  std::map<std::string, std::string> files;
  ArchiveContext archive{.version = 10};
};

TEST_F(Import, ClassesMayNameEachOtherAcrossFiles) {
  files["__torch__.a"] = R"(class A(Module):
  __parameters__ = ["w", ]
  w : Tensor
  class : Optional[__torch__.b.B]
  __annotations__["0"] = int
  size : Final[Tuple[int, float]] = (1, -inf)
)";
  files["__torch__.b"] = "class B:\n  a : __torch__.a.A\n";
  const ir::ClassType& a = *unit.find_class("__torch__.a.A");
  EXPECT_EQ(a.fields()[0].role, ir::ClassType::Role::Parameter);
  EXPECT_EQ(to_string(*a.fields()[1].type), "Optional[__torch__.b.B]");
  EXPECT_EQ(a.find_field("0"), 2);
  EXPECT_EQ(a.constants.at(0).first, "size");
  EXPECT_EQ(unit.find_class("__torch__.b.B")->fields()[0].type->class_type(), &a);
}

TEST_F(Import, BodiesAndConstantsWaitUntilTheyAreNeeded) {
  int reads = 0;
  archive.constant = [&](size_t index) { return ++reads, Value(index); };
  files["__torch__"] = "def bad() -> int:\n  return $\ndef good(a: int=CONSTANTS.c4) -> int:\n  return a\n";
  const ir::Function& good = *unit.find_function("__torch__.good");
  EXPECT_EQ(reads, 0);
  EXPECT_EQ(good.schema().parameters[0].default_value->to_int(), 4);
  EXPECT_THAT(error_of([&] { function("__torch__.bad"); }), HasSubstr("unexpected character '$'"));
}

TEST_F(Import, AnUnknownOperatorIsTheOnlyOpaqueNode) {
  files["__torch__"] = R"(def f(x: Tensor, c: bool) -> Tuple[Tensor, int]:
  a, b, = ops.custom.thing(x, flag=c)
  if torch.gt(torch.len(b), (a).size):
    y = torch.cat([a[0], torch.add(b, 1)])
  else:
    y = x
  for i in range(b):
    y = torch.mul(y, (a).method(i, ))
  return (torch.relu(y), torch.add(a, b))
)";
  std::vector<std::string> opaque;
  ir::for_each_node(function("__torch__.f").body(), [&](const ir::Node& node) {
    if (!node.schema && !node.kind.str().starts_with("prim::")) opaque.push_back(to_string(node.kind));
  });
  EXPECT_THAT(opaque, ElementsAre("custom::thing"));
}

TEST_F(Import, NoConversionIsGuessedAndNoLanguageNodeForged) {
  files["__torch__"] =
      "def f(x: Tensor) -> Tensor:\n  return torch.unsqueeze(x, x)\n"
      "def g(x: Tensor) -> Tensor:\n  return ops.prim.Loop(x)\n";
  EXPECT_EQ(find(function("__torch__.f"), "aten::unsqueeze").schema, nullptr);
  EXPECT_THAT(error_of([&] { function("__torch__.g"); }), HasSubstr("unknown operator prim::Loop"));
}

// That is where PyTorch's debug record for the call starts.
TEST_F(Import, ACallStartsAtItsReceiversBracket) {
  files["__torch__"] = R"(class A(Module):
  def f(self: __torch__.A) -> int:
    return 1
def g(torch: __torch__.A) -> int:
  return torch.neg((torch).f())
)";
  const ir::Graph& graph = function("__torch__.g");
  EXPECT_EQ(find(graph, "aten::neg").origin.range.location(), "<string>:5:9");
  EXPECT_EQ(find(graph, "prim::CallMethod").origin.range.location(), "<string>:5:19");
}

TEST_F(Import, ReadsOctalEscapesWithNegativeDigits) {
  files["__torch__"] = "def f() -> str:\n  return \"gr\\0)+\\//.\\0)+\\/,/e\\011\"\n";
  EXPECT_EQ(ir::constant_of(function("__torch__.f").body().outputs[0])->string(), "größe\t");
}

TEST_F(Import, RefusesANamedTupleThatHoldsItself) {
  files["__torch__"] =
      "class A(NamedTuple):\n  b : __torch__.B\nclass B(NamedTuple):\n  a : List[__torch__.A]\n";
  EXPECT_THAT(error_of([&] { unit.find_class("__torch__.A"); }), HasSubstr("holds itself"));
}

}  // namespace
}  // namespace rl::script
