#include "frontend/archive/archive.h"

#include <gmock/gmock.h>
#include <minizip/zip.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "archive/pickles.h"
#include "base/error.h"
#include "ir/opaque.h"
#include "ir/printer.h"

namespace rl::archive::pickles {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Files = std::map<std::string, std::string>;

const std::string kOneTwoThree = "\x01\0\x02\0\x03\0"s;

std::string zipped(const Files& files, int method = 0) {
  const std::string path = text("{}relight_{}.zip", testing::TempDir(), std::random_device()());
  zipFile zip = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  for (const auto& [name, contents] : files) {
    zipOpenNewFileInZip(zip, ("any/" + name).c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr, method, 6);
    zipWriteInFileInZip(zip, contents.data(), contents.size());
    zipCloseFileInZip(zip);
  }
  zipClose(zip, nullptr);
  std::ifstream file(path, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  std::filesystem::remove(path);
  return bytes;
}

Archive load_bytes(const std::string& bytes) { return read_archive(std::as_bytes(std::span(bytes))); }
Archive load(const Files& files) { return load_bytes(zipped(files)); }

// A module with the one attribute `a`.
Files model(const std::string& type, const std::string& value, const std::string& more_code = "") {
  return {{"version", "3\n"},
          {"code/__torch__.py",
           "class M(Module):\n  __parameters__ = []\n  training : bool\n  a : " + type + "\n" + more_code},
          {"constants.pkl", whole(")")},
          {"data.pkl", whole(object("__torch__", "M", dict(string("a") + value)))},
          {"data/0", kOneTwoThree}};
}

Files with(Files files, const Files& changes) {
  for (const auto& [name, contents] : changes) files[name] = contents;
  return files;
}

const Value& attribute(const Value& object, std::string_view name = "a") {
  return object.object().slots[ir::class_of(object.object()).find_field(name).value()];
}

std::string printed_attribute(const Files& files) { return ir::print_value(attribute(load(files).root)); }

void expect_refusal(const Files& files, const std::string& reason) {
  EXPECT_THAT([&] { load(files); }, ThrowsMessage<Error>(HasSubstr(reason)));
}

TEST(Archive, ViewsShareOneWeightStorageWhetherStoredOrDeflated) {
  const Files files =
      model("List[Tensor]", list(tensor("Short", "0", 2, 1) + tensor("Short", "0", 2, 0, 2, "cuda:1")));
  for (const int method : {0, Z_DEFLATED}) {
    const Archive archive = load_bytes(zipped(files, method));
    const Values& views = attribute(archive.root).items();
    EXPECT_EQ(ir::print_value(attribute(archive.root)), "[Short(2){2, 3}, Short(2){1, 3}]");
    EXPECT_EQ(&views[0].tensor().storage(), &views[1].tensor().storage());
    EXPECT_TRUE(views[0].tensor().storage().is_weight());
    EXPECT_FALSE(attribute(archive.root, "training").to_bool());
  }
}

TEST(Archive, BytesAreNormalised) {
  const Archive flags = load(model("Tensor", tensor("Bool", "0", 6)));
  EXPECT_THAT(std::span(attribute(flags.root).tensor().data<uint8_t>(), 6),
              testing::ElementsAre(1, 0, 1, 0, 1, 0));
  EXPECT_EQ(printed_attribute(with(model("Tensor", tensor("Short", "0", 2)), {{"byteorder", "big"}})),
            "Short(2){256, 512}");
  EXPECT_EQ(printed_attribute(with(model("Tensor", tensor("ComplexFloat", "0", 1)),
                                   {{"byteorder", "big"}, {"data/0", "\x3f\x80\0\0\x40\0\0\0"s}})),
            "ComplexFloat(1){complex(1.0, 2.0)}");
}

TEST(Archive, WhatOperatorsCannotReadIsKept) {
  EXPECT_EQ(printed_attribute(model("Tensor", tensor("UInt16", "0", 3))), "<'UInt16' tensor>");
  const Archive archive =
      load(model("__torch__.torch.classes.quantized.Packed",
                 object("__torch__.torch.classes.quantized", "Packed", tuple(integer(4)))));
  EXPECT_EQ(ir::print_value(attribute(archive.root).capsule<ir::NativeObject>()->state), "(4,)");
}

TEST(Archive, SetStateIsLeftToTheCallerInnermostFirst) {
  const std::string code = R"(class K:
  n : int
  def __getstate__(self: __torch__.K) -> Any:
    return self.n
  def __setstate__(self: __torch__.K, state: Any) -> NoneType:
    self.n = 1
    return None
)";
  const Archive archive =
      load(model("__torch__.K", object("__torch__", "K", object("__torch__", "K", integer(7))), code));
  ASSERT_EQ(archive.pending_states.size(), 2);
  EXPECT_EQ(archive.pending_states[0].state.to_int(), 7);
  EXPECT_EQ(archive.pending_states[1].state.identity(), archive.pending_states[0].object.identity());
  EXPECT_EQ(archive.pending_states[1].object.identity(), attribute(archive.root).identity());
  EXPECT_TRUE(attribute(attribute(archive.root), "n").is_none());
}

TEST(Archive, CodeIsImportedOnlyWhenNeeded) {
  const Archive archive =
      load(with(model("int", integer(1)), {{"code/__torch__/bad.py", "def ("}, {"extra/a/b.txt", "hi"}}));
  EXPECT_EQ(archive.extra_files, (Files{{"a/b.txt", "hi"}}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { archive.unit->find_function("__torch__.bad.f"); },
                ThrowsMessage<Error>(HasSubstr("code/__torch__/bad.py:1")));
  }
}

TEST(Archive, RefusesRecordsThatLie) {
  const Files plain = model("int", integer(1));
  expect_refusal(model("int", string("one")), "'a' of M is declared as int, but holds another type: str");
  expect_refusal(model("List[int]", list("N")), "declared as List[int]");
  expect_refusal(model("int", integer(1), "  b : int\n"), "'b' of M has no value");
  expect_refusal(model("Tensor", tensor("Short", "0", 4)), "does not fit its storage of 6 bytes");
  expect_refusal(model("Tensor", tensor("Short", "0", 2, 0, -1)), "strides cannot be negative");
  expect_refusal(model("Tensor", tensor("Short", "1", 1)), "lacks the record 'data/1'");
  expect_refusal(model("Any", tuple(tensor("Byte", "0", 1) + tensor("Bool", "0", 1))),
                 "as both uint8 and bool");
  expect_refusal(model("Any", object("__torch__", "Absent", "}")),
                 "no code for its class '__torch__.Absent'");
  expect_refusal(model("Any", global("builtins", "print") + ")R"), "'builtins.print'");
  expect_refusal(with(plain, {{"data.pkl", whole("N")}}), "should hold a module");
  expect_refusal(with(plain, {{"version", "11\n"}}), "version is 11");
  expect_refusal(with(plain, {{".data/version", "new"}}), "version is 'new'");
  expect_refusal(with(plain, {{"byteorder", "middle"}}), "byte order is 'middle'");
}

TEST(Archive, NoTruncationOrChangedByteGivesOtherWeights) {
  for (const int method : {0, Z_DEFLATED}) {
    const std::string bytes = zipped(model("Tensor", tensor("Short", "0", 3)), method);
    for (size_t position = 0; position < bytes.size(); ++position) {
      EXPECT_THROW(load_bytes(bytes.substr(0, std::min(position, bytes.size() - 5))), Error);
      std::string changed = bytes;
      changed[position] ^= 0x10;
      try {
        EXPECT_EQ(ir::print_value(attribute(load_bytes(changed).root)), "Short(3){1, 2, 3}");
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::Not(HasSubstr("internal error")));
      }
    }
  }
}

