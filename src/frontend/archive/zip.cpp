// minizip finds the entries. Their contents bypass it: it copies a byte at a time through a small
// buffer, and zlib's checksum is several times slower than the disk cache. libdeflate's keeps up.
#include "frontend/archive/zip.h"

#include <libdeflate.h>
#include <minizip/unzip.h>

#include <algorithm>
#include <vector>

#include "base/budget.h"
#include "base/error.h"
#include "base/limits.h"
#include "frontend/archive/quote.h"

namespace rl::archive {
namespace {

// Small enough to be in the cache still when its checksum is taken.
constexpr size_t kChunk = size_t{256} << 10;
// Deflate cannot shrink anything further.
constexpr uint64_t kBestRatio = 1032;
constexpr unsigned kEncryptedFlag = 1;

[[noreturn]] void damaged(const ZipEntry& entry, std::string_view symptom) {
  fail("the file is damaged: its record {} {}", quote(entry.name), symptom);
}

[[noreturn]] void damaged_directory() { fail("the file is damaged: its zip directory cannot be read"); }

void check_checksum(const ZipEntry& entry, uint32_t checksum) {
  if (entry.checksum != 0 && checksum != entry.checksum) damaged(entry, "does not match its checksum");
}

void inflate_entry(const ZipEntry& entry, std::string_view packed, std::span<std::byte> into) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  if (libdeflate_deflate_decompress(decompressor.get(), packed.data(), packed.size(), into.data(),
                                    into.size(), nullptr) != LIBDEFLATE_SUCCESS) {
    damaged(entry, "cannot be decompressed");
  }
  check_checksum(entry, libdeflate_crc32(0, into.data(), into.size()));
}

std::span<std::byte> bytes_of(std::string& text) { return std::as_writable_bytes(std::span(text)); }

// minizip's view of an Input.
struct Cursor {
  Input& input;
  uint64_t position = 0;

  static Cursor& of(void* stream) { return *static_cast<Cursor*>(stream); }

  zlib_filefunc64_def callbacks() {
    zlib_filefunc64_def table{};
    table.opaque = this;
    table.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
    table.zread_file = [](void*, void* stream, void* into, uLong size) -> uLong {
      const size_t count = of(stream).input.read(of(stream).position, {static_cast<std::byte*>(into), size});
      of(stream).position += count;
      return count;
    };
    table.ztell64_file = [](void*, void* stream) -> ZPOS64_T { return of(stream).position; };
    table.zseek64_file = [](void*, void* stream, ZPOS64_T offset, int from) -> long {
      if (from == ZLIB_FILEFUNC_SEEK_CUR) offset += of(stream).position;
      if (from == ZLIB_FILEFUNC_SEEK_END) offset += of(stream).input.size();
      of(stream).position = offset;
      return 0;
    };
    table.zclose_file = [](void*, void*) { return 0; };
    table.zerror_file = [](void*, void*) { return 0; };
    return table;
  }
};

// Folders, and what macOS adds when it zips one.
bool is_clutter(std::string_view name) { return name.ends_with('/') || name.starts_with("__MACOSX/"); }

// With its slash. Empty if the files share none.
std::string root_folder(const std::vector<ZipEntry>& entries) {
  if (entries.empty()) return {};
  const std::string root = entries[0].name.substr(0, entries[0].name.find('/') + 1);
  const auto is_inside = [&](const ZipEntry& entry) { return entry.name.starts_with(root); };
  return std::ranges::all_of(entries, is_inside) ? root : std::string();
}

void check_unpacked_size(const std::vector<ZipEntry>& entries, uint64_t file_size) {
  const uint64_t most = limits::kUnpackedBytes + limits::kUnpackedRatio * file_size;
  uint64_t total = 0;
  for (const ZipEntry& entry : entries) total += entry.size;
  if (total > most) {
    fail("the zip's {} bytes unpack to {}; the limit is {}. If it is genuine, save it without compression",
         file_size, total, most);
  }
}

}  // namespace

class Zip::Directory {
 public:
  explicit Directory(Input& input) : cursor_{input} {
    zlib_filefunc64_def callbacks = cursor_.callbacks();
    file_ = unzOpen2_64("", &callbacks);
    if (!file_) {
      fail(
          "the file is truncated or damaged: it starts as a zip, but its {} bytes end without the zip's "
          "directory",
          input.size());
    }
  }
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() { unzClose(file_); }

  std::vector<ZipEntry> list() {
    std::vector<ZipEntry> entries;
    unz_global_info64 totals{};
    if (unzGetGlobalInfo64(file_, &totals) != UNZ_OK) damaged_directory();
    // Entries that overlap could claim far more memory than the file's size suggests.
    uint64_t unclaimed = cursor_.input.size();
    for (uint64_t i = 0; i < totals.number_entry; ++i) {
      if ((i == 0 ? unzGoToFirstFile(file_) : unzGoToNextFile(file_)) != UNZ_OK) damaged_directory();
      ZipEntry entry = current();
      if (entry.stored_size > unclaimed) damaged(entry, "does not fit in the file");
      unclaimed -= entry.stored_size;
      if (!is_clutter(entry.name)) entries.push_back(std::move(entry));
    }
    return entries;
  }

