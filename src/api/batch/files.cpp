#include <algorithm>

#include "api/handles.h"
#include "base/atomic_file.h"
#include "base/system_shell.h"
#include "export/safetensors.h"
#include "frontend/archive/zip.h"
#include "relight/detail/batch.h"

namespace relight::detail {
namespace {

struct OpenZip {
  explicit OpenZip(const std::u8string& path) : input(std::string(path.begin(), path.end())), zip(input) {}

  rl::archive::Input input;
  rl::archive::Zip zip;
};

}  // namespace

std::vector<ZipRecord> zip_records(const std::filesystem::path& path) {
  return rl::api::guarded([&] {
    const auto file = std::make_shared<OpenZip>(path.u8string());
    std::map<uint64_t, std::string> names;
    for (const auto& [name, entry] : file->zip.entries()) names[entry.number] = name;
    std::vector<ZipRecord> records;
    for (const auto& numbered : names) {
      const auto read = [file, name = numbered.second] {
        return rl::api::guarded([&] {
          const rl::Memory bytes = file->zip.read_memory(name);
          return std::string(bytes.data<char>(), bytes.size());
        });
      };
      records.push_back({file->zip.root + numbered.second, read});
    }
    return records;
  });
}

Value read_safetensors(const std::filesystem::path& path) {
  return rl::api::guarded([&] {
    std::vector<Value::Entry> entries;
    // A copy is no weight, so that no plan folds it.
    for (const auto& [name, tensor] : rl::exporting::read_safetensors(path).tensors)
      entries.emplace_back(name, Access::tensor(tensor).copy());
    return Value::dict(entries);
  });
}

std::vector<std::string> matching_paths(const std::string& pattern) {
  return rl::api::guarded([&] { return rl::system::matching_paths(pattern); });
}

bool standard_error_is_terminal() { return rl::system::standard_error_is_terminal(); }

void write_files(const Method& method, const std::vector<OutputFile>& files) {
  rl::api::guarded([&] {
    rl::AtomicFiles written(Access::owner_of_view(method)->model->files);
    for (const OutputFile& file : files) file.write(written.create(file.path));
    written.commit();
  });
}

}  // namespace relight::detail
