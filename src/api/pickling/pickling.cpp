#include "relight/detail/pickling.h"

#include "api/custom_operator.h"
#include "api/pickling/value_table.h"
#include "api/provenance.h"
#include "frontend/pt2/pt2.h"

namespace rl::api {
namespace {

template <class Pairs, class Convert>
Value pairs_of(const Pairs& pairs, Convert convert) {
  Values converted;
  for (const auto& [name, item] : pairs) converted.push_back(Value::tuple({name, convert(item)}));
  return Value::tuple(std::move(converted));
}

relight::detail::Pickled pickle_of(const Receiver& receiver) {
  const Model& model = *receiver.model;
  if (!model.provenance)
    fail("a model from a layer graph or from a capture does not pickle: load its .json file in each process");
  const auto lock = receiver.lock();
  const std::lock_guard defining(model.unit->mutex());
  const Provenance& provenance = *model.provenance;

  relight::detail::Pickled pickled{.options = {provenance.threads, model.options.optimize},
                                   .has_fallback = model.unit->fallback != nullptr};
  for (const archive::PackedEntry& record : provenance.records)
    pickled.records.emplace_back(record.entry.name, record.unpack());

  // The attributes' types are needed before the class is there, so they have a table of their own.
  TableWriter table;
  const Value attributes =
      pairs_of(provenance.attributes, [&](const Value& value) { return table.add(value); });
  const Value attribute_rows = table.rows();
  table.forget_values();
  table.add(receiver.object);
  const Value rows = table.rows();
  const Value archived =
      pairs_of(provenance.storages, [&](const Ref<Storage>& held) { return table.add(*held); });
  const Value definitions = pairs_of(provenance.definitions, std::identity());
  pickled.state = publish(Value::tuple({table.storages(), archived, provenance.name, attributes,
                                        attribute_rows, definitions, rows}),
                          nullptr);
  for (const Tensor& buffer : table.buffers()) pickled.buffers.push_back(Access::tensor(buffer));
  return pickled;
}

// Of a pickle's state.
enum Part : uint8_t { kStorages, kArchived, kName, kAttributes, kAttributeRows, kDefinitions, kRows };

archive::Archive archived_model(std::span<const std::byte> zipped, const Values& parts,
                                const std::vector<Ref<Storage>>& storages,
                                const relight::detail::Resolver& fallback, Provenance& provenance) {
  return archive::read_archive(zipped, [&](archive::Zip& zip) {
    for (const Value& pair : parts.at(kArchived).items())
      zip.storages[pair.items().at(0).string()] = storages.at(pair.items().at(1).to_int());
    archive::Archive archive = pt2::read_either(zip, make_fallback(fallback));
    remember_archive(zip, provenance);
    return archive;
  });
}

archive::Archive made_model(const Values& parts, const std::vector<Ref<Storage>>& storages,
                            Provenance& provenance) {
  ir::Unit no_classes;
  const Values values = read_rows(parts.at(kAttributeRows), storages, no_classes);
  for (const Value& pair : parts.at(kAttributes).items())
    provenance.attributes.emplace_back(pair.items().at(0).string(), values.at(pair.items().at(1).to_int()));
  return empty_module(provenance.name, provenance.attributes);
}

relight::Object from_pickle(std::span<const std::byte> zipped, std::span<const Tensor> buffers,
                            const Values& parts, const relight::Options& options,
                            const relight::detail::Resolver& fallback) {
  const std::vector<Ref<Storage>> storages = read_storages(parts.at(kStorages), buffers);
  const auto provenance = std::make_shared<Provenance>();
  provenance->name = parts.at(kName).string();
  archive::Archive model = provenance->name.empty()
                               ? archived_model(zipped, parts, storages, fallback, *provenance)
                               : made_model(parts, storages, *provenance);
  for (const Value& pair : parts.at(kDefinitions).items()) {
    const auto& [class_name, source] =
        provenance->definitions.emplace_back(pair.items().at(0).string(), pair.items().at(1).string());
    define_methods(*model.unit, class_name, source);
  }
  model.root = read_rows(parts.at(kRows), storages, *model.unit).at(0);
  return start(std::move(model), options, provenance);
}

}  // namespace

void remember_archive(archive::Zip& zip, Provenance& provenance) {
  for (const auto& [name, storage] : zip.storages) provenance.storages[name] = storage->snapshot();
  for (const auto& [name, entry] : zip.entries()) {
    const bool is_needed = zip.was_read(name) && !zip.storages.contains(name);
    provenance.records.push_back(is_needed ? zip.read_packed(name) : archive::PackedEntry{{.name = name}});
  }
}

}  // namespace rl::api

namespace relight::detail {

Pickled pickled(const Module& module) {
  return rl::api::guarded([&] { return rl::api::pickle_of(*Access::owner(module)); });
}

Module unpickled(std::span<const std::byte> archive, std::span<const Tensor> buffers, const Value& state,
                 const Options& options, const Resolver& fallback) {
  return rl::api::guarded([&] {
    std::vector<rl::Tensor> opened;
    for (const Tensor& buffer : buffers) opened.push_back(Access::open(buffer));
    return Module(
        rl::api::from_pickle(archive, opened, Access::open(state).value.items(), options, fallback));
  });
}

}  // namespace relight::detail
