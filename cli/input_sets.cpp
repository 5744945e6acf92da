#include "input_sets.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "arguments.h"
#include "input_files.h"
#include "literal.h"
#include "relight/detail/batch.h"

namespace relight::cli {
namespace {

namespace fs = std::filesystem;

// The files that take turns as one argument.
struct FileSet {
  struct Member {
    std::string path;
    std::string name;
  };

  std::string description;
  std::string selector;                   // what follows each path: "[mask]+grad"
  std::map<std::string, Member> members;  // by what the wildcards matched, which pairs them across sets
};

// An argument or a keyword: the same for every input, or a set.
struct Place {
  std::string text;  // with a set, what comes before the path
  std::optional<FileSet> set;
  bool is_keyword = false;
};

std::string location_in(const std::string& word) {
  const std::string plain(without_grad(word));
  const std::optional<InputFile> file = InputFile::named_by(plain);
  return file ? file->path : plain;
}

bool is_folder(const std::string& location) {
  std::error_code ignored;
  return fs::is_directory(location, ignored);
}

bool is_pattern(const std::string& location) {
  std::error_code ignored;
  return location.find_first_of("*?[") != std::string::npos && !fs::exists(location, ignored) &&
         (InputFile::named_by(location) || location.ends_with("/*"));
}

bool is_member(const fs::path& path) {
  const std::optional<InputFile> file = InputFile::named_by(path.string());
  return file && !file->array && !path.filename().string().starts_with('.') && !is_folder(path.string());
}

std::string without_ending(const std::string& path) { return fs::path(path).replace_extension().string(); }

// Each path starts with `head` and has `tail` before its ending. What lies between tells them apart.
FileSet set_of(std::string description, std::vector<std::string> paths, const std::string& head,
               std::string_view tail) {
  std::erase_if(paths, [](const std::string& path) { return !is_member(path); });
  if (paths.empty())
    throw Error(fmt::format("there is no .npy, .npz, .safetensors or .json file in {}", description));
  std::map<std::string, int> uses;
  for (const std::string& path : paths) ++uses[without_ending(path)];
  const fs::path folder = fs::path(head).parent_path();
  FileSet set{std::move(description)};
  for (const std::string& path : paths) {
    const std::string stem = uses[without_ending(path)] > 1 ? path : without_ending(path);
    const std::string name = fs::path(stem).lexically_relative(folder).string();
    std::string key = name.substr(std::min(name.size(), fs::path(head).filename().string().size()));
    if (key.ends_with(tail)) key.resize(key.size() - tail.size());
    set.members[key] = {path, name};
  }
  return set;
}

FileSet files_in(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    paths.push_back(entry.path().string());
  if (error) throw Error(fmt::format("cannot read the folder {}: {}", folder, error.message()));
  return set_of(folder, paths, folder + "/", "");
}

FileSet files_matching(const std::string& pattern) {
  const size_t first = pattern.find_first_of("*?[");
  if (pattern.find("**") != std::string::npos || pattern.find("/../", first) != std::string::npos)
    throw SyntaxError("a pattern takes no ** and no .. after a wildcard; use */*.npy for subfolders, not " +
                      pattern);
  const std::string stem = without_ending(pattern);
  return set_of(pattern, detail::matching_paths(pattern), pattern.substr(0, first),
                stem.substr(stem.find_last_of("*?]") + 1));
}

Place place_for(const std::string& prefix, const std::string& word) {
  if (!names_many(word)) return {prefix + word, std::nullopt, !prefix.empty()};
  const std::string location = location_in(word);
  FileSet set = is_folder(location) ? files_in(location) : files_matching(location);
  set.selector = word.substr(location.size());
  return {prefix, std::move(set), !prefix.empty()};
}

// How many words from the first on are files of one folder.
size_t run_of_files(std::span<const std::string> words) {
  const auto is_apart = [&](const fs::path& path) {
    return !is_member(path) || !fs::exists(path) || path.parent_path() != fs::path(words[0]).parent_path();
  };
  return std::ranges::find_if(words, is_apart) - words.begin();
}

std::vector<Place> places_of(const Call& call, size_t most_arguments) {
  std::vector<Place> places;
  for (std::span words(call.arguments); !words.empty();) {
    const size_t run = call.arguments.size() > most_arguments ? run_of_files(words) : 0;
    if (run > 1) {
      const fs::path folder = fs::path(words[0]).parent_path() / "";
      places.push_back(
          {"", set_of((folder / "*").string(), {words.data(), words.data() + run}, folder.string(), "")});
    } else {
      places.push_back(place_for("", words[0]));
    }
    words = words.subspan(std::max<size_t>(run, 1));
  }
  for (const std::string& word : call.keywords) {
    const auto [name, value] = split_keyword(word);
    places.push_back(place_for(name + "=", value));
  }
  return places;
}

Input input_for(const std::string& key, const std::vector<Place>& places) {
  Input input;
  for (const Place& place : places) {
    std::string word = place.text;
    if (place.set && !place.set->members.contains(key)) {
      input.fault = fmt::format("no file in {} goes with it", place.set->description);
    } else if (place.set) {
      const auto& [path, name] = place.set->members.at(key);
      if (input.files.empty()) input.name = name;
      input.files.push_back(path);
      word += (is_structured(path) ? "./" : "") + path + place.set->selector;
    }
    (place.is_keyword ? input.keywords : input.arguments).push_back(word);
  }
  return input;
}

}  // namespace

bool names_many(const std::string& word) {
  if (is_structured(word)) return false;
  const Value literal = parse_word(word, [](std::string_view) { return Value(""); });
  return literal.kind() == Value::Kind::String &&
         (is_folder(location_in(word)) || is_pattern(location_in(word)));
}

std::vector<Input> inputs_of(const Call& call, size_t most_arguments) {
  const std::vector<Place> places = places_of(call, most_arguments);
  std::set<std::string> keys;
  for (const Place& place : places) {
    if (!place.set) continue;
    for (const auto& member : place.set->members) keys.insert(member.first);
  }
  std::vector<Input> inputs;
  inputs.reserve(keys.size());
  for (const std::string& key : keys) inputs.push_back(input_for(key, places));
  return inputs;
}

}  // namespace relight::cli
