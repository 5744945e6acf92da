#include "frontend/archive/pickle.h"

#include <gmock/gmock.h>

#include <random>

#include "archive/pickles.h"
#include "base/error.h"
#include "ir/printer.h"

namespace rl::archive::pickles {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

// pickle.dumps([None, True, 255, 256, -1, 2**40, -2**63, 1.5, "é", (), (1,), (1, 2, 3, 4), {"a": []}], 2)
const std::string kFromPython =
    "\x80\x02]q\x00(N\x88K\xffM\x00\x01J\xff\xff\xff\xff\x8a\x06\x00\x00\x00\x00\x00\x01"
    "\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x80G?\xf8\x00\x00\x00\x00\x00\x00X\x02\x00\x00\x00\xc3\xa9q\x01)"
    "K\x01\x85q\x02(K\x01K\x02K\x03K\x04tq\x03}q\x04X\x01\x00\x00\x00"
    "aq\x05]q\x06se."s;

Value unpickled(const std::string& bytes) {
  PickleContext no_globals;
  return unpickle(bytes, no_globals);
}

void expect_pickle_refusal(const std::string& value, const std::string& reason) {
  EXPECT_THAT([&] { unpickled(whole(value)); }, ThrowsMessage<Error>(HasSubstr(reason)));
}

TEST(Pickle, ReadsPlainData) {
  EXPECT_EQ(ir::print_value(unpickled(kFromPython)),
            R"([None, True, 255, 256, -1, 1099511627776, -9223372036854775808, 1.5, "é", (), (1,), )"
            R"((1, 2, 3, 4), {"a": []}])");
}

TEST(Pickle, TheMemoSharesValues) {
  const Value pair = unpickled(whole(tuple("]" + put(70'000) + integer(1) + "a" + get(70'000))));
  EXPECT_EQ(ir::print_value(pair), "([1], [1])");
  EXPECT_EQ(pair.items()[0].identity(), pair.items()[1].identity());
}

TEST(Pickle, RefusesGlobals) {
  expect_pickle_refusal(global("builtins", "print") + ")R", "'builtins.print'");
}

TEST(Pickle, RefusesCycles) {
  expect_pickle_refusal("]" + put(0) + get(0) + "a", "contains itself");
  expect_pickle_refusal("}" + put(0) + string("me") + tuple(get(0)) + "s", "contains itself");
}

TEST(Pickle, BoundsDepthAndExpansion) {
  expect_pickle_refusal(")" + std::string(100'000, '\x85'), "nests more than");
  std::string doubling = ")";
  for (int level = 0; level < 100; ++level) doubling += put(0) + get(0) + "\x86";
  expect_pickle_refusal(doubling, "absurd size");
}

TEST(Pickle, RefusesMalformedPrograms) {
  expect_pickle_refusal("X\xff\xff\xff\x7f", "ends early");
  expect_pickle_refusal("N(\x85t", "stack runs empty");
  expect_pickle_refusal("Nt", "MARK is missing");
  expect_pickle_refusal("NN", "ends with 2 values");
  expect_pickle_refusal(get(3), "memo entry 3");
  expect_pickle_refusal(dict("N"), "key without a value");
  expect_pickle_refusal(dict("]N"), "list as a key");
  expect_pickle_refusal(")Na", "fills a tuple");
  expect_pickle_refusal("\x8a\x09", "an integer has 9 bytes");
  expect_pickle_refusal("i", "opcode 0x69");
}

TEST(Pickle, EveryTruncationIsRefusedAndNoChangedByteCrashes) {
  for (size_t length = 0; length < kFromPython.size(); ++length) {
    EXPECT_THROW(unpickled(kFromPython.substr(0, length)), Error);
  }
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string bytes = kFromPython;
    for (int change = 0; change < 2; ++change)
      bytes[random() % bytes.size()] = bytes[random() % bytes.size()];
    try {
      unpickled(bytes);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1500);
}

}  // namespace
}  // namespace rl::archive::pickles
