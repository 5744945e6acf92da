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

// Every example gets the keywords, with random tensors of its own.
void add_examples(const Call& call, ExportOptions& options) {
  std::vector<std::vector<std::string>> groups(call.arguments.empty() && call.keywords.empty() ? 0 : 1);
  for (const std::string& word : call.arguments) {
    if (word == "+") {
      groups.emplace_back();
    } else {
      groups.back().push_back(word);
    }
  }
  Call example = call;
  for (const std::vector<std::string>& words : groups) {
    example.arguments = words;
    auto [arguments, keywords] = parse_arguments(example);
    options.examples.push_back(std::move(arguments));
    options.keywords.push_back(std::move(keywords));
    ++example.seed;
  }
}

// An example may come from JSON or safetensors, which an export writes too.
void protect_example_files(const Call& call, const std::filesystem::path& output) {
  std::filesystem::path weights = output;
  weights.replace_extension(output.extension() == ".json" ? ".graph.safetensors" : ".safetensors");
  std::vector<std::string> words = call.arguments;
  for (const std::string& keyword : call.keywords) words.push_back(split_keyword(keyword).second);
  for (const std::string& word : words) {
    for (const std::filesystem::path& input : files_named_in(word)) {
      std::error_code ignored;
      if (equivalent(input, output, ignored) ||
          (output.extension() != ".onnx" && equivalent(input, weights, ignored)))
        throw Error(fmt::format("cannot write {}: that would overwrite the input {}", output.string(),
                                input.string()));
    }
  }
}

ExportOptions options_of(const Call& call, const Exporting& exporting) {
  ExportOptions options{.opset = exporting.opset};
  add_examples(call, options);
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
  if (!call.method.empty() && call.method != "forward")
    throw SyntaxError("export takes no --method but forward");
  protect_example_files(call, exporting.output);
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
