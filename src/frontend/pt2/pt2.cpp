#include "frontend/pt2/pt2.h"

#include "frontend/pt2/forward.h"
#include "frontend/pt2/modules.h"
#include "frontend/pt2/package.h"

namespace rl::pt2 {
namespace {

archive::Archive read_exported(archive::Zip& zip, std::unique_ptr<ir::Fallback> fallback) {
  Package package = read_package(zip);
  const auto unit = std::make_shared<ir::Unit>();
  unit->fallback = std::move(fallback);
  const ModuleTree modules(*unit, package);
  add_forward(*unit, modules.root_class(), package.program);
  return {.unit = unit, .root = modules.root(), .extra_files = std::move(package.extra_files)};
}

}  // namespace

archive::Archive read_either(archive::Zip& zip, std::unique_ptr<ir::Fallback> fallback) {
  if (!is_exported(zip)) {
    archive::Archive archive = archive::read_torchscript(zip);
    archive.unit->fallback = std::move(fallback);
    return archive;
  }
  try {
    return read_exported(zip, std::move(fallback));
  } catch (const Json::exception& error) {
    malformed("{}", quote(error.what()));
  }
}

}  // namespace rl::pt2
