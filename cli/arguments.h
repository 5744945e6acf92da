#pragma once

#include "commands.h"
#include "relight/detail/batch.h"

namespace relight::cli {

// Each word is a file, a random tensor such as f32[1,3], a literal, a bracketed mix of those, or else text.
// Throws SyntaxError for a word that starts as one of them and goes wrong. The meaning of a file other than
// .npy depends on the method's parameters, so such a file has the model loaded, unless `method` is given.
detail::CallArguments parse_arguments(const Call& call, const Method* method = nullptr);

// Every file that parsing the word would read.
std::vector<std::filesystem::path> files_named_in(const std::string& word);

// NAME=VALUE
std::pair<std::string, std::string> split_keyword(const std::string& word);
// Whether it starts with a bracket or a quote, and is no path such as "(old) x.npy".
bool is_structured(std::string_view word);
// "x.npy" for x.npy+grad.
std::string_view without_grad(std::string_view word);

}  // namespace relight::cli
