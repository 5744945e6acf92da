#include "inspect/subject.h"

#include <algorithm>

#include "base/error.h"
#include "base/escape.h"
#include "frontend/script/compiler.h"

namespace rl::inspect {
namespace {

const Object* submodule(const Object* module, std::string_view path) {
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('.'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    const std::optional<size_t> slot = ir::class_of(*module).find_field(name);
    if (!slot || !module->slots[*slot].is_object()) return nullptr;
    module = &module->slots[*slot].object();
  }
  return ir::class_of(*module).is_module() ? module : nullptr;
}

// The lines after the first lose the first's indentation too.
std::string dedented(const ir::SourceRange& range) {
  const std::string_view whole = range.source->text;
  const std::string margin = "\n" + std::string(range.begin - (whole.rfind('\n', range.begin) + 1), ' ');
  std::string_view rest = whole.substr(range.begin, range.end - range.begin);
  rest = rest.substr(0, rest.find_last_not_of(" \t\r\n") + 1);
  std::string lines;
  for (size_t end = rest.find(margin); end != std::string_view::npos; end = rest.find(margin)) {
    lines.append(rest.substr(0, end + 1));
    rest.remove_prefix(end + margin.size());
  }
  return lines.append(rest) + "\n";
}

}  // namespace

const Object* find_module(const Subject& subject, std::string_view path) {
  if (!is_within(path, subject.path)) return nullptr;
  if (!subject.path.empty()) path.remove_prefix(std::min(subject.path.size() + 1, path.size()));
  return submodule(&subject.archive.root.object(), path);
}

const ir::Function& find_method(const ir::ClassType& type, std::string_view name) {
  if (const ir::Function* method = name.empty() ? script::call_method_of(type) : type.find_method(name))
    return *method;
  const std::string known = join(type.methods(), ", ", [](const auto& method) { return method->name(); });
  fail("{} has no method '{}'; it has {}", type.short_name(), name.empty() ? "forward" : escape(name),
       known.empty() ? "none" : known);
}

bool is_frozen(const Subject& subject) {
  const auto is_weight = [](const auto& field) { return field.role != ir::ClassType::Role::Plain; };
  return !subject.type().find_field("training") &&
         subject.type().name().find("___torch_mangle_") != std::string::npos &&
         std::ranges::none_of(subject.archive.root.object().slots, is_module) &&
         std::ranges::none_of(subject.type().fields(), is_weight);
}

std::string code_of(const Subject& subject, const std::string& name) {
  const Object* root = &subject.archive.root.object();
  const Object* module = subject.type().find_method(name) ? nullptr : submodule(root, name);
  const size_t dot = name.rfind('.');
  const std::string method_name = module ? "forward" : name.substr(dot + 1);
  if (!module) module = dot == std::string::npos ? root : submodule(root, name.substr(0, dot));
  if (!module) fail("there is no module '{}'", escape(name.substr(0, dot)));
  // An exported program's submodules have no methods at all.
  const ir::ClassType& type = ir::class_of(*module);
  const ir::Function* method = type.methods().empty() ? nullptr : &find_method(type, method_name);
  if (!method || !method->definition.source)
    fail("the file holds no source for {}; `graph` prints what runs", escape(name));
  return escape_lines(dedented(method->definition));
}

}  // namespace rl::inspect
