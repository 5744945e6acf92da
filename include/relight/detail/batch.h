// For the command: arguments that come from files, and calls that are independent of one another.
#pragma once

#include <iosfwd>

#include "relight/module.h"

namespace relight::detail {

struct ZipRecord {
  std::string name;
  std::function<std::string()> read;
};

// In the order in which they were written.
RELIGHT_API std::vector<ZipRecord> zip_records(const std::filesystem::path& path);
// A dict of tensors.
RELIGHT_API Value read_safetensors(const std::filesystem::path& path);
// What a shell would make of *, ? and [a-z].
RELIGHT_API std::vector<std::string> matching_paths(const std::string& pattern);
RELIGHT_API bool standard_error_is_terminal();

struct CallArguments {
  std::vector<Value> positional;
  std::vector<Keyword> keywords;
};

// Files have fewer types than methods, so these read a file's contents as the parameter's type: numbers in
// lists as a tensor, a tensor of rank 0 as a number, and so on. What does not fit is left for the call to
// refuse.

// Adds the next argument or, from a dict that is not meant to be one, an argument for each entry.
RELIGHT_API void add_contents(const Method& method, const Value& contents, CallArguments& arguments);
RELIGHT_API Value contents_for(const Method& method, std::string_view parameter, const Value& contents);

// The most arguments that the method takes in order.
RELIGHT_API size_t positional_limit(const Method& method);

// Undoes what `calls` does to the state of the method's module, even if it throws. Unlike a clone, this keeps
// the plans and the arena. Results are valid only inside it.
RELIGHT_API void keeping_state(const Method& method, const std::function<void()>& calls);

struct OutputFile {
  std::filesystem::path path;
  std::function<void(std::ostream&)> write;
};

// The files appear whole, all of them or none, and never in place of the method's model.
RELIGHT_API void write_files(const Method& method, const std::vector<OutputFile>& files);

}  // namespace relight::detail
