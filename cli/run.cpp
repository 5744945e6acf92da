#include "run.h"

#include <fmt/core.h>

#include <iostream>

#include "arguments.h"
#include "input_sets.h"
#include "literal.h"
#include "outputs.h"
#include "progress.h"

namespace relight::cli {
namespace {

namespace fs = std::filesystem;

std::string label_of(const Input& input) {
  std::string label;
  for (const std::string& file : input.files) label += (label.empty() ? "" : " ") + detail::printable(file);
  return label;
}

std::string indented(const std::string& lines) {
  std::string text;
  for (const char letter : lines) {
    if (text.empty() || text.back() == '\n') text += "  ";
    text += letter;
  }
  return text;
}

std::string failure_summary(const std::vector<std::string>& failed, size_t total) {
  constexpr size_t kShown = 5;
  std::string summary = fmt::format("{} of {} inputs failed", failed.size(), total);
  for (size_t i = 0; i < std::min(failed.size(), kShown); ++i) summary += (i ? ", " : ": ") + failed[i];
  return failed.size() > kShown ? fmt::format("{} and {} more", summary, failed.size() - kShown) : summary;
}

Method load_in_time(const Call& call) {
  const LimitScope limits({.timeout = call.timeout});
  return load_method(call);
}

class Runner {
 public:
  Runner(const Call& call, const Observing& options, const std::string& output)
      : call_(call), output_(output), method_(load_in_time(call)), outputs_(method_) {
    if (!options.taps.empty() || options.until) tap_.emplace(method_, options.taps, options.until);
  }

  std::string run() {
    const std::vector<Input> inputs = inputs_of(call_, detail::positional_limit(method_));
    if (inputs.empty()) return run_one();
    if (!output_.empty()) prepare_folder(inputs);
    run_many(inputs);
    return {};
  }

 private:
  std::vector<Leaf> results_for(const Call& call) const {
    const LimitScope limits({.timeout = call.timeout});
    const auto [arguments, keywords] = parse_arguments(call, &method_);
    return tap_ ? leaves_of((*tap_)(arguments, keywords)) : leaves_of(method_(arguments, keywords));
  }

  std::string run_one() {
    if (!output_.empty() && !output_.ends_with(".npy"))
      throw SyntaxError("--output must end in .npy, unless an argument is a folder or a pattern");
    const std::vector<Leaf> leaves = results_for(call_);
    if (!output_.empty()) {
      outputs_.protect(call_.arguments, call_.keywords);
      outputs_.save(leaves, output_);
    }
    return call_.json ? summary_json(leaves) + "\n" : summary_text(leaves);
  }

  fs::path output_for(const Input& input) const { return fs::path(output_) / (input.name + ".npy"); }

  static void make_folder(const fs::path& folder) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) throw Error(fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  }

  // Finds before any call what would fail every one.
  void prepare_folder(const std::vector<Input>& inputs) {
    if (output_.ends_with(".npy")) throw SyntaxError("with many inputs, --output names a folder");
    for (const Input& input : inputs) outputs_.protect(input.arguments, input.keywords);
    for (const Input& input : inputs) outputs_.check(output_for(input));
    make_folder(output_);
  }

  std::string summary_for(const Input& input) {
    if (!input.fault.empty()) throw Error(input.fault);
    Call call = call_;
    call.arguments = input.arguments;
    call.keywords = input.keywords;
    std::string summary;
    detail::keeping_state(method_, [&] {
      const std::vector<Leaf> leaves = results_for(call);
      summary = call.json ? summary_json(leaves, input.files)
                          : label_of(input) + "\n" + indented(summary_text(leaves));
      if (output_.empty()) return;
      make_folder(output_for(input).parent_path());
      outputs_.save(leaves, output_for(input));
    });
    return summary;
  }

  void run_many(const std::vector<Input>& inputs) {
    call_.arguments.clear();  // there may be thousands, and each input copies the call
    const Progress progress(inputs.size());
    std::vector<std::string> failed;
    for (size_t done = 0; done < inputs.size(); ++done) {
      const Input& input = inputs[done];
      progress.show(done, failed.size());
      std::string summary;
      try {
        summary = summary_for(input);
        progress.hide();
      } catch (const Error& error) {
        progress.hide();
        failed.push_back(label_of(input));
        std::cerr << fmt::format("error: {}\n  for the input {}\n", error.what(), failed.back());
        if (call_.json) summary = failure_json(error.what(), input.files);
      }
      if (call_.json) {
        if (done == 0) summary = fmt::format("{{\"version\":{},\"inputs\":[\n{}", kJsonVersion, summary);
        summary += done + 1 < inputs.size() ? ",\n" : "\n]}\n";
      }
      if (!(std::cout << summary << std::flush)) throw Error("cannot write to standard output");
    }
    if (!failed.empty()) throw Error(failure_summary(failed, inputs.size()));
  }

  Call call_;
  const std::string& output_;
  Method method_;
  std::optional<Tap> tap_;
  Outputs outputs_;
};

}  // namespace

std::string run(const Call& call, const Observing& options, const std::string& output) {
  return Runner(call, options, output).run();
}

}  // namespace relight::cli
