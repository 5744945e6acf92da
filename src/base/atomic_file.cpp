#include "base/atomic_file.h"

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace rl {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, std::string_view reason) {
  fail("cannot write {}: {}", path.string(), reason);
}

std::string last_error() { return errno ? std::generic_category().message(errno) : "the write failed"; }

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path place = fs::absolute(path, error);
  if (!error) place = fs::weakly_canonical(place, error);
  if (error) cannot_write(path, error.message());
  return place;
}

// In the same folder, since a rename is atomic only within a file system.
fs::path unused_name_beside(const fs::path& place) {
  std::random_device random;
  return place.parent_path() / text(".relight-{:08x}{:08x}.tmp", random(), random());
}

}  // namespace

struct AtomicFiles::Pending {
  fs::path given;
  fs::path place;
  fs::path temporary;
  fs::path previous;  // where the file that was in the place is kept meanwhile
  std::ofstream stream;
  bool placed = false;

  ~Pending() {
    stream.close();
    std::error_code ignored;
    fs::remove(temporary, ignored);
  }

  void put_in_place(bool may_be_undone) {
    if (fs::exists(place)) {
      fs::permissions(temporary, fs::status(place).permissions());
      if (may_be_undone) {
        const fs::path aside = unused_name_beside(place);
        fs::rename(place, aside);
        previous = aside;
      }
    }
    fs::rename(temporary, place);
    placed = true;
  }

  void undo() const {
    std::error_code ignored;
    if (!previous.empty()) {
      fs::rename(previous, place, ignored);
    } else if (placed) {
      fs::remove(place, ignored);
    }
  }
};

AtomicFiles::AtomicFiles(std::vector<fs::path> inputs) : inputs_(std::move(inputs)) {}

AtomicFiles::~AtomicFiles() = default;

void AtomicFiles::check(const fs::path& path) const {
  const fs::path place = resolved(path);
  std::error_code ignored;
  for (const fs::path& input : inputs_) {
    if (fs::equivalent(place, input, ignored)) {
      cannot_write(path, text("that would overwrite the input {}", input.string()));
    }
  }
  const fs::file_status status = fs::status(place, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) cannot_write(path, "it is not a regular file");
  if (!fs::is_directory(place.parent_path(), ignored)) {
    cannot_write(path, text("there is no folder {}", place.parent_path().string()));
  }
}

std::ostream& AtomicFiles::create(const fs::path& path) {
  check(path);
  auto file = std::make_unique<Pending>();
  file->given = path;
  file->place = resolved(path);
  for (const auto& other : pending_) {
    if (other->place == file->place) cannot_write(path, text("{} is the same file", other->given.string()));
  }
  file->temporary = unused_name_beside(file->place);
  errno = 0;
  file->stream.open(file->temporary, std::ios::binary);
  if (!file->stream) cannot_write(path, last_error());
  return pending_.emplace_back(std::move(file))->stream;
}

std::vector<fs::path> AtomicFiles::commit() {
  const auto files = std::exchange(pending_, {});
  for (const auto& file : files) {
    file->stream.close();
    if (!file->stream) cannot_write(file->given, last_error());
  }
  for (const auto& file : files) {
    try {
      file->put_in_place(file != files.back());
    } catch (const fs::filesystem_error& error) {
      for (const auto& earlier : files) earlier->undo();
      cannot_write(file->given, error.code().message());
    }
  }
  std::vector<fs::path> written;
  for (const auto& file : files) {
    std::error_code ignored;
    if (!file->previous.empty()) fs::remove(file->previous, ignored);
    written.push_back(file->given);
  }
  return written;
}

}  // namespace rl
