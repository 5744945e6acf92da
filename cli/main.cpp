#include <CLI/CLI.hpp>
#include <cmath>
#include <iostream>

#include "commands.h"
#include "explain.h"
#include "exporting.h"
#include "literal.h"
#include "observing.h"
#include "run.h"

namespace relight::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

constexpr const char* kArgumentHelp = R"(The method's arguments follow the model, in order:
  x.npy                  a tensor from a NumPy file
  x.npz x.safetensors x.json   arguments by name, or one nested argument; x.npz[NAME] is one array
  inputs/ 'inputs/*.npy'       for run: one call for each file
  f32[1,3,224,224]       a random tensor: f16, bf16, f32 or f64 from -1 to 1; i8, i16, i32, i64, u8 or bool, 0 or 1
  i64[1,128]:0..1000     the same in a range, without its end
  16000 0.5 true None    literals; anything else is text
  [1,2] (a.npy,b.npy) {"key":f32[2]}   lists, tuples and dicts)";

std::vector<std::string> arguments_of(const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  for (const std::string& word : words) {
    if (word.starts_with('-') && !parse_float(word)) throw SyntaxError("unknown option " + word);
  }
  return words;
}

// CLI11's own check prints the largest double.
std::string check_not_negative(const std::string& word) {
  double number = 0;
  const bool fits = CLI::detail::lexical_cast(word, number) && number >= 0 && std::isfinite(number);
  return fits ? "" : "expected a number that is zero or more, got " + word;
}

