#include "frontend/pt2/pt2.h"

#include "frontend/pt2/forward.h"
#include "frontend/pt2/modules.h"
#include "frontend/pt2/package.h"

namespace rl::pt2 {
namespace {

archive::Archive read_exported(archive::Zip& zip) {
  Package package = read_package(zip);
  const auto unit = std::make_shared<ir::Unit>();
  const ModuleTree modules(*unit, package);
  add_forward(*unit, modules.root_class(), package.program);
  return {.unit = unit, .root = modules.root(), .extra_files = std::move(package.extra_files)};
}

}  // namespace

archive::Archive read_either(archive::Zip& zip) {
  if (!is_exported(zip)) return archive::read_torchscript(zip);
  try {
    return read_exported(zip);
  } catch (const Json::exception& error) {
    malformed("{}", quote(error.what()));
  }
}

}  // namespace rl::pt2