const std::string kNegate =
    "  def forward(self: __torch__.M, x: Tensor) -> Tensor:\n    return torch.neg(x)\n";

// Where the forward method's last node comes from.
ir::SourceRange authored(const Archive& archive) {
  const ir::Function& forward = *ir::class_of(archive.root.object()).find_method("forward");
  return forward.graph().body().nodes.back()->origin.range.authored();
}

std::string place_by(const std::string& debug_records) {
  const Files files =
      with(model("int", integer(1), kNegate), {{"code/__torch__.py.debug_pkl", debug_records}});
  const ir::SourceRange range = authored(load(files));
  return range.location() + " " + range.line_text();
}

std::string one_record(const std::string& source, int begin, int end) {
  return tuple(tuple(integer(0) + tuple(tuple(source) + integer(begin) + integer(end))));
}

TEST(DebugRecords, BothLayoutsLeadToTheAuthorsLine) {
  const std::string inline_source = string("def f(x):\n  return -x\n") + string("net.py") + integer(40);
  EXPECT_EQ(place_by(whole(one_record(inline_source, 19, 21))), "net.py:41:9 return -x");
  const std::string strings = tuple(string("def f(x):\n") + string("  return -x\n") + string("net.py"));
  const std::string lines =
      global("torch.jit._pickle", "build_intlist") + tuple(list(integer(0) + integer(1))) + "R";
  const std::string numbered_source = lines + integer(2) + integer(40);
  EXPECT_EQ(place_by(whole(
                tuple(string("FORMAT_WITH_STRING_TABLE") + strings + one_record(numbered_source, 19, 21)))),
            "net.py:41:9 return -x");
}