  uint64_t contents_offset(const ZipEntry& entry) {
    const unz64_file_pos position{entry.directory_offset, entry.number};
    if (unzGoToFilePos64(file_, &position) != UNZ_OK ||
        unzOpenCurrentFile2(file_, nullptr, nullptr, /*raw=*/1) != UNZ_OK) {
      damaged(entry, "has a bad header");
    }
    const uint64_t offset = unzGetCurrentFileZStreamPos64(file_);
    unzCloseCurrentFile(file_);
    return offset;
  }

 private:
  ZipEntry current() {
    unz_file_info64 info{};
    unz64_file_pos position{};
    if (unzGetCurrentFileInfo64(file_, &info, name_.data(), name_.size(), nullptr, 0, nullptr, 0) != UNZ_OK ||
        unzGetFilePos64(file_, &position) != UNZ_OK) {
      damaged_directory();
    }
    ZipEntry entry{.name = name_.substr(0, info.size_filename),
                   .size = info.uncompressed_size,
                   .stored_size = info.compressed_size,
                   .checksum = static_cast<uint32_t>(info.crc),
                   .deflated = info.compression_method == Z_DEFLATED,
                   .directory_offset = position.pos_in_zip_directory,
                   .number = position.num_of_file};
    if (info.flag & kEncryptedFlag) fail("the zip is encrypted, which a TorchScript archive never is");
    if (info.compression_method != 0 && !entry.deflated) {
      fail("the zip's record {} is compressed by method {}; expected stored or deflated", quote(entry.name),
           info.compression_method);
    }
    if (entry.deflated ? entry.size / kBestRatio > entry.stored_size : entry.size != entry.stored_size) {
      damaged(entry, "has an impossible size");
    }
    return entry;
  }

  Cursor cursor_;
  unzFile file_ = nullptr;
  std::string name_ = std::string(size_t{1} << 16, '\0');  // the longest that a zip can hold
};

std::string PackedEntry::unpack() const {
  if (!entry.deflated) {
    check_checksum(entry, libdeflate_crc32(0, bytes.data(), bytes.size()));
    return bytes;
  }
  Budget::require_room(entry.size);
  std::string text(entry.size, '\0');
  inflate_entry(entry, bytes, bytes_of(text));
  return text;
}

Zip::Zip(Input& input) : input_(input), directory_(std::make_unique<Directory>(input)) {
  std::vector<ZipEntry> entries = directory_->list();
  root = root_folder(entries);
  check_unpacked_size(entries, input.size());
  for (ZipEntry& entry : entries) {
    entry.name.erase(0, root.size());
    // Updating a zip may append a file again, and the later one then counts.
    entries_.insert_or_assign(entry.name, entry);
  }
}

Zip::~Zip() = default;

const ZipEntry& Zip::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail("the file is damaged: it lacks the record {}", quote(name));
  return found->second;
}

const ZipEntry& Zip::to_read(std::string_view name) {
  const ZipEntry& found = entry(name);
  read_.insert(found.name);
  return found;
}

Input Zip::open_stored(std::string_view name) {
  const ZipEntry& found = to_read(name);
  RL_ASSERT(!found.deflated);
  return {input_, directory_->contents_offset(found), found.size};
}

std::string Zip::read_text(std::string_view name) { return read_packed(name).unpack(); }

std::map<std::string, std::string> Zip::read_folder(std::string_view folder) {
  std::map<std::string, std::string> files;
  for (const auto& [name, entry] : entries_) {
    if (name.starts_with(folder)) files[name.substr(folder.size())] = read_text(name);
  }
  return files;
}

Memory Zip::read_memory(std::string_view name) {
  const ZipEntry& found = to_read(name);
  Memory memory(found.size);
  read(found, {memory.data(), memory.size()});
  return memory;
}

PackedEntry Zip::read_packed(std::string_view name) {
  PackedEntry packed{to_read(name)};
  Budget::require_room(packed.entry.stored_size);
  packed.bytes.resize(packed.entry.stored_size);
  read_exactly(packed.entry, directory_->contents_offset(packed.entry), bytes_of(packed.bytes));
  return packed;
}

void Zip::read(const ZipEntry& entry, std::span<std::byte> into) {
  if (entry.deflated) return inflate_entry(entry, read_packed(entry.name).bytes, into);
  const uint64_t offset = directory_->contents_offset(entry);
  uint32_t checksum = 0;
  for (size_t done = 0; done < into.size(); done += kChunk) {
    const std::span<std::byte> chunk = into.subspan(done, std::min(kChunk, into.size() - done));
    read_exactly(entry, offset + done, chunk);
    checksum = libdeflate_crc32(checksum, chunk.data(), chunk.size());
  }
  check_checksum(entry, checksum);
}

void Zip::read_exactly(const ZipEntry& entry, uint64_t offset, std::span<std::byte> into) {
  Budget::check();
  if (input_.read(offset, into) != into.size()) damaged(entry, "is cut short");
}

}  // namespace rl::archive
