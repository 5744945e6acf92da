#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include "base/convert.h"
#include "base/dict.h"
#include "base/element.h"
#include "base/error.h"
#include "base/parallel.h"

namespace rl {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor counting(const Sizes& sizes) {
  Tensor tensor = Tensor::empty(DType::Int32, sizes);
  std::iota(tensor.mutable_data<int32_t>(), tensor.mutable_data<int32_t>() + tensor.numel(), 0);
  return tensor;
}

TEST(DType, LowerRanksCountOnlyWithAHigherCategory) {
  Promotion promotion;
  promotion.add_tensor(DType::UInt8, 1);
  promotion.add_tensor(DType::Int64, 0);
  EXPECT_EQ(promotion.result(), DType::UInt8);
  promotion.add_number(Category::Floating);
  EXPECT_EQ(promotion.result(), DType::Float32);
  promotion.add_tensor(DType::Float64, 0);
  EXPECT_EQ(promotion.result(), DType::Float64);
  EXPECT_EQ(promote(DType::UInt8, DType::Int8), DType::Int16);
  EXPECT_EQ(promote(DType::Float16, DType::BFloat16), DType::Float32);
}

TEST(Float16, EveryValueRoundTripsAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = std::bit_cast<Float16>(bits);
    const float next = std::bit_cast<Float16>(static_cast<uint16_t>(bits + 1));
    ASSERT_EQ(Float16(value).bits, bits);
    ASSERT_EQ(Float16((value + next) / 2).bits, bits + bits % 2);
  }
  EXPECT_EQ(float{Float16(65504.0F)}, 65504.0F);
  EXPECT_TRUE(std::isinf(float{Float16(65520.0F)}));
}

TEST(Tensor, RefusesAViewOutsideItsStorage) {
  const Tensor tensor = counting({6});
  EXPECT_THAT([&] { tensor.view({2, 3}, {3, 1}, 1); },
              ThrowsMessage<Error>(HasSubstr("does not fit its storage")));
  EXPECT_THAT([&] { tensor.view({3, 3}, {INT64_MAX, 1}, 0); }, ThrowsMessage<Error>(HasSubstr("too large")));
  EXPECT_THAT([] { Tensor::empty(DType::Bool, {1 << 30, 1 << 30, 1 << 30}); },
              ThrowsMessage<Error>(HasSubstr("too large")));
}

TEST(Convert, ReadsAnyStrides) {
  std::mt19937 random(1);
  const Tensor source = counting({400});
  const auto pick = [&](int below) { return static_cast<int64_t>(random() % below); };
  for (int round = 0; round < 200; ++round) {
    const Sizes sizes = {1 + pick(4), 1 + pick(4), 1 + pick(4)};
    const Sizes strides = {pick(20), pick(5), pick(3)};
    const Tensor copy = converted(source.view(sizes, strides, 7), DType::Float64);
    for (int64_t i = 0; i < copy.numel(); ++i) {
      const int64_t at = i / sizes[2] / sizes[1] * strides[0] + i / sizes[2] % sizes[1] * strides[1] +
                         i % sizes[2] * strides[2];
      ASSERT_EQ(copy.data<double>()[i], 7 + at);
    }
  }
}

TEST(Storage, ASnapshotIsCopiedOnlyWhenWritten) {
  const Tensor original = counting({4});
  const Tensor snapshot = original.with_storage(original.storage().snapshot());
  EXPECT_EQ(snapshot.data(), original.data());
  original.mutable_data<int32_t>()[2] = 9;
  EXPECT_EQ(snapshot.data<int32_t>()[2], 2);
  EXPECT_EQ(original.data<int32_t>()[3], 3);
}

struct Verbatim : Packing {
  explicit Verbatim(const std::byte* original) { std::memcpy(&value, original, sizeof value); }
  bool is_lossless() const override { return true; }
  void restore(std::byte* original) const override {
    std::memcpy(original, &value, sizeof value);
    ++restorations;
  }
  int32_t value = 0;
  mutable int restorations = 0;
};

TEST(Storage, APackedWeightGivesUpItsOriginalAndGetsItBack) {
  Memory contents(sizeof(int32_t));
  *contents.data<int32_t>() = 42;
  const Tensor weight(Storage::weight(std::move(contents)), DType::Int32, {1}, {1});
  const auto pack = [](const std::byte* original) { return std::make_shared<const Verbatim>(original); };
  const auto packing = weight.storage().buffer()->packed("verbatim", pack);
  EXPECT_EQ(weight.storage().buffer()->packed("verbatim", pack), packing);
  EXPECT_EQ(*weight.data<int32_t>(), 42);
  EXPECT_EQ(static_cast<const Verbatim&>(*packing).restorations, 1);

  *weight.mutable_data<int32_t>() = 43;
  EXPECT_FALSE(weight.storage().is_weight());
  EXPECT_EQ(static_cast<const Verbatim&>(*weight.storage().buffer()->packed("verbatim", pack)).value, 43);
}

TEST(Dict, KeepsItsOrderThroughErasure) {
  Dict dict;
  for (const char* key : {"a", "b", "c"}) dict.set(key, dict.size());
  EXPECT_TRUE(dict.erase("a"));
  dict.set("a", 7);
  EXPECT_EQ(dict.entries()[2].first.string(), "a");
  EXPECT_EQ(dict.find("c")->to_int(), 2);
  EXPECT_EQ(dict.find("d"), nullptr);
}

TEST(Parallel, RunsEachTaskOnceForEveryCallerAtOnce) {
  const auto caller = [](int threads) {
    Workers workers(threads);
    const Workers::Scope scope(workers);
    for (int tasks = 0; tasks < 300; ++tasks) {
      std::vector<std::atomic<int>> visits(tasks);
      parallel_for(tasks, [&](int64_t task, int worker) { visits[task] += worker < threads ? 1 : 100; });
      for (const std::atomic<int>& count : visits) ASSERT_EQ(count, 1);
    }
  };
  const std::jthread other(caller, 2);
  caller(3);
}

TEST(Parallel, AnErrorReachesTheCaller) {
  Workers workers(2);
  const Workers::Scope scope(workers);
  const auto task = [](int64_t index, int) {
    if (index == 63) fail("task {} failed", index);
  };
  EXPECT_THAT([&] { parallel_for(64, task); }, ThrowsMessage<Error>("task 63 failed"));
}

}  // namespace
}  // namespace rl
