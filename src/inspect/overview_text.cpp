#include <algorithm>

#include "base/dict.h"
#include "base/error.h"
#include "base/escape.h"
#include "inspect/overview.h"
#include "inspect/text.h"
#include "ir/author.h"

namespace rl::inspect {
namespace {

using Row = std::vector<std::string>;
using Align = Table::Align;

// Of the lists that can be long and dull. The JSON has all.
constexpr size_t kMostRows = 12;
constexpr size_t kMostTensors = 4;

std::string section(std::string_view title, const std::vector<Row>& rows, size_t most = SIZE_MAX) {
  if (rows.empty()) return {};
  Table table{std::vector<Table::Column>(rows[0].size())};
  for (const Row& row : std::span(rows).first(std::min(rows.size(), most))) table.add(row);
  const std::string more = rows.size() > most ? text("  and {} more\n", rows.size() - most) : "";
  return text("\n{}\n{}{}", title, table.render("  "), more);
}

std::string count_or_blank(int64_t count) { return count ? with_commas(count) : ""; }

std::string tensor_text(const Value& tensor) {
  const auto size = [](const Value& each) { return std::to_string(each.to_int()); };
  return text("{}[{}]", tensor.dict().find("dtype")->string(),
              join(tensor.dict().find("shape")->items(), ", ", size));
}

std::string outputs_text(const std::vector<Value>& outputs) {
  if (outputs.empty()) return {};
  const std::span<const Value> tensors = outputs[0].items();
  std::string shown = join(tensors.first(std::min(tensors.size(), kMostTensors)), ", ", tensor_text);
  if (tensors.size() > kMostTensors) shown += text(" and {} more", tensors.size() - kMostTensors);
  return outputs.size() > 1 ? text("{} (first of {} calls)", shown, outputs.size()) : shown;
}

std::string modules_text(const Overview& overview) {
  std::vector<Table::Column> columns = {{"module"}, {"class"}, {"parameters", Align::Right}};
  if (overview.call)
    columns.insert(columns.end(), {{"FLOPs", Align::Right}, {"activations", Align::Right}, {"output"}});
  Table table(columns);
  for (const ModuleEntry& module : overview.modules) {
    Row row = {std::string(2 * module.depth, ' ') + shown_path(module.path), module.class_name,
               count_or_blank(module.holdings.parameters)};
    if (overview.call && overview.call->modules.contains(module.path)) {
      const ModuleWork& work = overview.call->modules.at(module.path);
      row.insert(row.end(), {work.flops > 0 ? human_count(work.flops) : "",
                             work.bytes > 0 ? human_bytes(work.bytes) : "", outputs_text(work.outputs)});
    }
    row.resize(columns.size());
    table.add(std::move(row));
  }
  return "\nModules\n" + table.render("  ");
}

std::string heading(const Overview& overview) {
  const ModuleEntry& top = overview.modules[0];
  std::string lines =
      text("{}: {}, {}, {} of tensors\n", escape(top.class_name), counted(overview.modules.size(), "module"),
           counted(top.holdings.parameters, "parameter"),
           human_bytes(static_cast<double>(top.holdings.bytes + overview.code.constants.bytes)));
  if (overview.call && overview.call->modules.contains(top.path)) {
    lines += text("{}: {} FLOPs, with an arena of {}\n", escape(overview.call->method),
                  human_count(overview.call->modules.at(top.path).flops),
                  human_bytes(static_cast<double>(overview.call->arena_bytes)));
  }
  for (const std::string& note : overview.notes) lines += note + "\n";
  return lines;
}

std::vector<Row> state_rows(const Survey& code, bool only_in_training) {
  std::vector<Row> rows;
  for (const MethodChange& change : code.state) {
    if (change.only_in_training != only_in_training) continue;
    rows.push_back({change.attribute,
                    text("{} by {}", change.is_in_place ? "written in place" : "set", change.method),
                    authors_range(change.origin).location()});
  }
  return rows;
}

std::vector<Row> finding_rows(const std::vector<Finding>& findings) {
  std::vector<Row> rows;
  for (const Finding& each : findings) {
    rows.push_back({each.what, each.user, "in " + shown_path(each.origin.scope()),
                    authors_range(each.origin).location()});
  }
  return rows;
}

// Each operator once, at its first use.
std::vector<Row> unsupported_rows(const std::vector<Finding>& findings) {
  std::map<std::string, size_t> uses;
  std::vector<Finding> firsts;
  for (const Finding& each : findings) {
    if (++uses[each.what] == 1) firsts.push_back(each);
  }
  for (Finding& each : firsts) each.user = counted(uses[each.what], "use");
  return finding_rows(firsts);
}

std::vector<Row> error_rows(const std::vector<Finding>& errors) {
  std::vector<Row> rows;
  for (const Finding& error : errors) {
    const std::string& message = error.what;
    rows.push_back({error.user, message.substr(0, message.find('\n'))});
    if (const size_t place = message.rfind("\n  at "); place != std::string::npos)
      rows.push_back({"", message.substr(place + 3)});
  }
  return rows;
}

}  // namespace

std::string overview_text(const Overview& overview) {
  const Survey& code = overview.code;
  std::vector<Row> methods;
  for (const auto& [name, signature] : overview.methods) methods.push_back({signature});
  std::vector<Row> files;
  for (const auto& [name, size] : overview.extra_files)
    files.push_back({name, human_bytes(static_cast<double>(size))});
  const bool is_runnable = code.unsupported.empty() && code.errors.empty();
  return heading(overview) + section("Methods", methods) + modules_text(overview) +
         section("State that calls change", state_rows(code, false)) +
         section("State that calls change only in training mode", state_rows(code, true), 3) +
         section("Baked-in devices", finding_rows(code.devices), kMostRows) +
         section("Baked-in shapes", finding_rows(code.shapes), kMostRows) + section("Extra files", files) +
         section("Unsupported operators", unsupported_rows(code.unsupported)) +
         section("Code that does not compile", error_rows(code.errors)) +
         (is_runnable ? "\nEvery operator is supported.\n" : "");
}

}  // namespace rl::inspect
