#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"
#include "literal.h"

namespace relight::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

constexpr const char* kArgumentHelp = R"(The method's arguments follow the model, in order:
  x.npy                  a tensor from a NumPy file
  f32[1,3,224,224]       a random tensor: f16, bf16, f32 or f64 from -1 to 1; i8, i16, i32, i64, u8 or bool, 0 or 1
  i64[1,128]:0..1000     the same in a range, without its end
  16000 0.5 true None    literals; anything else is text
  [1,2] (a.npy,b.npy) {"key":f32[2]}   lists, tuples and dicts)";

CLI::App& add_command(CLI::App& app, const char* name, const char* description, Call& call) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("model", call.model, "What torch.jit.save or torch.export.save wrote")->required();
  command.add_option("--method", call.method, "The method to call (default: forward)");
  command.add_option("--threads", call.threads, "Default: the cores that the process may use")
      ->check(CLI::Range(1, 256));
  command.add_option("--plugin", call.plugins, "A shared library of custom operators (may be repeated)")
      ->allow_extra_args(false);
  command.add_option("--seed", call.seed, "For random tensors (default: 0)");
  command.add_flag("--interpret", call.interpret, "Run one operator at a time, without optimising");
  command.add_flag("--json", call.json, "Print JSON");
  // As a positional option, an argument in square brackets would be split at its commas.
  command.allow_extras()->footer(kArgumentHelp);
  return command;
}

std::vector<std::string> arguments_of(const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  for (const std::string& word : words) {
    if (word.starts_with('-') && !parse_float(word)) throw SyntaxError("unknown option " + word);
  }
  return words;
}

std::string output_of(int argc, char** argv) {
  CLI::App app("Runs TorchScript models without PyTorch.", "relight");
  app.set_version_flag("--version", "relight " + std::string(version()));
  app.require_subcommand(0, 1);
  Call call;
  std::string output;
  double seconds = 1;
  CLI::App& run_command = add_command(app, "run", "Call a model and summarise the result", call);
  run_command
      .add_option("--output", output, "Save the result as NAME.npy, or several as NAME.0.npy and so on")
      ->check([](const std::string& path) { return path.ends_with(".npy") ? "" : "must end in .npy"; });
  CLI::App& bench_command = add_command(app, "bench", "Time a call", call);
  bench_command.add_option("--seconds", seconds, "How long to keep calling (default: 1)")
      ->check(CLI::Range(0.0, 86400.0));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // for help or the version
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw SyntaxError(error.what());
  }
  if (app.get_subcommands().empty()) throw SyntaxError("a command is required: run or bench");
  call.arguments = arguments_of(*app.get_subcommands()[0]);
  return run_command.parsed() ? run(call, output) : bench(call, seconds);
}

}  // namespace
}  // namespace relight::cli

int main(int argc, char** argv) {
  using namespace relight::cli;
  try {
    if (std::cout << output_of(argc, argv) << std::flush) return 0;
    std::cerr << "error: cannot write to standard output\n";
  } catch (const SyntaxError& error) {
    std::cerr << "error: " << error.what() << "\nSee relight --help.\n";
    return kWrongCall;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
  }
  return kFailure;
}
