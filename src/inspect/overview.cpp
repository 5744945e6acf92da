#include "inspect/overview.h"

#include "base/dict.h"
#include "base/error.h"
#include "inspect/data.h"
#include "inspect/text.h"
#include "ir/author.h"

namespace rl::inspect {
namespace {

std::string signature_of(const ir::Function& method) {
  try {
    ir::Schema bound = method.schema();
    if (!bound.parameters.empty()) bound.parameters.erase(bound.parameters.begin());
    return to_string(bound);
  } catch (const Error&) {
    return method.name() + "(...)";  // the survey gives the error
  }
}

// Puts each after its parent's earlier children.
void add_called_modules(Overview& overview) {
  std::vector<ModuleEntry>& modules = overview.modules;
  for (const auto& [path, class_name] : overview.code.called) {
    if (path == modules[0].path) continue;
    size_t end = modules.size();
    while (end > 1 && !is_within(path, modules[end - 1].path)) --end;
    const ModuleEntry parent = modules[end - 1];
    while (end < modules.size() && modules[end].depth > parent.depth) ++end;
    modules.insert(modules.begin() + static_cast<ptrdiff_t>(end), {path, class_name, parent.depth + 1});
  }
}

Value located(Value fields, const ir::Origin& origin) {
  fields.dict().set("scope", origin.scope());
  fields.dict().set("source", authors_range(origin).location());
  return fields;
}

Value module_data(const ModuleEntry& module, const std::optional<CallSummary>& call) {
  const Value data = record({{"path", module.path},
                             {"class", module.class_name},
                             {"parameters", module.holdings.parameters},
                             {"buffers", module.holdings.buffers},
                             {"bytes", module.holdings.bytes}});
  if (!call) return data;
  const auto found = call->modules.find(module.path);
  const ModuleWork work = found == call->modules.end() ? ModuleWork() : found->second;
  data.dict().set("outputs", list_of(work.outputs));
  data.dict().set("flops", static_cast<int64_t>(work.flops));
  data.dict().set("activation_bytes", static_cast<int64_t>(work.bytes));
  return data;
}

Value change_data(const MethodChange& change) {
  return located(record({{"attribute", change.attribute},
                         {"in_place", change.is_in_place},
                         {"only_in_training", change.only_in_training},
                         {"method", change.method}}),
                 change.origin);
}

Value constants_data(const std::vector<Finding>& findings, const char* key) {
  return list_of(findings, [&](const Finding& each) {
    return located(record({{key, each.what}, {"used_by", each.user}}), each.origin);
  });
}

}  // namespace

Overview make_overview(const Subject& subject) {
  const std::lock_guard lock(subject.archive.unit->mutex());
  Overview overview{.modules = list_modules(subject)};
  overview.code = survey_code(overview.modules);
  for (const auto& method : subject.type().methods())
    overview.methods.emplace_back(method->name(), signature_of(*method));
  for (const auto& [name, contents] : subject.archive.extra_files)
    overview.extra_files.emplace_back(name, contents.size());
  if (is_frozen(subject)) {
    add_called_modules(overview);
    overview.notes.emplace_back(
        overview.modules.size() > 1
            ? "The model is frozen: its weights are constants, and its modules come from the call stacks that it kept."
            : "The model is frozen and kept no call stacks, so its nodes have source lines but no module paths.");
  }
  if (const size_t count = subject.archive.pending_states.size()) {
    overview.notes.push_back(text("__setstate__ has not run for {}, whose saved tensors count only as bytes.",
                                  counted(count, "object")));
  }
  return overview;
}

Value overview_data(const Overview& overview) {
  const Survey& code = overview.code;
  const auto method = [](const auto& each) {
    return record({{"name", each.first}, {"signature", each.second}});
  };
  const auto module = [&](const ModuleEntry& each) { return module_data(each, overview.call); };
  const auto file = [](const auto& each) { return record({{"name", each.first}, {"bytes", each.second}}); };
  const auto missing = [](const Finding& each) {
    return located(record({{"operator", each.what}}), each.origin);
  };
  const auto error = [](const Finding& each) {
    return record({{"method", each.user}, {"message", each.what}});
  };
  const std::optional<CallSummary>& call = overview.call;
  return record(
      {{"version", kFormatVersion},
       {"methods", list_of(overview.methods, method)},
       {"modules", list_of(overview.modules, module)},
       {"constant_bytes", code.constants.bytes},
       {"state", list_of(code.state, change_data)},
       {"devices", constants_data(code.devices, "device")},
       {"shapes", constants_data(code.shapes, "shape")},
       {"extra_files", list_of(overview.extra_files, file)},
       {"unsupported", list_of(code.unsupported, missing)},
       {"errors", list_of(code.errors, error)},
       {"notes", list_of(overview.notes)},
       {"call", call ? record({{"method", call->method}, {"arena_bytes", call->arena_bytes}}) : Value()}});
}

}  // namespace rl::inspect
