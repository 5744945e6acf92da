#include "runtime/trace.h"

#include <numeric>

#include "runtime/recorder.h"
#include "runtime/rehearsal.h"

namespace rl::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using Times = std::vector<double>;  // of one call's events

constexpr int kWarmUpCalls = 2;
constexpr size_t kFewestCalls = 3;
constexpr size_t kMostCalls = 100'000;
constexpr size_t kMostTimes = 10'000'000;

double sum_of(const Times& times) { return std::accumulate(times.begin(), times.end(), 0.0); }

// Whole calls are kept or dropped, so that the means still add up to a call.
Times middle_mean(const std::vector<Times>& calls) {
  std::vector<std::pair<double, const Times*>> ranked;
  ranked.reserve(calls.size());
  for (const Times& call : calls) ranked.emplace_back(sum_of(call), &call);
  std::ranges::sort(ranked);
  const size_t dropped = (calls.size() + 1) / 4;
  const auto middle = std::span(ranked).subspan(dropped, calls.size() - 2 * dropped);
  Times means(calls[0].size());
  for (const auto& [total, call] : middle) {
    for (size_t i = 0; i < means.size(); ++i) means[i] += (*call)[i] / static_cast<double>(middle.size());
  }
  return means;
}

}  // namespace

Trace trace_call(Session& session, Entry& entry, std::span<const Value> arguments, double seconds) {
  Rehearsal rehearsal(session, entry, arguments);
  for (int call = 0; call < kWarmUpCalls; ++call) rehearsal.run();
  std::vector<Times> unrecorded = {{rehearsal.seconds()}};
  Trace trace;
  Recorder first(&trace);
  rehearsal.run(&first);

  // The two kinds of call take turns, so that both meet the same noise.
  std::vector<Times> recorded;
  Recorder later(nullptr);
  const Clock::time_point start = Clock::now();
  const size_t most = seconds > 0 ? std::min(kMostCalls, kMostTimes / trace.events.size()) : 0;
  for (size_t call = 0; call < most; ++call) {
    if (call >= kFewestCalls && Clock::now() - start >= std::chrono::duration<double>(seconds)) break;
    rehearsal.run();
    unrecorded.push_back({rehearsal.seconds()});
    rehearsal.run(&later);
    // A model whose plugin has state may take another path.
    if (first.saw_same_steps(later)) recorded.push_back(first.event_times(later));
  }
  if (recorded.empty()) recorded.push_back(first.event_times(first));

  const Times means = middle_mean(recorded);
  for (size_t i = 0; i < means.size(); ++i) trace.events[i].seconds = means[i];
  trace.timed_calls = recorded.size();
  trace.unrecorded_seconds = middle_mean(unrecorded)[0];
  return trace;
}

}  // namespace rl::runtime
