#include "frontend/archive/input.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/error.h"

namespace rl::archive {

Input::Input(const std::string& path) {
  namespace fs = std::filesystem;
  if (path.find('\0') != std::string::npos) fail("cannot open the file: its name holds a null character");
  const fs::path name(std::u8string(path.begin(), path.end()));
  std::error_code error;
  const fs::file_status status = fs::status(name, error);
  if (status.type() == fs::file_type::not_found) fail("no such file");
  if (fs::is_directory(status)) fail("expected a model file, found a directory");
  if (!error && !fs::is_regular_file(status)) fail("expected a model file, found a pipe or a device");
  if (!error) size_ = fs::file_size(name, error);
  if (error) fail("cannot open the file: {}", error.message());
  file_.pubsetbuf(nullptr, 0);
  if (!file_.open(name, std::ios::in | std::ios::binary)) {
    fail("cannot open the file: {}", std::generic_category().message(errno));
  }
}

size_t Input::read(uint64_t offset, std::span<std::byte> into) {
  if (offset >= size_) return 0;
  into = into.first(std::min<uint64_t>(into.size(), size_ - offset));
  if (whole_) return whole_->read(start_ + offset, into);
  if (offset < window_offset_ || offset + into.size() > window_offset_ + bytes_.size()) {
    if (into.size() > sizeof window_) return read_file(offset, into);
    const std::span window(window_, std::min<uint64_t>(sizeof window_, size_ - offset));
    window_offset_ = offset;
    bytes_ = window.first(read_file(offset, window));
    into = into.first(std::min(into.size(), bytes_.size()));
  }
  std::ranges::copy(bytes_.subspan(offset - window_offset_, into.size()), into.begin());
  return into.size();
}

size_t Input::read_file(uint64_t offset, std::span<std::byte> into) {
  try {
    if (file_.pubseekpos(static_cast<std::streamoff>(offset)) == std::streampos(-1)) return 0;
    return file_.sgetn(reinterpret_cast<char*>(into.data()), std::ssize(into));
  } catch (const std::ios::failure&) {
    return 0;  // the caller may be C code, and reports a short read
  }
}

}  // namespace rl::archive
