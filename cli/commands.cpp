#include "commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "arguments.h"
#include "results.h"

namespace relight::cli {
namespace {

class Stopwatch {
 public:
  // Since the last lap.
  double lap_ms() {
    const Clock::time_point start = std::exchange(last_, Clock::now());
    return std::chrono::duration<double, std::milli>(last_ - start).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

std::vector<double> sorted_times_ms(const Method& method, const std::vector<Value>& arguments,
                                    const std::vector<Keyword>& keywords, double seconds) {
  constexpr size_t kFewestCalls = 5;
  constexpr size_t kMostCalls = 10'000'000;
  std::vector<double> times;
  Stopwatch stopwatch;
  for (double total = 0;
       times.size() < kFewestCalls || (total < 1e3 * seconds && times.size() < kMostCalls);) {
    method(arguments, keywords);
    total += times.emplace_back(stopwatch.lap_ms());
  }
  std::ranges::sort(times);
  return times;
}

std::string duration_text(double ms) {
  return ms < 1 ? fmt::format("{:.4g} us", 1e3 * ms) : fmt::format("{:.2f} ms", ms);
}

}  // namespace

Method load_method(const Call& call) {
  for (const std::string& plugin : call.plugins) load_plugin(plugin);
  const Module module = load(call.model, {.threads = call.threads, .optimize = !call.interpret}).eval();
  if (!call.method.empty()) return module.get_method(call.method);
  return module.get_method(module.has_method("__call__") ? "__call__" : "forward");
}

std::string bench(const Call& call, double seconds) {
  Stopwatch stopwatch;
  const Method method = load_method(call);
  const double load_ms = stopwatch.lap_ms();
  const auto [arguments, keywords] = parse_arguments(call, &method);
  stopwatch.lap_ms();
  method(arguments, keywords);
  const double first_ms = stopwatch.lap_ms();
  const std::vector<double> times = sorted_times_ms(method, arguments, keywords, seconds);
  const double median_ms = times[times.size() / 2];
  const double p99_ms = times[times.size() * 99 / 100];
  if (call.json) {
    const nlohmann::json figures = {{"load_ms", load_ms},      {"first_call_ms", first_ms},
                                    {"calls", times.size()},   {"median_ms", median_ms},
                                    {"min_ms", times.front()}, {"p99_ms", p99_ms},
                                    {"version", kJsonVersion}};
    return figures.dump() + "\n";
  }
  return fmt::format("median {} over {} calls (fastest {}, 99th percentile {})\nload {}, first call {}\n",
                     duration_text(median_ms), times.size(), duration_text(times.front()),
                     duration_text(p99_ms), duration_text(load_ms), duration_text(first_ms));
}

}  // namespace relight::cli
