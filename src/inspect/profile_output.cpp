// A profile as tables, as JSON and as a Chrome trace.
#include <cmath>

#include "base/error.h"
#include "inspect/data.h"
#include "inspect/profile.h"
#include "inspect/text.h"

namespace rl::inspect {
namespace {

using Cells = std::vector<std::string>;

constexpr double kSmallestShownShare = 0.01;
constexpr Table::Align kRight = Table::Align::Right;

Table table_with(std::vector<Table::Column> more) {
  more.insert(more.begin(), {{"time", kRight}, {"share", kRight}, {"FLOP/s", kRight}, {"memory", kRight}});
  return Table(std::move(more));
}

Cells cells(const Cost& cost, const Profile& profile, Cells more) {
  more.insert(more.begin(),
              {human_seconds(cost.seconds), text("{:.1f}%", 100 * cost.seconds / profile.total.seconds),
               cost.flops > 0 && cost.seconds > 0 ? human_count(cost.flops / cost.seconds) : "",
               cost.bytes > 0 ? human_bytes(cost.bytes) : ""});
  return more;
}

bool is_small(const Cost& cost, const Profile& profile) {
  return cost.seconds < kSmallestShownShare * profile.total.seconds;
}

std::string module_table(const Profile& profile, bool all) {
  Table table = table_with({{"own time", kRight}, {"module"}});
  size_t hidden = 0;
  for (const ModuleCost& module : profile.modules) {
    if (!all && module.depth > 0 && is_small(module.total, profile)) {
      ++hidden;
      continue;
    }
    const std::string name = std::string(2 * module.depth, ' ') + shown_path(module.path) +
                             (module.class_name.empty() ? "" : " (" + module.class_name + ")");
    table.add(cells(module.total, profile, {human_seconds(module.own.seconds), name}));
  }
  return table.render() +
         (hidden ? text("and {} under 1%, within those above\n", counted(hidden, "module")) : "");
}

std::string row_table(const Profile& profile, const std::vector<NamedCost>& rows, const char* heading,
                      bool all) {
  Table table = table_with({{"runs", kRight}, {heading}});
  NamedCost rest;
  size_t hidden = 0;
  for (const NamedCost& row : rows) {
    if (all || !is_small(row.cost, profile)) {
      table.add(
          cells(row.cost, profile,
                {std::to_string(row.count), row.text.empty() ? row.name : row.name + "   " + row.text}));
      continue;
    }
    ++hidden;
    rest.count += row.count;
    rest.cost += row.cost;
  }
  if (hidden)
    table.add(cells(rest.cost, profile, {std::to_string(rest.count), text("({} under 1%)", hidden)}));
  return table.render();
}

Value cost_data(const Cost& cost) {
  return record({{"time_ms", 1e3 * cost.seconds},
                 {"flops", std::llround(cost.flops)},
                 {"memory_bytes", std::llround(cost.bytes)}});
}

Value row_data(const NamedCost& row) {
  return record({{"name", row.name}, {"runs", row.count}, {"own", cost_data(row.cost)}});
}

Value line_data(const NamedCost& row) {
  return record({{"name", row.name}, {"text", row.text}, {"runs", row.count}, {"own", cost_data(row.cost)}});
}

Value module_cost_data(const ModuleCost& module) {
  return record({{"path", module.path},
                 {"class", module.class_name},
                 {"own", cost_data(module.own)},
                 {"total", cost_data(module.total)}});
}

// A viewer drops a span that ends after its parent. Eighths of a microsecond are exact both in binary and in
// nanoseconds, so its rounding cannot cause that, and the nudge keeps ours from it.
double microseconds(double seconds) { return std::floor(8e6 * seconds + 1e-5) / 8; }

Value trace_event(const Span& span) {
  const double start = microseconds(span.start);
  const double end = microseconds(span.start + span.cost.seconds);
  const bool is_module = span.kind == Span::Kind::Module;
  const Value details = record({{is_module ? "class" : "source", span.detail},
                                {"fused_in", span.fused_in},
                                {"flops", std::llround(span.cost.flops)},
                                {"memory_bytes", std::llround(span.cost.bytes)}});
  return record({{"name", is_module && span.name.empty() ? shown_path("") : span.name},
                 {"cat", is_module                           ? "module"
                         : span.kind == Span::Kind::Operator ? "operator"
                                                             : "overhead"},
                 {"ph", "X"},
                 {"pid", 1},
                 {"tid", 1},
                 {"ts", start},
                 {"dur", end - start},
                 {"args", details}});
}

}  // namespace

std::string profile_text(const Profile& profile, bool all) {
  return text("{} a call ({} unprofiled) over {}; {} FLOPs; an arena of {}\n",
              human_seconds(profile.total.seconds), human_seconds(profile.unprofiled_seconds),
              counted(profile.timed_calls, "call"), human_count(profile.total.flops),
              human_bytes(static_cast<double>(profile.arena_bytes))) +
         "A fused step is shared among its parts in proportion to their FLOPs.\n\n" +
         module_table(profile, all) + "\n" + row_table(profile, profile.operators, "operator", all) + "\n" +
         row_table(profile, profile.lines, "source line", all) + "\n" +
         row_table(profile, profile.overhead, "overhead, besides each table above", true);
}

std::string profile_json(const Profile& profile) {
  return to_json(record({{"version", kFormatVersion},
                         {"total", cost_data(profile.total)},
                         {"unprofiled_ms", 1e3 * profile.unprofiled_seconds},
                         {"calls", profile.timed_calls},
                         {"arena_bytes", profile.arena_bytes},
                         {"modules", list_of(profile.modules, module_cost_data)},
                         {"operators", list_of(profile.operators, row_data)},
                         {"lines", list_of(profile.lines, line_data)},
                         {"overhead", list_of(profile.overhead, row_data)}}));
}

std::string chrome_trace(const Profile& profile) {
  return to_json(record({{"traceEvents", list_of(profile.timeline, trace_event)}}));
}

}  // namespace rl::inspect