// To add a command, give it a member function here and a file of its own for its work.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "relight " + std::string(version()));
    app_.require_subcommand(0, 1);
    add_run();
    add_bench();
    add_inspect();
    add_graph();
    add_profile();
    add_report();
    add_compare();
    add_export();
  }

  // Returns what goes to standard output.
  std::string execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {  // for help or the version
      app_.exit(request);
      return {};
    } catch (const CLI::ParseError& error) {
      throw SyntaxError(error.what());
    }
    if (app_.get_subcommands().empty()) throw SyntaxError("a command is required: " + names_);
    const CLI::App* command = app_.get_subcommands()[0];
    call_.arguments = arguments_of(*command);
    // `run` gives each input the whole timeout.
    const LimitScope limits(
        {.timeout = command->get_name() == "run" ? std::nullopt : call_.timeout, .memory = memory_});
    return actions_.at(command)();
  }

  // Whether the command did its work, and its finding is a failure.
  bool found_fault() const { return diverges_; }

 private:
  // With the model, its arguments and the options that every command has.
  CLI::App& add(const std::string& name, const char* description, std::function<std::string()> action) {
    CLI::App& command = *app_.add_subcommand(name, description);
    actions_[&command] = std::move(action);
    names_ += (names_.empty() ? "" : ", ") + name;
    command.add_option("model", call_.model, "What torch.jit.save or torch.export.save wrote")->required();
    command.add_option("--method", call_.method, "The method to call (default: forward)");
    command.add_option("--threads", call_.threads, "Default: the cores that the process may use")
        ->check(CLI::Range(1, 256));
    command.add_option("--plugin", call_.plugins, "A shared library of custom operators (may be repeated)")
        ->allow_extra_args(false);
    command.add_option("--keyword", call_.keywords, "An argument by name, as NAME=VALUE (may be repeated)")
        ->allow_extra_args(false);
    command.add_option("--seed", call_.seed, "For random tensors (default: 0)");
    add_limits(command);
    // As a positional option, an argument in square brackets would be split at its commas.
    command.allow_extras()->footer(kArgumentHelp);
    return command;
  }

  void add_limits(CLI::App& command) {
    command
        .add_option_function<double>(
            "--timeout", [this](double seconds) { call_.timeout = std::chrono::duration<double>(seconds); },
            "Fail after so many seconds; for run, of loading or of one input")
        ->check(check_not_negative);
    command
        .add_option_function<size_t>(
            "--memory", [this](size_t bytes) { memory_ = bytes; },
            "Fail if the model needs more memory than this: a whole number, such as 1500MB or 2GiB")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  }

  void add_interpret(CLI::App& command) {
    command.add_flag("--interpret", call_.interpret, "Run one operator at a time, without optimising");
  }

  CLI::Option* add_json(CLI::App& command) { return command.add_flag("--json", call_.json, "Print JSON"); }

  void add_run() {
    CLI::App& command = add("run", "Call a model and summarise the result, for one input or for many",
                            [this] { return run(call_, observing_, output_); });
    command
        .add_option("--tap", observing_.taps,
                    "Also give the outputs of these modules, such as 'layer3.*' (may be repeated)")
        ->allow_extra_args(false);
    command.add_option_function<std::string>(
        "--until", [this](const std::string& path) { observing_.until = path; },
        "Stop after this module, and give its output as the result");
    add_interpret(command);
    add_json(command);
    command.add_option(
        "-o,--output", output_,
        "Save the result as NAME.npy, or several as NAME.0.npy and so on; for many inputs, a folder");
  }

  void add_bench() {
    CLI::App& command = add("bench", "Time a call", [this] { return bench(call_, seconds_); });
    add_interpret(command);
    add_json(command);
    command.add_option("--seconds", seconds_, "How long to keep calling (default: 1)")
        ->check(CLI::Range(0.0, 86400.0));
  }

  void add_profile() {
    CLI::App& command = add("profile", "Show where a call's time goes, by module, operator and source line",
                            [this] { return profile(call_, observing_, seconds_); });
    add_interpret(command);
    add_json(command);
    command.add_option("--seconds", seconds_, "How long to keep calling (default: 1)")
        ->check(CLI::Range(0.0, 86400.0));
    command.add_option("--trace", observing_.trace, "Write a Chrome trace, which Perfetto opens");
    command.add_flag("--all", observing_.all, "Also show the rows under 1%");
  }

  void add_compare() {
    CLI::App& command =
        add("compare", "Name the first module that differs from a second model's, or between the two tiers",
            [this] { return compare(call_, observing_, diverges_); });
    add_interpret(command);
    add_json(command);
    command.add_option("--rtol", observing_.tolerances.rtol, "The relative tolerance (default: 0.001)")
        ->check(check_not_negative);
    command.add_option("--atol", observing_.tolerances.atol, "The absolute tolerance (default: 0.001)")
        ->check(check_not_negative);
  }

  void add_inspect() {
    CLI::App& command =
        add("inspect",
            "List methods, modules, state and unsupported operators; given arguments, also shapes and FLOPs",
            [this] { return code_option_->count() ? print_code(call_, code_) : inspect(call_); });
    code_option_ =
        command.add_option("--code", code_, "Print the source of a method, such as encoder.0.forward")
            ->expected(0, 1)
            ->excludes(add_json(command));
  }

  void add_graph() {
    CLI::App& command = add("graph", "Print a method's graph, or given arguments its plan",
                            [this] { return graph(call_, graph_); });
    command.add_option("--stage", graph_.stage, "written, inlined, specialized, the name of a pass, or plan");
    command.add_option("--scope", graph_.scope, "Keep only the nodes of the module at this path");
    command.add_flag("--check", graph_.check, "Verify the graph after every pass");
    command.add_flag("--dot", graph_.dot, "Print for Graphviz")->excludes(add_json(command));
  }

  void add_report() {
    CLI::App& command =
        add("report", "Write one HTML page that explains a model; given arguments, with time and memory",
            [this] { return report(call_, output_); });
    command.add_option("-o,--output", output_, "Default: MODEL.html, in the current folder");
  }

  void add_export() {
    CLI::App& command =
        add("export", "Write PyTorch source, ONNX or the layer graph; put + between two examples",
            [this] { return export_to(call_, exporting_); });
    command.get_option("--method")->group("");  // which hides it: only forward is exported
    command.add_option("output", exporting_.output, "NAME.py, NAME.onnx or NAME.json")
        ->required()
        ->check([](const std::string& path) {
          const bool is_known = path.ends_with(".py") || path.ends_with(".onnx") || path.ends_with(".json");
          return is_known ? "" : "must end in .py, .onnx or .json";
        });
    command
        .add_option("--dynamic", exporting_.dynamic_dims,
                    "A size that may vary, as x:0=batch (may be repeated)")
        ->allow_extra_args(false);
    command
        .add_option("--layout", exporting_.layouts,
                    "The layout of an input or a node, as x=NHWC (may be repeated)")
        ->allow_extra_args(false);
    command.add_option("--opset", exporting_.opset, "For ONNX")->check(CLI::Range(1, 1000));
    add_json(command);
  }

  CLI::App app_{"Runs TorchScript models without PyTorch.", "relight"};
  std::map<const CLI::App*, std::function<std::string()>> actions_;
  std::string names_;

  Call call_;
  std::optional<size_t> memory_;
  std::string output_;
  double seconds_ = 1;
  Observing observing_;
  bool diverges_ = false;
  std::string code_;
  const CLI::Option* code_option_ = nullptr;
  GraphOptions graph_;
  Exporting exporting_;
};

}  // namespace
}  // namespace relight::cli

int main(int argc, char** argv) {
  using namespace relight::cli;
  try {
    CommandLine command_line;
    if (std::cout << command_line.execute(argc, argv) << std::flush)
      return command_line.found_fault() ? kFailure : 0;
    std::cerr << "error: cannot write to standard output\n";
  } catch (const SyntaxError& error) {
    std::cerr << "error: " << error.what() << "\nSee relight --help.\n";
    return kWrongCall;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
  }
  return kFailure;
}
