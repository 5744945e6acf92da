#include "harness.h"

#include <minizip/zip.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <random>

#include "base/budget.h"
#include "relight/detail/explain.h"

namespace fuzz {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMethodsCalled = 3;

constexpr std::string_view kInternal = "internal error";

// The fuzzer learns the phrase from the comparison below, and errors quote their input.
bool input_has_phrase = false;

void abort_if_internal(const std::exception& error) {
  if (input_has_phrase || std::string_view(error.what()).find(kInternal) == std::string_view::npos) return;
  std::cerr << "FINDING: " << error.what() << "\n";
  std::abort();
}

// The seeds' models take a matrix with four columns.
relight::Value example_of(const std::string& type) {
  if (type == "int") return 2;
  if (type == "float") return 0.5;
  if (type == "bool") return true;
  if (type == "str") return "text";
  if (type == "List[int]") return relight::Value::list({1, 2});
  const relight::Tensor tensor = relight::Tensor::zeros(relight::DType::Float32, {2, 4});
  for (int i = 0; i < tensor.numel(); ++i) tensor.mutable_data<float>()[i] = static_cast<float>(i - 2);
  return tensor;
}

void call_twice(const relight::Method& method) {
  const std::vector<relight::Var> inputs = method.graph().inputs();
  std::vector<relight::Value> arguments;
  for (size_t i = 1; i < inputs.size(); ++i) arguments.push_back(example_of(inputs[i].type().name()));
  method(arguments);
  method(arguments);
}

}  // namespace

void attempt(const std::function<void()>& action) {
  try {
    action();
  } catch (const relight::Error& error) {
    abort_if_internal(error);
  } catch (const rl::Error& error) {
    abort_if_internal(error);
  } catch (const rl::Stopped&) {
    return;
  }
}

Records records_of(std::string_view input) {
  constexpr std::string_view kEnd = "\n--record--\n";
  Records records;
  for (size_t end = input.find(kEnd); end != std::string_view::npos; end = input.find(kEnd)) {
    const std::string_view record = input.substr(0, end);
    const size_t line = record.find('\n');
    if (line != std::string_view::npos)
      records[std::string(record.substr(0, line))] = record.substr(line + 1);
    input.remove_prefix(end + kEnd.size());
  }
  return records;
}

std::string zipped(const Records& records) {
  const fs::path path = scratch_folder() / "records.zip";
  zipFile zip = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  for (const auto& [name, contents] : records) {
    zipOpenNewFileInZip(zip, ("m/" + name).c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr, 0, 0);
    zipWriteInFileInZip(zip, contents.data(), contents.size());
    zipCloseFileInZip(zip);
  }
  zipClose(zip, nullptr);
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

void exercise(const std::function<relight::Module(const relight::Options&)>& make) {
  for (const bool optimize : {false, true}) {
    const relight::Module model = make({.threads = 1, .optimize = optimize});
    std::vector<std::string> names = model.method_names();
    names.resize(std::min(names.size(), kMethodsCalled));
    for (const std::string& name : names) attempt([&] { call_twice(model.get_method(name)); });
    attempt([&] { model.clone().state_dict(); });
  }
}

void exercise_archive(std::string_view bytes) {
  const auto file = std::as_bytes(std::span(bytes));
  exercise([&](const relight::Options& options) { return relight::load(file, options); });
  relight::detail::inspect({.model = file});
}

const fs::path& scratch_folder() {
  static const struct Folder {
    Folder() { fs::create_directory(path); }
    ~Folder() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / ("relight-fuzz-" + std::to_string(std::random_device()()));
  } folder;
  return folder.path;
}

}  // namespace fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const relight::LimitScope limits({.timeout = std::chrono::milliseconds(500), .memory = 16 << 20});
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  fuzz::input_has_phrase = input.find(fuzz::kInternal) != std::string_view::npos;
  fuzz::attempt([&] { fuzz::run(input); });
  return 0;
}
