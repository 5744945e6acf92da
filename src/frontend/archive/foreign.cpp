#include "frontend/archive/foreign.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "frontend/archive/quote.h"

namespace rl::archive {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kHowToSave =
    "Build the model in Python, load the weights into it, and save it with "
    "torch.jit.script(model).save(path) or torch.jit.trace(model, example).save(path)";

[[noreturn]] void holds_no_program(std::string_view what) {
  fail("the file holds no program: it is {}. {}", what, kHowToSave);
}

[[noreturn]] void not_an_archive(std::string_view what) {
  fail("not a TorchScript archive: the file is {}", what);
}

bool has_at(std::string_view head, size_t offset, std::string_view magic) {
  return head.size() >= offset && head.substr(offset).starts_with(magic);
}

bool is_web_page(std::string_view head) {
  std::string lower(head);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower.find("<!doctype html") != std::string::npos || lower.find("<html") != std::string::npos;
}

// A ModelProto opens with its IR version, a small number, and then one of its strings or its graph.
bool is_onnx(std::string_view head) {
  return head.size() > 2 && head[0] == '\x08' && head[1] > 0 && head[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(head[2]) != std::string_view::npos;
}

bool is_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

[[noreturn]] void refuse_by_content(std::string_view head) {
  constexpr std::string_view kTorchSaveMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (head.empty()) not_an_archive("empty");
  if (head.starts_with("version https://git-lfs")) {
    not_an_archive("a Git LFS pointer. Fetch the model itself with `git lfs pull`");
  }
  if (is_pickle(head) && head.find(kTorchSaveMagic) != std::string_view::npos) {
    holds_no_program("a torch.save checkpoint or state dict, in the legacy layout");
  }
  if (has_at(head, 4, "\0\0\0\0{"sv)) holds_no_program("a safetensors file, which has only weights");
  if (has_at(head, 4, "PTMF")) {
    not_an_archive("a mobile flatbuffer, which has no source. Save the model with torch.jit.save");
  }
  if (is_pickle(head)) not_an_archive("a Python pickle");
  if (is_onnx(head)) not_an_archive("an ONNX model. Save the PyTorch model with torch.jit.save");
  if (head.starts_with("\x1f\x8b")) not_an_archive("compressed with gzip. Unpack it first");
  if (is_web_page(head)) not_an_archive("an HTML page. Download the raw file, not the page that shows it");
  fail("not a TorchScript archive: expected a zip, but the file starts with {}", quote(head.substr(0, 16)));
}

bool looks_like_model(std::string_view name) {
  constexpr std::string_view kEndings[] = {".pt", ".pth", ".pt2", ".ptl", ".jit", ".ts", ".torchscript"};
  return std::ranges::any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

}  // namespace

void require_zip(Input& input) {
  std::string head(512, '\0');
  head.resize(input.read(0, std::as_writable_bytes(std::span(head))));
  if (head.starts_with("PK\x05\x06")) not_an_archive("an empty zip");
  if (!head.starts_with("PK")) refuse_by_content(head);
}

void require_program(const Zip& zip) {
  const auto next_from_code = zip.entries().lower_bound("code/");
  const bool has_code = next_from_code != zip.entries().end() && next_from_code->first.starts_with("code/");
  if (zip.contains("model.json") && zip.contains("version")) return;
  if (zip.contains("data.pkl") && (has_code || zip.contains("constants.pkl"))) return;
  if (zip.contains("data.pkl")) holds_no_program("a torch.save checkpoint or state dict");
  if (zip.contains(".data/extern_modules")) not_an_archive("a torch.package, which needs Python to run");
  for (const auto& [name, entry] : zip.entries()) {
    if (looks_like_model(name)) not_an_archive(text("a zip that contains {}. Unzip it first", quote(name)));
  }
  not_an_archive("a zip with no data.pkl in its top folder");
}

}  // namespace rl::archive
