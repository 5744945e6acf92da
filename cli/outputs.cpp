#include "outputs.h"

#include <fmt/core.h>

#include "arguments.h"
#include "npy.h"

namespace relight::cli {
namespace {

std::filesystem::path true_place(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

}  // namespace

void Outputs::protect(const std::vector<std::string>& arguments, const std::vector<std::string>& keywords) {
  std::vector<std::string> words = arguments;
  for (const std::string& keyword : keywords) words.push_back(split_keyword(keyword).second);
  for (const std::string& word : words) {
    for (const std::filesystem::path& path : files_named_in(word)) read_.insert(true_place(path));
  }
}

void Outputs::check(const std::filesystem::path& path) const {
  const std::filesystem::path place = true_place(path);
  if (place.empty()) return;  // the attempt to write will say why
  if (read_.contains(place)) throw Error(fmt::format("cannot write {}: it is an input", path.string()));
  if (written_.contains(place))
    throw Error(fmt::format("cannot write {}: it holds another input's result", path.string()));
}

void Outputs::save(const std::vector<Leaf>& leaves, const std::filesystem::path& path) {
  const std::vector<Tensor> tensors = tensors_of(leaves);
  if (tensors.empty()) throw Error("nothing to write: the result holds no tensor and no number");
  std::vector<detail::OutputFile> files;
  for (const Tensor& tensor : tensors) {
    std::filesystem::path place = path;
    if (tensors.size() > 1) place.replace_extension(fmt::format("{}.npy", files.size()));
    check(place);
    files.push_back({place, [&](std::ostream& out) { write_npy(out, tensor); }});
  }
  detail::write_files(method_, files);
  for (const detail::OutputFile& file : files) written_.insert(true_place(file.path));
}

}  // namespace relight::cli
