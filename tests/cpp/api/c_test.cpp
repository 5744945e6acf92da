#include <thread>

#include "api/c_support.h"

namespace c_support {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

auto refusal(const char* part) { return ThrowsMessage<std::runtime_error>(HasSubstr(part)); }

TEST(C, NestedValuesGoInAndComeOut) {
  const OwnedModule module = defined(R"(
def forward(self, pair: Tuple[bool, List[int]], names: Dict[str, str], z: complex, gap: Optional[int], by: float = 1.0):
    return not pair[0], pair[1] + [3], {"twice": names["a"] + names["a"]}, z, gap, by / 4
)");
  const std::string with_zero("x\0y", 3);
  const OwnedValue list =
      make(relight_value_list, Handles{make(relight_value_int, int64_t{1} << 40)}.data(), 1);
  const OwnedValue pair = make(relight_value_tuple, Handles{make(relight_value_bool, -1), list}.data(), 2);
  const auto results =
      items_in(call_module(module,
                           {pair, dict_value("a", string_value(with_zero)),
                            make(relight_value_complex, 1.0, -2.0), make(relight_value_none)},
                           dict_value("by", make(relight_value_float, 3.0))));
  std::vector<relight_kind> kinds;
  for (const OwnedValue& result : results) kinds.push_back(ask<relight_kind>(relight_value_kind, result));
  ASSERT_THAT(kinds, ElementsAre(RELIGHT_KIND_BOOL, RELIGHT_KIND_LIST, RELIGHT_KIND_DICT,
                                 RELIGHT_KIND_COMPLEX, RELIGHT_KIND_NONE, RELIGHT_KIND_FLOAT));
  EXPECT_EQ(ask<int32_t>(relight_value_to_bool, results[0]), 0);
  EXPECT_EQ(ask<int64_t>(relight_value_to_int, items_in(results[1]).at(0)), int64_t{1} << 40);
  EXPECT_EQ(ask<int64_t>(relight_value_to_int, items_in(results[1]).at(1)), 3);
  relight_value *key, *item;
  ok(relight_value_to_entries(results[2], &key, &item, 1));
  EXPECT_EQ(text_in(OwnedValue(key)), "twice");
  EXPECT_EQ(text_in(OwnedValue(item)), with_zero + with_zero);
  double real = 0;
  EXPECT_EQ(ask<double>(relight_value_to_complex, results[3], &real), -2);
  EXPECT_EQ(real, 1);
  EXPECT_EQ(ask<double>(relight_value_to_float, results[5]), 0.75);
}

TEST(C, BorrowsStridedMemoryUntilTheLastHandleGoes) {
  const float memory[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {3, 2};
  const int64_t strides[] = {1, 3};
  int releases = 0;
  const relight_release count = [](void* counter) { ++*static_cast<int*>(counter); };
  relight_value* first = nullptr;
  EXPECT_THAT(
      relight_tensor_borrow_const(nullptr, RELIGHT_FLOAT32, shape, strides, 2, count, &releases, &first),
      FailsWith(RELIGHT_FAILED, "null pointer"));
  ok(relight_tensor_borrow_const(memory, RELIGHT_FLOAT32, shape, strides, 2, count, &releases, &first));
  {
    const OwnedValue tensor = make(relight_value_share, first);
    relight_value_free(first);
    int64_t seen[2];
    ok(relight_tensor_shape(tensor, seen, ask<int64_t>(relight_tensor_rank, tensor)));
    EXPECT_THAT(seen, ElementsAre(3, 2));
    EXPECT_THAT(elements_in(tensor), ElementsAre(1, 4, 2, 5, 3, 6));
    EXPECT_THAT([&] { ask<const void*>(relight_tensor_data, tensor, RELIGHT_FLOAT32); },
                refusal("contiguous"));
    EXPECT_THAT([&] { call_module(defined("def forward(self, x):\n  x.add_(1)"), {tensor}); },
                refusal("read-only"));
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
}

TEST(C, ATensorOfItsOwnIsReachedByItsDtypeAlone) {
  const int64_t size = 2;
  const OwnedValue tensor = make(relight_tensor_zeros, RELIGHT_INT16, &size, 1);
  EXPECT_EQ(ask<relight_dtype>(relight_tensor_dtype, tensor), RELIGHT_INT16);
  static_cast<int16_t*>(ask<void*>(relight_tensor_mutable_data, tensor, RELIGHT_INT16))[1] = -7;
  EXPECT_THAT(elements_in(tensor), ElementsAre(0, -7));
  EXPECT_THAT([&] { ask<const void*>(relight_tensor_data, tensor, RELIGHT_FLOAT16); },
              refusal("holds int16, not float16"));
  for (const relight_dtype unknown : {-1, 8, 256 + RELIGHT_FLOAT32}) {
    EXPECT_THAT([&] { make(relight_tensor_zeros, unknown, &size, 1); }, refusal("dtype"));
    EXPECT_THAT(
        [&] { ask<int64_t>([&](int64_t* room) { return relight_tensor_read(tensor, unknown, room, 2); }); },
        refusal("dtype"));
  }
}

TEST(C, AModelTakesGradients) {
  float x[] = {1, 3};
  const OwnedModule module =
      defined("def forward(self, x):\n  return torch.autograd.grad([(x * x).sum()], [x])[0]");
  const OwnedValue leaf = make(relight_tensor_requires_grad, borrowed_floats(x, {2}));
  EXPECT_THAT(elements_in(call_module(module, {leaf})), ElementsAre(2, 6));
}

TEST(C, ClonesKeepTheirOwnAttributes) {
  const OwnedModule module = defined("def count(self):\n  self.calls += 1\n  return self.calls",
                                     dict_value("calls", make(relight_value_int, 0)));
  ok(relight_module_set_attribute(module, "calls", make(relight_value_int, 10)));
  // The method outlives the handle of its clone.
  const auto count = make<relight_method>(relight_module_method,
                                          make<relight_module>(relight_module_clone, module), "count");
  ok(relight_method_prepare(count, nullptr, 0, nullptr));
  EXPECT_EQ(ask<int64_t>(relight_value_to_int, make(relight_method_call, count, nullptr, 0, nullptr)), 11);

  const auto same = make<relight_module>(relight_value_to_module, make(relight_value_module, module));
  ok(relight_module_set_training(same, 0));
  EXPECT_EQ(ask<int64_t>(relight_value_to_int, make(relight_module_attribute, same, "calls")), 10);
  EXPECT_EQ(ask<int32_t>(relight_value_to_bool, make(relight_module_attribute, module, "training")), 0);
  EXPECT_EQ(text_in(items_in(make(relight_module_method_names, module)).at(0)), "count");
  EXPECT_THAT(items_in(make(relight_module_attribute_names, module)),
              Contains(testing::ResultOf(text_in, "calls")));
}

TEST(C, MisuseIsNamedAndGivesNoHandle) {
  const OwnedModule module = defined("def forward(self, x):\n  return x");
  const OwnedValue text = string_value("abc");
  const OwnedValue list = make(relight_value_list, Handles{text, text}.data(), 2);
  const OwnedValue scalar = make(relight_tensor_zeros, RELIGHT_FLOAT32, nullptr, 0);
  relight_value* result = text;
  EXPECT_THAT(relight_module_call(nullptr, nullptr, 0, nullptr, &result),
              FailsWith(RELIGHT_MISUSED, "'module' is null\n  in relight_module_call"));
  EXPECT_EQ(result, nullptr);
  EXPECT_THAT(relight_module_call(module, &result, 1, nullptr, &result),
              FailsWith(RELIGHT_MISUSED, "'arguments[0]' is null"));
  EXPECT_THAT(relight_module_call(module, nullptr, 1, nullptr, &result), FailsWith(RELIGHT_MISUSED, "null"));
  EXPECT_THAT(relight_value_list(&result, -1, &result), FailsWith(RELIGHT_MISUSED, "negative"));
  EXPECT_THAT(relight_value_none(nullptr), FailsWith(RELIGHT_MISUSED, "'result' is null"));
  EXPECT_THAT(relight_module_attribute(module, nullptr, &result), FailsWith(RELIGHT_MISUSED, "'name'"));
  result = text;
  EXPECT_THAT(relight_value_to_items(list, &result, 1), FailsWith(RELIGHT_MISUSED, "must be 2, got 1"));
  EXPECT_EQ(result, nullptr);
  char bytes[3];
  EXPECT_THAT(relight_value_to_string(text, bytes, 3), FailsWith(RELIGHT_MISUSED, "at least 4"));
  EXPECT_THAT(relight_tensor_read(scalar, RELIGHT_UINT8, bytes, 3), FailsWith(RELIGHT_MISUSED, "must be 1"));
  EXPECT_THAT(relight_tensor_shape(scalar, nullptr, 1), FailsWith(RELIGHT_MISUSED, "must be 0"));
}

TEST(C, EachThreadKeepsItsOwnLastError) {
  const auto options = make<relight_options>(relight_options_create);
  ok(relight_options_set_threads(options, -1));
  relight_module* module = nullptr;
  EXPECT_THAT(relight_module_create("m", nullptr, options, &module), FailsWith(RELIGHT_FAILED, "threads"));
  EXPECT_THAT(relight_module_load("absent.pt", nullptr, &module), FailsWith(RELIGHT_FAILED, "absent.pt"));
  std::thread([&] {
    EXPECT_STREQ(relight_last_error(), "");
    EXPECT_EQ(relight_module_load_bytes("junk", 4, nullptr, &module), RELIGHT_FAILED);
  }).join();
  EXPECT_THAT(relight_last_error(), HasSubstr("absent.pt"));
}

TEST(C, EachLimitStopsACallWithItsOwnStatus) {
  const OwnedModule module = defined(R"(
def forward(self, size: int, turns: int):
    x = torch.ones([size])
    for _ in range(turns):
        x = -x
    return x
)");
  const auto status_of = [&](int64_t size, int64_t turns) {
    const OwnedValue arguments[] = {make(relight_value_int, size), make(relight_value_int, turns)};
    relight_value* result = nullptr;
    const relight_status status =
        relight_module_call(module, Handles{arguments[0], arguments[1]}.data(), 2, nullptr, &result);
    relight_value_free(result);
    return status;
  };
  constexpr int64_t kMegabyte = 1 << 20;
  const auto limits = make<relight_limits>(relight_limits_create);
  EXPECT_THAT(relight_limits_set_timeout(limits, -1), FailsWith(RELIGHT_MISUSED, "at least 0"));
  EXPECT_THAT(relight_limits_set_memory(limits, -1), FailsWith(RELIGHT_MISUSED, "at least 0"));
  ok(relight_limits_set_memory(limits, 16 * kMegabyte));
  ok(relight_limits_use(limits));
  EXPECT_EQ(status_of(8 * kMegabyte, 0), RELIGHT_OVER_MEMORY_LIMIT);

  std::thread canceller([&] { ok(relight_limits_set_cancelled(limits, 1)); });
  EXPECT_EQ(status_of(1, INT64_MAX), RELIGHT_CANCELLED);
  canceller.join();
  ok(relight_limits_set_cancelled(limits, 0));
  EXPECT_EQ(status_of(1, 2), RELIGHT_OK);

  ok(relight_limits_set_timeout(limits, 0.01));
  ok(relight_limits_use(limits));
  EXPECT_EQ(status_of(1, INT64_MAX), RELIGHT_TIMED_OUT);
  ok(relight_limits_use(nullptr));
  EXPECT_EQ(status_of(8 * kMegabyte, 0), RELIGHT_OK);
}

relight_status vector_like(void*, relight_value* const* arguments, int64_t, relight_shapes* results) {
  int64_t size = 0;
  if (const relight_status status = relight_tensor_shape(arguments[0], &size, 1)) return status;
  return relight_shapes_add(results, RELIGHT_FLOAT32, &size, 1);
}

relight_status add_context(void* context, relight_value* const* arguments, int64_t,
                           relight_value* const* results, int64_t) {
  const std::vector<double> x = elements_in(arguments[0]);
  auto* y = static_cast<float*>(ask<void*>(relight_tensor_mutable_data, results[0], RELIGHT_FLOAT32));
  for (size_t i = 0; i < x.size(); ++i) y[i] = static_cast<float>(x[i] + *static_cast<double*>(context));
  return RELIGHT_OK;
}

TEST(C, AKernelRunsAndItsRuleCanFail) {
  static double addend = 0.5;
  ok(relight_register_kernel("from_c::shift(Tensor x) -> Tensor", vector_like, add_context, &addend));
  const OwnedModule module = defined("def forward(self, x):\n  return ops.from_c.shift(x) * 2");
  float x[] = {1, 2};
  EXPECT_THAT(elements_in(call_module(module, {borrowed_floats(x, {2})})), ElementsAre(3, 5));
  EXPECT_THAT([&] { call_module(module, {borrowed_floats(x, {1, 2})}); }, refusal("shift: 'rank' must be 2"));
}

relight_status choose_ending(void*, relight_value* const* arguments, int64_t, relight_value** result) {
  switch (ask<int64_t>(relight_value_to_int, arguments[0])) {
    case 0: return relight_value_int(100, result);
    case 1: *result = arguments[0]; return RELIGHT_OK;
    case 2: return relight_fail("no two");
    default: return 42;
  }
}

TEST(C, AFunctionReturnsOrFails) {
  ok(relight_register_function("from_c::choose(int n) -> int", choose_ending, nullptr));
  const OwnedModule module = defined("def forward(self, n: int):\n  return ops.from_c.choose(n)");
  const auto choose = [&](int n) {
    return ask<int64_t>(relight_value_to_int, call_module(module, {make(relight_value_int, n)}));
  };
  EXPECT_EQ(choose(0), 100);
  EXPECT_EQ(choose(1), 1);
  EXPECT_THAT([&] { choose(2); }, refusal("choose: no two"));
  EXPECT_THAT([&] { choose(3); }, refusal("the status 42"));
}

}  // namespace
}  // namespace c_support
