#include "interp/composites.h"

#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "frontend/script/compiler.h"

namespace rl::interp {
namespace {

struct Compiled {
  Compiled(ir::Unit& unit, const ops::Operator& op)
      : function(script::compile_body(unit, op, op.body)), program(function->graph()) {}

  std::unique_ptr<ir::Function> function;
  Program program;
};

struct Library {
  std::shared_mutex mutex;
  ir::Unit unit;
  std::unordered_map<const ops::Operator*, Compiled> compiled;
};

const Compiled& compiled(const ops::Operator& op) {
  // Never destroyed, since a model may outlive static objects.
  static Library& library = *new Library;
  {
    const std::shared_lock lock(library.mutex);
    if (const auto found = library.compiled.find(&op); found != library.compiled.end()) return found->second;
  }
  const std::lock_guard lock(library.mutex);
  return library.compiled.try_emplace(&op, library.unit, op).first->second;
}

}  // namespace

const ir::Function& function_of(const ops::Operator& op) { return *compiled(op).function; }
const Program& program_of(const ops::Operator& op) { return compiled(op).program; }

}  // namespace rl::interp
