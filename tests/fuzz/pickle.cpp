// A data.pkl, with the globals and the storages of an archive.
#include "frontend/archive/archive.h"
#include "frontend/archive/code.h"
#include "frontend/archive/globals.h"
#include "harness.h"
#include "ir/printer.h"

namespace {

constexpr const char* kClasses = R"(
class Color(Enum):
  RED = 1
class Pair(NamedTuple):
  first : int
  second : Optional[Tensor]
class M(Module):
  x : Any
  pairs : Dict[str, List[__torch__.Pair]]
)";

}  // namespace

void fuzz::run(std::string_view input) {
  using namespace rl::archive;
  static const std::string bytes = zipped({{"data/0", std::string(64, '\x01')}, {"data/1", ""}});
  Input file(std::as_bytes(std::span(bytes)));
  Zip zip(file);
  StorageReader storages(zip);
  Archive archive{std::make_shared<rl::ir::Unit>()};
  Code::attach(*archive.unit, 10)
      .add_file("__torch__", std::make_shared<rl::ir::Source>(rl::ir::Source{"classes", kClasses}));
  ArchiveGlobals globals(archive, storages, "data/");
  rl::ir::print_value(unpickle(input, globals));
}
