#include "observing.h"

#include <fmt/core.h>

#include <algorithm>

#include "arguments.h"
#include "input_files.h"
#include "literal.h"

namespace relight::cli {
namespace {

bool names_model(const std::string& word) {
  constexpr std::string_view kEndings[] = {".pt", ".pt2", ".pth", ".ptl", ".jit"};
  if (std::ranges::any_of(kEndings, [&](std::string_view ending) { return word.ends_with(ending); }))
    return true;
  std::error_code ignored;
  return !holds_arguments(word) && !parse_float(word) && std::filesystem::is_regular_file(word, ignored);
}

// A module that ran several times has its calls numbered from zero: "relu#1".
void add_leaves(const Tapped& tapped, std::vector<Leaf>& leaves) {
  std::map<std::string, size_t> counts;
  for (const auto& [path, value] : tapped.outputs) ++counts[path];
  std::map<std::string, size_t> seen;
  for (const auto& [path, value] : tapped.outputs) {
    const size_t call = seen[path]++;
    for (Leaf& leaf : leaves_of(value, counts[path] > 1 ? fmt::format("{}#{}", path, call) : path)) {
      leaf.tap = {path, call};
      leaves.push_back(std::move(leaf));
    }
  }
}

}  // namespace

std::vector<Leaf> leaves_of(const Tapped& tapped) {
  std::vector<Leaf> leaves = leaves_of(tapped.result);
  add_leaves(tapped, leaves);
  return leaves;
}

std::string profile(const Call& call, const Observing& options, double seconds) {
  const Method method = load_method(call);
  const auto [arguments, keywords] = parse_arguments(call, &method);
  const detail::ProfileReport report = detail::profile(method, arguments, keywords, seconds);
  if (!options.trace.empty()) detail::save_trace(method, report.chrome_trace, options.trace);
  if (call.json) return report.json + "\n";
  return options.all ? report.full_text : report.text;
}

std::string compare(Call call, const Observing& options, bool& diverges) {
  Call other = call;
  const bool has_second = !call.arguments.empty() && names_model(call.arguments[0]);
  if (has_second) {
    other.model = call.arguments[0];
    other.plugins.clear();
    call.arguments.erase(call.arguments.begin());
  }
  const Method first = load_method(call);
  const auto [arguments, keywords] = parse_arguments(call, &first);
  const std::optional<Method> second = has_second ? std::optional(load_method(other)) : std::nullopt;
  const detail::ComparisonReport report =
      detail::compare(first, second ? &*second : nullptr, arguments, keywords, options.tolerances);
  diverges = report.diverges;
  return call.json ? report.json + "\n" : report.text;
}

}  // namespace relight::cli
