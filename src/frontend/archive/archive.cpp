#include "frontend/archive/archive.h"

#include <charconv>

#include "frontend/archive/code.h"
#include "frontend/archive/foreign.h"
#include "frontend/archive/globals.h"
#include "frontend/archive/model_json.h"
#include "frontend/archive/quote.h"

namespace rl::archive {
namespace {

constexpr int64_t kNewestVersion = 10;

int64_t read_version(Zip& zip) {
  const std::string digits = zip.read_text(zip.contains(".data/version") ? ".data/version" : "version");
  int64_t version = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), version);
  if (version < 1) fail("the file is damaged: its version is {}, not a positive number", quote(digits));
  // A new version changes what some operator means.
  if (version > kNewestVersion) {
    fail("the archive's version is {}, but Relight reads versions 1 to {}", version, kNewestVersion);
  }
  return version;
}

Value read_pickled_model(Zip& zip, StorageReader& storages, Code& code, Archive& archive) {
  const auto read_pickle = [&](const std::string& name) {
    ArchiveGlobals globals(archive, storages, name + "/");
    return unpickle(zip.read_text(name + ".pkl"), globals);
  };
  code.add_files(zip, "code/");
  code.set_constants(tuple_items(read_pickle("constants"), 0, "the constants"));
  return read_pickle("data");
}

Archive read_input(Input& input, const ZipReader& read) {
  require_zip(input);
  Zip zip(input);
  return read(zip);
}

}  // namespace

Archive read_torchscript(Zip& zip) {
  require_program(zip);
  Archive archive{std::make_shared<ir::Unit>()};
  Code& code = Code::attach(*archive.unit, read_version(zip));
  StorageReader storages(zip);
  archive.root = zip.contains("data.pkl") ? read_pickled_model(zip, storages, code, archive)
                                          : read_model_json(zip, storages, code, archive);
  if (!archive.root.is_object()) fail("the archive should hold a module, not a {}", archive.root.kind());
  archive.extra_files = zip.read_folder("extra/");
  return archive;
}

Archive read_archive(const std::string& path, const ZipReader& read) {
  try {
    Input input(path);
    return read_input(input, read);
  } catch (Error& error) {
    error.locate("", text("  in {}", path));
    throw;
  }
}

Archive read_archive(std::span<const std::byte> bytes, const ZipReader& read) {
  Input input(bytes);
  return read_input(input, read);
}

}  // namespace rl::archive
