#include "api/c/boundary.h"

#include <fmt/core.h>

#include "api/c/per_thread.h"

namespace rl::api::c {
namespace {

constexpr const char* kOutOfMemory = "out of memory";

thread_local int64_t recorded_failures = 0;

struct Failure {
  relight_status status;
  std::string message;
};

relight_status status_of(relight::Stopped::Reason reason) {
  switch (reason) {
    case relight::Stopped::Reason::Timeout: return RELIGHT_TIMED_OUT;
    case relight::Stopped::Reason::Memory: return RELIGHT_OVER_MEMORY_LIMIT;
    case relight::Stopped::Reason::Cancelled: break;
  }
  return RELIGHT_CANCELLED;
}

Failure current_failure(const char* function) {
  try {
    throw;
  } catch (const Misuse& misuse) {
    return {RELIGHT_MISUSED, fmt::format("{}\n  in {}", misuse.what(), function)};
  } catch (const relight::Stopped& stopped) {
    return {status_of(stopped.reason()), stopped.what()};
  } catch (const std::bad_alloc&) {
    return {RELIGHT_FAILED, kOutOfMemory};
  } catch (const std::length_error&) {
    return {RELIGHT_FAILED, kOutOfMemory};
  } catch (const std::exception& error) {
    return {RELIGHT_FAILED, error.what()};
  } catch (...) {
    return {RELIGHT_FAILED, "a callback threw something that is no std::exception"};
  }
}

}  // namespace

relight_status record_exception(const char* function) noexcept {
  ++recorded_failures;
  try {
    PerThread<Failure>::set(std::make_unique<Failure>(current_failure(function)));
    return PerThread<Failure>::get()->status;
  } catch (const std::bad_alloc&) {
    PerThread<Failure>::set(nullptr);
    return RELIGHT_FAILED;
  }
}

int64_t failure_count() { return recorded_failures; }

void refuse_null(const char* name) { throw Misuse(fmt::format("'{}' is null", name)); }

void check_length(const char* name, int64_t given, int64_t actual) {
  if (given != actual) throw Misuse(fmt::format("'{}' must be {}, got {}", name, actual, given));
}

void check_array(const void* first, int64_t count, const char* name) {
  if (count < 0) throw Misuse(fmt::format("the length of '{}' cannot be negative, got {}", name, count));
  if (count > 0 && !first) refuse_null(name);
}

Gathered::Gathered(relight_value* const* handles, int64_t count, const char* name)
    : Few(array_of(handles, count, name).size()) {
  for (int64_t index = 0; index < count; ++index) {
    if (!handles[index]) throw Misuse(fmt::format("'{}[{}]' is null", name, index));
    add(handles[index]->contents);
  }
}

}  // namespace rl::api::c

namespace c = rl::api::c;

const char* relight_version() { return RELIGHT_VERSION; }

const char* relight_last_error() {
  if (const c::Failure* failure = c::PerThread<c::Failure>::get()) return failure->message.c_str();
  return c::recorded_failures ? c::kOutOfMemory : "";
}

relight_status relight_fail(const char* message) {
  return c::attempt(__func__, [&] { throw relight::Error(c::present(message, "message")); });
}

void relight_value_free(relight_value* value) { delete value; }
void relight_module_free(relight_module* module) { delete module; }
void relight_method_free(relight_method* method) { delete method; }
void relight_options_free(relight_options* options) { delete options; }
