#include "api/handles.h"

namespace rl::api {

void rethrow_public() {
  try {
    throw;
  } catch (const relight::Error&) {
    throw;
  } catch (const Error& error) {
    throw relight::Error(error.what());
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

Error::~Error() = default;

std::string_view version() { return RELIGHT_VERSION; }

std::string strip_mangling(std::string_view qualified_name) { return rl::ir::strip_mangling(qualified_name); }

}  // namespace relight
