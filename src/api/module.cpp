// The ways to make a module.
#include <algorithm>
#include <cctype>

#include "api/copies.h"
#include "api/custom_operator.h"
#include "api/handles.h"
#include "api/lazy/arguments.h"
#include "api/provenance.h"
#include "base/budget.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "base/system.h"
#include "export/json.h"
#include "frontend/archive/zip.h"
#include "frontend/pt2/pt2.h"
#include "frontend/script/compiler.h"
#include "runtime/state_copier.h"

namespace rl::api {
namespace {

runtime::Options checked(const relight::Options& options) {
  if (options.threads < 0 || options.threads > Workers::kMaxThreads) {
    fail("threads must be from 1 to {}, got {}", Workers::kMaxThreads, options.threads);
  }
  const int threads =
      options.threads ? options.threads : std::min(system::usable_cores(), Workers::kMaxThreads);
  return {.threads = threads, .optimize = options.optimize};
}

relight::Object root_of(std::shared_ptr<Model> model) {
  Value root = model->session->root();
  return Access::object(std::make_shared<Receiver>(Receiver{.model = std::move(model), .object = root}));
}

// Each runs once, so the interpreter is the quickest tier.
void restore_states(const archive::Archive& archive, uint64_t archive_bytes) {
  if (archive.pending_states.empty()) return;
  const Budget budget({.steps = limits::kLoadSteps + archive_bytes / limits::kBytesPerLoadStep});
  runtime::Session session(archive.unit, archive.root, {.threads = 1, .optimize = false});
  for (const auto& [object, state] : archive.pending_states) {
    const ir::ClassType& type = ir::class_of(object.object());
    const ir::Function& method = require_method(*archive.unit, type, "__setstate__");
    const auto& parameters = method.schema().parameters;
    if (parameters.size() != 2 || !ir::conforms(state, *parameters[1].type)) {
      fail("the saved state of {} does not fit its {}", type.short_name(), method.schema());
    }
    const Value arguments[] = {object, state};
    session.call(session.entry(method, ""), arguments);
  }
}

template <class Source>
relight::Object read_model(const Source& source, const relight::Options& options,
                           const relight::detail::Resolver& fallback) {
  checked(options);
  const auto provenance = std::make_shared<Provenance>();
  uint64_t archive_bytes = 0;
  archive::Archive archive = archive::read_archive(source, [&](archive::Zip& zip) {
    for (const auto& [name, entry] : zip.entries()) archive_bytes += entry.stored_size;
    archive::Archive read = pt2::read_either(zip, make_fallback(fallback));
    remember_archive(zip, *provenance);
    return read;
  });
  restore_states(archive, archive_bytes);
  return start(std::move(archive), options, provenance);
}

relight::Object read_layer_graph(const std::filesystem::path& path, const relight::Options& options) {
  checked(options);
  const layers::SavedGraph saved = layers::read_json(path);
  relight::Object module = start(saved.model, options, nullptr);
  Access::owner(module)->model->files = {std::filesystem::absolute(path),
                                         std::filesystem::absolute(saved.weights)};
  return module;
}

bool is_identifier(std::string_view name) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '_' || letter > 127;
  };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(name, allowed);
}

void add_attribute(ir::ClassType& type, Values& slots, const std::string& name, const Value& value) {
  if (!is_identifier(name)) fail("an attribute's name must be an identifier, got '{}'", name);
  if (type.find_field(name)) fail("attribute '{}' is there already", name);
  if (holds_object(value)) fail("attribute '{}' cannot take an object of another model", name);
  const auto role = value.is_tensor() ? ir::ClassType::Role::Buffer : ir::ClassType::Role::Plain;
  type.add_field({.name = name, .type = ir::type_of(value), .role = role});
  slots.push_back(value);
}

relight::Object new_module(std::string_view name, const relight::Options& options,
                           std::span<const relight::Keyword> attributes) {
  const auto provenance = std::make_shared<Provenance>();
  provenance->name = name;
  for (const auto& [field, value] : attributes) {
    provenance->attributes.emplace_back(
        field, map_tensors(without_lazy_arrays(Access::open(value).value), &weight_copy));
  }
  return start(empty_module(name, provenance->attributes), options, provenance);
}

}  // namespace

