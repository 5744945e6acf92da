#include "input_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "literal.h"
#include "npy.h"
#include "relight/detail/batch.h"
#include "relight/detail/observe.h"

namespace relight::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kArrayEnding = ".npy";
constexpr std::string_view kEndingsOfMany[] = {".npz", ".safetensors"};

std::ifstream open_input(const std::string& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error))
    throw Error("cannot read the file: " + (error ? error.message() : "it is not a regular one"));
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(fmt::format("cannot read the file: {}", std::strerror(errno)));
  return file;
}

Value read_npz(const InputFile& file) {
  std::string start(4, '\0');
  open_input(file.path).read(start.data(), std::ssize(start));
  if (start == "PK\x05\x06") throw Error("the .npz file holds no array");
  if (!start.starts_with("PK")) throw Error("not a .npz file");
  std::vector<Value::Entry> arrays;
  for (const detail::ZipRecord& record : detail::zip_records(file.path)) {
    std::string name = record.name;
    if (name.ends_with(kArrayEnding)) name.resize(name.size() - kArrayEnding.size());
    // The others need not be tensors.
    const bool is_wanted = !file.array || *file.array == name;
    arrays.emplace_back(name, is_wanted ? Value(parse_npy(record.read(), name)) : Value());
  }
  return Value::dict(arrays);
}

Value array_named(const Value& arrays, const std::string& wanted) {
  std::string names;
  for (const auto& [name, array] : arrays.entries()) {
    if (name.to_string() == wanted) return array;
    names += (names.empty() ? "" : ", ") + detail::printable(name.to_string());
  }
  throw Error(fmt::format("there is no array '{}'; the file has {}", wanted, names.empty() ? "none" : names));
}

// The literal parser takes the NaN and Infinity that Python writes, which a JSON library refuses.
Value parse_json_file(const std::string& path) {
  std::ostringstream contents;
  contents << open_input(path).rdbuf();
  std::string_view text = contents.view();
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw Error("JSON must be in UTF-8, but the file is in UTF-16");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  try {
    return parse_literal(text, [](std::string_view word) -> Value {
      throw SyntaxError(fmt::format("{} lacks its quotes", detail::printable(word.substr(0, 40))));
    });
  } catch (const SyntaxError& error) {
    throw Error(fmt::format("the JSON is malformed: {}", error.what()));
  }
}

// Replaces each string that names a file of arrays. Its path starts from the JSON file's folder.
Value with_named_files(const Value& json, const fs::path& folder,
                       const std::function<Value(const InputFile&)>& replace) {
  if (json.kind() == Value::Kind::List) {
    std::vector<Value> items = json.items();
    for (Value& item : items) item = with_named_files(item, folder, replace);
    return Value::list(items);
  }
  if (json.kind() == Value::Kind::Dict) {
    std::vector<Value::Entry> entries = json.entries();
    for (Value::Entry& entry : entries) entry.second = with_named_files(entry.second, folder, replace);
    return Value::dict(entries);
  }
  if (json.kind() != Value::Kind::String) return json;
  const std::optional<InputFile> file = InputFile::named_by(json.to_string());
  if (!file || file->path.ends_with(".json")) return json;
  return replace({(folder / file->path).string(), file->array});
}

Value read_whole(const InputFile& file) {
  if (file.path.ends_with(".npz")) return read_npz(file);
  if (file.path.ends_with(".safetensors")) return detail::read_safetensors(file.path);
  return with_named_files(parse_json_file(file.path), fs::path(file.path).parent_path(), &InputFile::read);
}

}  // namespace

std::optional<InputFile> InputFile::named_by(std::string_view word) {
  if (word.ends_with(kArrayEnding) || word.ends_with(".json")) return InputFile{std::string(word)};
  for (const std::string_view ending : kEndingsOfMany) {
    if (word.ends_with(ending)) return InputFile{std::string(word)};
    const size_t start = word.rfind(std::string(ending) + "[");
    if (start == std::string_view::npos || !word.ends_with(']')) continue;
    const size_t bracket = start + ending.size();
    return InputFile{std::string(word.substr(0, bracket)),
                     std::string(word.substr(bracket + 1, word.size() - bracket - 2))};
  }
  return std::nullopt;
}

Value InputFile::read() const {
  if (path.ends_with(kArrayEnding)) return read_npy(path);
  try {
    const Value contents = read_whole(*this);
    return array ? array_named(contents, *array) : contents;
  } catch (const Error& error) {
    throw Error(fmt::format("{}\n  in {}", error.what(), detail::printable(path)));
  }
}

std::vector<fs::path> InputFile::paths() const {
  std::vector<fs::path> found = {path};
  if (!path.ends_with(".json")) return found;
  try {
    with_named_files(parse_json_file(path), found[0].parent_path(), [&](const InputFile& named) {
      found.emplace_back(named.path);
      return Value();
    });
  } catch (const Error&) {
    return found;  // read() reports it
  }
  return found;
}

bool holds_arguments(const std::string& word) {
  if (!word.ends_with(".json")) return InputFile::named_by(word).has_value();
  std::ostringstream contents;
  contents << std::ifstream(word, std::ios::binary).rdbuf();
  return contents.view().find("\"relight-layer-graph\"") == std::string_view::npos;
}

}  // namespace relight::cli
