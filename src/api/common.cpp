#include "api/handles.h"
#include "base/budget.h"
#include "base/escape.h"

namespace rl::api {

void rethrow_public() {
  try {
    throw;
  } catch (const relight::Error&) {
    throw;
  } catch (const Error& error) {
    const std::string message = escape_lines(error.what());
    const Fault* fault = error.fault();
    if (!fault) throw relight::Error(message);
    throw relight::Error(message, {fault->cause, fault->operator_name, fault->shapes, fault->scope,
                                   fault->source, fault->source_line});
  } catch (const Stopped& stopped) {
    using Reason = relight::Stopped::Reason;
    const std::string message = escape_lines(stopped.what());
    switch (stopped.reason) {
      case Stopped::Reason::Timeout: throw relight::Stopped(message, Reason::Timeout);
      case Stopped::Reason::Memory: throw relight::Stopped(message, Reason::Memory);
      case Stopped::Reason::Cancelled: throw relight::Stopped(message, Reason::Cancelled);
      default: throw relight::Error(message);  // the budget was ours, so the fault is the file's
    }
  } catch (const std::bad_alloc&) {
    throw relight::Error("out of memory");
  } catch (const std::length_error&) {
    throw relight::Error("out of memory");
  } catch (const std::exception& error) {
    throw relight::Error(text("internal error: {}", error.what()));
  }
}

}  // namespace rl::api

namespace relight {

Error::Error(const std::string& message, Fault fault)
    : std::runtime_error(message), fault_(std::make_shared<const Fault>(std::move(fault))) {}

Error::~Error() = default;

std::string_view version() { return RELIGHT_VERSION; }

std::string strip_mangling(std::string_view qualified_name) { return rl::ir::strip_mangling(qualified_name); }

}  // namespace relight