archive::Archive empty_module(std::string_view name,
                              std::span<const std::pair<std::string, Value>> attributes) {
  if (!is_identifier(name)) fail("a module's name must be an identifier, got '{}'", name);
  auto unit = std::make_shared<ir::Unit>();
  ir::ClassType& type = unit->add_class(text("__torch__.{}", name), ir::ClassType::Flavor::Module);
  Values slots;
  add_attribute(type, slots, "training", true);
  for (const auto& [field, value] : attributes)
    add_attribute(type, slots, field, runtime::StateCopier().copy(value));
  return {.unit = unit, .root = Value(make_ref<Object>(&type, std::move(slots)))};
}

void define_methods(ir::Unit& unit, const std::string& class_name, std::string_view source) {
  ir::ClassType* type = unit.find_class(class_name);
  if (!type) fail("there is no class {}", class_name);
  auto code = std::make_shared<ir::Source>(ir::Source{.name = "<string>", .text = std::string(source)});
  script::define_methods(unit, *type, std::move(code));
}

relight::Object start(archive::Archive archive, const relight::Options& options,
                      std::shared_ptr<Provenance> provenance) {
  auto model = std::make_shared<Model>();
  model->unit = archive.unit;
  model->extra_files = std::make_shared<const ExtraFiles>(std::move(archive.extra_files));
  if (provenance) provenance->threads = options.threads;
  model->provenance = std::move(provenance);
  model->options = checked(options);
  model->session = std::make_unique<runtime::Session>(archive.unit, archive.root, model->options);
  return root_of(std::move(model));
}

}  // namespace rl::api

namespace relight {

using detail::Access;
using rl::api::guarded;

Module::Module(std::string_view name, const Options& options, Span<Keyword> attributes)
    : Object(guarded([&] { return rl::api::new_module(name, options, attributes); })) {}

Module::Module(const Object& object) : Object(object) {
  if (!is_module()) throw Error(rl::text("an instance of {} is not a module", class_name()));
}

void Module::define(std::string_view source) const {
  guarded([&] {
    const auto lock = Access::owner(*this)->lock();
    const rl::api::Model& model = *Access::owner(*this)->model;
    const std::lock_guard compiling(model.unit->mutex());
    rl::api::define_methods(*model.unit, class_name(), source);
    if (model.provenance) model.provenance->definitions.emplace_back(class_name(), source);
  });
}

Module Module::clone() const {
  return guarded([&] {
    const detail::Receiver& receiver = *Access::owner(*this);
    const auto lock = receiver.lock();
    const rl::api::Model& original = *receiver.model;
    auto model = std::make_shared<rl::api::Model>();
    model->unit = original.unit;
    model->extra_files = original.extra_files;
    model->files = original.files;
    model->provenance = original.provenance;
    model->options = original.options;
    const bool is_root = receiver.object.identity() == original.session->root().identity();
    model->session = is_root ? original.session->clone()
                             : rl::runtime::Session(original.unit, receiver.object, original.options).clone();
    return Module(rl::api::root_of(std::move(model)));
  });
}

const std::map<std::string, std::string>& Module::extra_files() const {
  return *Access::owner(*this)->model->extra_files;
}

Module load(const std::filesystem::path& path, const Options& options) {
  return detail::load(path, options, {});
}

Module load(std::span<const std::byte> bytes, const Options& options) {
  return detail::load(bytes, options, {});
}

Module detail::load(const std::filesystem::path& path, const Options& options, const Resolver& fallback) {
  return guarded([&] {
    if (rl::layers::is_json_file(path)) return Module(rl::api::read_layer_graph(path, options));
    const std::u8string utf8 = path.u8string();
    const Module module(rl::api::read_model(std::string(utf8.begin(), utf8.end()), options, fallback));
    Access::owner(module)->model->files.push_back(std::filesystem::absolute(path));
    return module;
  });
}

Module detail::load(std::span<const std::byte> bytes, const Options& options, const Resolver& fallback) {
  return guarded([&] {
    if (rl::layers::starts_like_json(bytes))
      rl::fail("JSON cannot be loaded from bytes: a layer graph needs its path, to find its weights");
    return Module(rl::api::read_model(bytes, options, fallback));
  });
}

}  // namespace relight
