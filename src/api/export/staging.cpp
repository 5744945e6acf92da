#include <fstream>

#include "api/handles.h"
#include "base/atomic_file.h"
#include "relight/detail/export.h"

namespace relight::detail {

namespace fs = std::filesystem;

void check_export_path(const Module& module, const fs::path& path) {
  rl::api::guarded([&] { rl::AtomicFiles(Access::owner(module)->model->files).check(path); });
}

std::vector<fs::path> install_export(const Module& module, const std::vector<fs::path>& files,
                                     const fs::path& folder) {
  return rl::api::guarded([&] {
    rl::AtomicFiles installed(Access::owner(module)->model->files);
    for (const fs::path& file : files) {
      std::ifstream contents(file, std::ios::binary);
      std::ostream& copy = installed.create(folder / file.filename());
      copy << contents.rdbuf();
      if (copy.tellp() != static_cast<std::streamoff>(fs::file_size(file)))
        rl::fail("cannot write {}: the copy is incomplete", (folder / file.filename()).string());
    }
    return installed.commit();
  });
}

}  // namespace relight::detail
