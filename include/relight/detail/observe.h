// Profiles and comparisons, for the command and the bindings.
#pragma once

#include "relight/module.h"

namespace relight::detail {

struct ProfileReport {
  std::string text;
  std::string full_text;  // with the smallest rows too
  std::string json;
  std::string chrome_trace;
};

// Repeats the call for about `seconds`. The state and the arguments stay as they are.
RELIGHT_API ProfileReport profile(const Method& method, Span<Value> arguments, Span<Keyword> keywords,
                                  double seconds);

// The file appears whole or not at all, and never in place of the method's model.
RELIGHT_API void save_trace(const Method& method, std::string_view trace, const std::filesystem::path& path);

struct Tolerances {
  double rtol = 1e-3;
  double atol = 1e-3;
};

struct ComparisonReport {
  bool diverges;
  std::string text;
  std::string json;
};

// Without a second method, compares the first's optimised tier with its interpreter.
RELIGHT_API ComparisonReport compare(const Method& first, const Method* second, Span<Value> arguments,
                                     Span<Keyword> keywords, const Tolerances& tolerances);

// Text from a model, made safe for a terminal.
RELIGHT_API std::string printable(std::string_view text);

}  // namespace relight::detail
