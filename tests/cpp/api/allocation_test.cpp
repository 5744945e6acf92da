#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>

#include "api/c_support.h"
#include "relight/relight.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* counted(size_t size, size_t alignment) {
  ++allocations;
  void* memory = std::aligned_alloc(alignment, (size / alignment + 1) * alignment);
  if (!memory) throw std::bad_alloc();
  return memory;
}

}  // namespace

// The standard library builds its other forms of new and delete on these. A sanitizer does not, so
// whatever these deletes may free has its new here.
void* operator new(size_t size) { return counted(size, alignof(std::max_align_t)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return counted(size, std::max(static_cast<size_t>(alignment), alignof(std::max_align_t)));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return operator new(size); }
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(size, alignment);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace relight {
namespace {

constexpr int64_t kWidth = 8;

// A recurrent cell with state that is replaced and state that is written in place.
Module cell() {
  const Tensor weight = Tensor::zeros(DType::Float32, {kWidth, kWidth});
  for (int64_t row = 0; row < kWidth; ++row) weight.mutable_data<float>()[row * kWidth + row] = 0.5F;
  const Tensor zeros = Tensor::zeros(DType::Float32, {1, kWidth});
  Module module("cell", {.threads = 2}, {{"weight", weight}, {"hidden", zeros}, {"total", zeros}});
  module.define(R"(
def forward(self, x, gain: float):
    self.hidden = torch.tanh(torch.linear(self.hidden, self.weight) + x)
    self.total.add_(self.hidden)
    return self.hidden * gain, self.total[:, :1]
)");
  return module;
}

TEST(Allocation, IsCountedInsideTheLibrary) {
  const int64_t before = allocations;
  Tensor::zeros(DType::Float32, {4});
  EXPECT_GT(allocations, before);
}

TEST(Allocation, APreparedCallIntoTheCallersBuffersMakesNone) {
  const Method forward = cell().get_method("forward");
  float x[kWidth] = {0.25F};
  float y[kWidth];
  float total = 0;
  const Tensor input = Tensor::borrow(x, {1, kWidth});
  const Tensor outputs[] = {Tensor::borrow(y, {1, kWidth}), Tensor::borrow(&total, {1, 1})};
  forward.prepare({input, 2});

  constexpr int kCalls = 20;
  const int64_t before = allocations;
  for (int call = 0; call < kCalls; ++call) forward.run_into({input, 2}, outputs);
  EXPECT_EQ(allocations - before, 0);

  float hidden = 0;
  float sum = 0;
  for (int call = 0; call < kCalls; ++call) {
    hidden = std::tanh(0.5F * hidden + x[0]);
    sum += hidden;
  }
  EXPECT_NEAR(y[0], 2 * hidden, 1e-5);
  EXPECT_NEAR(total, sum, 1e-4);
}

TEST(Allocation, APreparedCallFromCMakesNone) {
  namespace c = c_support;
  const c::OwnedModule module = c::defined("def forward(self, x, gain: float):\n  return x * gain");
  const auto forward = c::make<relight_method>(relight_module_method, module, "forward");
  float x[kWidth] = {};
  float y[kWidth];
  const c::OwnedValue owned[] = {c::borrowed_floats(x, {kWidth}), c::make(relight_value_float, 2.0),
                                 c::borrowed_floats(y, {kWidth})};
  relight_value* const handles[] = {owned[0], owned[1], owned[2]};
  c::ok(relight_method_prepare(forward, handles, 2, nullptr));
  c::ok(relight_limits_use(c::make<relight_limits>(relight_limits_create)));

  const int64_t before = allocations;
  for (const float sample : {1.0F, 2.0F, 3.0F}) {
    x[0] = sample;
    c::ok(relight_method_run_into(forward, handles, 2, &handles[2], 1));
    EXPECT_EQ(y[0], 2 * sample);
  }
  EXPECT_EQ(allocations - before, 0);
  c::ok(relight_limits_use(nullptr));
}

}  // namespace
}  // namespace relight
