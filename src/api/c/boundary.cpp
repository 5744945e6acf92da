#include "api/c/boundary.h"

#include <fmt/core.h>

namespace rl::api::c {
namespace {

constexpr const char* kNoMemory = "out of memory";

thread_local const char* last_message = "";
thread_local int64_t recorded_failures = 0;

void keep_message(std::string message) {
  thread_local std::string kept;
  kept = std::move(message);
  last_message = kept.c_str();
}

relight_status describe_exception(const char* function) {
  try {
    throw;
  } catch (const Misuse& misuse) {
    keep_message(fmt::format("{}\n  in {}", misuse.what(), function));
    return RELIGHT_MISUSED;
  } catch (const std::bad_alloc&) {
    last_message = kNoMemory;
  } catch (const std::length_error&) {
    last_message = kNoMemory;
  } catch (const std::exception& error) {
    keep_message(error.what());
  } catch (...) {
    last_message = "a callback threw something that is no std::exception";
  }
  return RELIGHT_FAILED;
}

}  // namespace

relight_status record_exception(const char* function) noexcept {
  ++recorded_failures;
  try {
    return describe_exception(function);
  } catch (const std::bad_alloc&) {
    last_message = kNoMemory;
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

const char* relight_last_error() { return c::last_message; }

relight_status relight_fail(const char* message) {
  return c::attempt(__func__, [&] { throw relight::Error(c::present(message, "message")); });
}

void relight_value_free(relight_value* value) { delete value; }
void relight_module_free(relight_module* module) { delete module; }
void relight_method_free(relight_method* method) { delete method; }
void relight_options_free(relight_options* options) { delete options; }
