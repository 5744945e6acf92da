#include "exporting.h"

#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "arguments.h"
#include "literal.h"
#include "relight/export.h"
#include "results.h"

namespace relight::cli {
namespace {

std::pair<std::string, std::string> split_at_last(const std::string& word, char separator,
                                                  std::string_view form) {
  const size_t place = word.rfind(separator);
  if (place == std::string::npos) throw SyntaxError(fmt::format("expected {}, got {}", form, word));
  return {word.substr(0, place), word.substr(place + 1)};
}

std::vector<std::vector<Value>> examples_of(const Call& call) {
  std::vector<std::vector<std::string>> groups(call.arguments.empty() ? 0 : 1);
  for (const std::string& word : call.arguments) {
    if (word == "+") {
      groups.emplace_back();
    } else {
      groups.back().push_back(word);
    }
  }
  std::vector<std::vector<Value>> examples;
  Call example = call;
  for (const std::vector<std::string>& words : groups) {
    example.arguments = words;
    auto [arguments, keywords] = parse_arguments(example);
    if (!keywords.empty())
      throw Error("an example cannot skip a parameter to give '" + keywords[0].name + "'");
    examples.push_back(std::move(arguments));
    ++example.seed;
  }
  return examples;
}

ExportOptions options_of(const Call& call, const Exporting& exporting) {
  ExportOptions options{.examples = examples_of(call), .opset = exporting.opset};
  for (const std::string& word : exporting.layouts)
    options.layouts.insert(split_at_last(word, '=', "NAME=LAYOUT"));
  for (const std::string& word : exporting.dynamic_dims) {
    const auto [place, name] = split_at_last(word, '=', "INPUT:AXIS=NAME");
    const auto [input, axis] = split_at_last(place, ':', "INPUT:AXIS");
    if (!parse_int(axis)) throw SyntaxError("an axis must be a whole number, got " + axis);
    options.dynamic_dims[input][*parse_int(axis)] = name;
  }
  return options;
}

}  // namespace

std::string export_to(const Call& call, const Exporting& exporting) {
  if (!call.method.empty() || !call.keywords.empty())
    throw SyntaxError("export takes no --method and no --keyword: give forward's arguments in order");
  const ExportOptions options = options_of(call, exporting);
  for (const std::string& plugin : call.plugins) load_plugin(plugin);
  const ExportResult result =
      export_model(load(call.model, {.threads = call.threads}).eval(), exporting.output, options);
  std::vector<std::string> files;
  for (const std::filesystem::path& file : result.files) files.push_back(file.string());
  if (call.json) {
    const nlohmann::json summary = {
        {"files", files}, {"notes", result.notes}, {"checked", result.checked}, {"version", kJsonVersion}};
    return summary.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  }
  for (const std::string& note : result.notes) std::cerr << "note: " << note << "\n";
  std::string summary;
  for (const std::string& file : files) summary += "wrote " + file + "\n";
  return summary + (result.checked ? "checked on every example\n" : "unchecked: it has not been run\n");
}

}  // namespace relight::cli
