#include "explain.h"

#include "arguments.h"
#include "literal.h"
#include "relight/detail/explain.h"

namespace relight::cli {
namespace {

detail::Question question_of(const Call& call) {
  detail::Question question{.model = std::filesystem::path(call.model),
                            .method = call.method,
                            .options = {.threads = call.threads}};
  auto [arguments, keywords] = parse_arguments(call);
  question.keywords = std::move(keywords);
  if (!call.arguments.empty() || !call.keywords.empty()) question.arguments = std::move(arguments);
  for (const std::string& plugin : call.plugins) load_plugin(plugin);
  return question;
}

}  // namespace

std::string inspect(const Call& call) {
  const detail::Answer answer = detail::inspect(question_of(call));
  return call.json ? answer.json + "\n" : answer.text;
}

std::string print_code(const Call& call, const std::string& name) {
  if (!call.arguments.empty() || !call.keywords.empty()) throw SyntaxError("--code takes no inputs");
  const std::string method = call.method.empty() ? "forward" : call.method;
  return detail::source_code(question_of(call), name.empty() ? method : name);
}

std::string graph(const Call& call, const GraphOptions& options) {
  try {
    if (!options.stage.empty()) detail::require_stage(options.stage);
  } catch (const Error& error) {
    throw SyntaxError(error.what());
  }
  const detail::Answer answer = detail::graph(question_of(call), options.stage, options.scope, options.check);
  if (options.dot) return answer.dot;
  return call.json ? answer.json + "\n" : answer.text;
}

std::string report(const Call& call, const std::string& output) {
  const std::string path =
      output.empty() ? std::filesystem::path(call.model).stem().string() + ".html" : output;
  detail::write_report(question_of(call), path);
  return path + "\n";
}

}  // namespace relight::cli