TEST(DebugRecords, ATraceLeadsToTheInnermostLineOutsidePyTorch) {
  const auto place_of_stack = [](const std::string& stack) {
    return place_by(whole(one_record(string(stack) + "N" + integer(0), 0, stack.size())));
  };
  const std::string linear = "/site-packages/torch/nn/modules/linear.py(134): forward\n";
  const std::string tracer = "/site-packages/torch/jit/_trace.py(1216): trace_module\nsave.py(3): <module>\n";
  EXPECT_EQ(place_of_stack(linear + "my (old) net.py(17): encode\n" + tracer),
            "my (old) net.py:17:0 traced in encode");
  EXPECT_THAT(place_of_stack(linear + tracer), HasSubstr("linear.py:134:0"));
}

TEST(DebugRecords, DamagedOnesCountAsMissing) {
  for (const std::string& records : {"junk"s, whole("N"), whole(tuple(tuple(integer(0) + "N"))),
                                     whole(one_record(list(integer(9)) + integer(-1) + integer(1), 0, 0))}) {
    EXPECT_THAT(place_by(records), testing::StartsWith("code/__torch__.py:6:"));
  }
}

Files model_json(const std::string& tensor_id) {
  const std::string tensor =
      R"({"dims": ["2"], "offset": "1", "strides": ["1"], "dataType": "INT16", "data": {"key": "tensors/0"}})";
  return {{"version", "1\n"},
          {"tensors/0", kOneTwoThree},
          {"code/net.py",
           "op_version_set = 0\ndef forward(self,\n    x: Tensor) -> Tensor:\n"
           "  return torch.mul(getattr(self, \"0\").a, CONSTANTS.c0)\n"},
          {"model.json", R"({"tensors": [)" + tensor +
                             R"(], "mainModule": {"torchscriptArena": {"key": "code/net.py"},
              "submodules": [{"name": "0", "parameters": [{"name": "a", "tensorId": ")" +
                             tensor_id + R"("}]}]}})"}};
}

TEST(ModelJson, ModulesTensorsAndMethodsAreRead) {
  const Archive archive = load(model_json("0"));
  const Value& child = attribute(archive.root, "0");
  EXPECT_EQ(ir::print_value(attribute(child)), "Short(2){2, 3}");
  EXPECT_EQ(ir::class_of(child.object()).fields()[0].role, ir::ClassType::Role::Parameter);
  EXPECT_EQ(authored(archive).location(), "code/net.py:4:9");
}

TEST(ModelJson, MistakesAreRefused) {
  expect_refusal(model_json("5"), "refers to tensor 5 of 1");
  expect_refusal(model_json("x"), "'x' in place of a number");
  expect_refusal(with(model_json("0"), {{"model.json", "{}"}}), "malformed model.json");
  expect_refusal(with(model_json("0"), {{"model.json", std::string(100'000, '[')}}),
                 "nests more than 500 deep");
}

}  // namespace
}  // namespace rl::archive::pickles
