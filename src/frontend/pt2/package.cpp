#include "frontend/pt2/package.h"

#include <algorithm>

#include "base/dict.h"
#include "frontend/archive/globals.h"
#include "ir/opaque.h"

namespace rl::pt2 {
namespace {

using archive::Zip;

constexpr int64_t kOldestSchema = 5;
constexpr int64_t kNewestSchema = 8;
// Up to PyTorch 2.7, the zip is flat and holds this.
constexpr std::string_view kFlatProgram = "serialized_exported_program.json";
constexpr std::string_view kProgram = "models/model.json";

// Adds what torch.save needs for a state dict to an archive's allow-list.
class StateDictGlobals : public archive::PickleContext {
 public:
  explicit StateDictGlobals(Zip& zip) : storages_(zip), tensors_(no_code_, storages_, "data/") {}

  Value global(std::string_view module, std::string_view name) override {
    const std::string qualified_name = text("{}.{}", module, name);
    if (qualified_name == kOrderedDict || qualified_name == kParameter) return qualified_name;
    return tensors_.global(module, name);
  }

  Value reduce(const Value& global, const Value& arguments) override {
    if (global.is_string() && global.string() == kOrderedDict) return Value(make_ref<Dict>());
    if (global.is_string() && global.string() == kParameter) {
      return archive::tuple_items(arguments, 1, "a parameter")[0];
    }
    return tensors_.reduce(global, arguments);
  }

  Value persistent(const Value& id) override { return tensors_.persistent(id); }

 private:
  static constexpr std::string_view kOrderedDict = "collections.OrderedDict";
  static constexpr std::string_view kParameter = "torch._utils._rebuild_parameter";

  archive::Archive no_code_{std::make_shared<ir::Unit>()};
  archive::StorageReader storages_;
  archive::ArchiveGlobals tensors_;
};

void read_saved_dict(archive::Input input, bool skips_elements, Package& package) {
  if (input.size() == 0) return;
  Zip inner(input);
  // Zips in zips would multiply the limit on unpacking.
  for (const auto& [name, entry] : inner.entries()) {
    if (entry.deflated)
      malformed("its weights' record {} is compressed, which torch.save never does", quote(name));
  }
  inner.skips_elements = skips_elements;
  StateDictGlobals globals(inner);
  const Value saved = archive::unpickle(inner.read_text("data.pkl"), globals);
  for (const auto& [path, weight] : saved.dict().entries()) package.weights[path.string()] = weight;
}

// Up to PyTorch 2.8, the weights are a torch.save file inside the zip.
void read_saved_dict(Zip& zip, std::string_view record, Package& package) {
  if (zip.skips_elements && !zip.entry(record).deflated)
    return read_saved_dict(zip.open_stored(record), true, package);
  const Memory bytes = zip.read_memory(record);
  read_saved_dict(archive::Input(std::span<const std::byte>(bytes.data(), bytes.size())), zip.skips_elements,
                  package);
}

Sizes sizes_of(const Json& list) {
  Sizes sizes;
  for (const Json& size : list_of(list)) sizes.push_back(size.at("as_int").get<int64_t>());
  return sizes;
}

Value unreadable(std::string variety) {
  return Value(Ref<Capsule>(make_ref<ir::OpaqueTensor>(std::move(variety))));
}

Value read_payload(const Json& payload, const std::string& folder, archive::StorageReader& storages) {
  // Only Python can rebuild a tensor subclass or a custom object.
  if (payload.at("use_pickle").get<bool>()) return unreadable("pickled");
  const Json& meta = payload.at("tensor_meta");
  const std::optional<DType> dtype = dtype_of(meta.at("dtype"));
  if (!dtype) return unreadable(text("ScalarType {}", meta.at("dtype").get<int64_t>()));
  if (meta.at("layout").get<int64_t>() != kStridedLayout) return unreadable("sparse");
  if (string_of(meta.at("device").at("type")) == "meta") return unreadable("meta");
  const Sizes sizes = sizes_of(meta.at("sizes"));
  // Empty tensors of any dtype share one record.
  if (element_count(sizes) == 0) return Tensor::empty(*dtype, sizes);
  return Tensor(storages.read(folder + string_of(payload.at("path_name")), *dtype), *dtype, sizes,
                sizes_of(meta.at("strides")), meta.at("storage_offset").at("as_int").get<int64_t>());
}

// `group` is "weights" or "constants".
void read_group(Zip& zip, std::string_view group, Package& package) {
  const std::string folder = text("data/{}/", group);
  if (zip.contains(folder + "model.pt")) return read_saved_dict(zip, folder + "model.pt", package);
  archive::StorageReader storages(zip);
  const Json config = parse_json(zip.read_text(text("{}model_{}_config.json", folder, group)));
  for (const auto& [path, payload] : config.at("config").get_ref<const Json::object_t&>()) {
    package.weights[path] = read_payload(payload, folder, storages);
  }
}

Json read_program(Zip& zip, std::string_view record) {
  Json program = parse_json(zip.read_text(record));
  const Json& version = program.at("schema_version");
  const auto major = (version.is_object() ? version.at("major") : version).get<int64_t>();
  if (major < kOldestSchema || major > kNewestSchema) {
    fail("the exported program's schema version is {}, but Relight reads versions {} to {}", major,
         kOldestSchema, kNewestSchema);
  }
  return program;
}

[[noreturn]] void refuse_package(const Zip& zip) {
  const auto is_compiled = [](const auto& entry) { return entry.first.starts_with("data/aotinductor/"); };
  if (std::ranges::any_of(zip.entries(), is_compiled)) {
    fail(
        "the file is an AOTInductor package, which holds machine code for libtorch and no graph. Save the "
        "exported program itself with torch.export.save");
  }
  fail("the .pt2 file has no program named 'model', as torch.export.save writes");
}

}  // namespace

bool is_exported(const Zip& zip) { return zip.contains("archive_format") || zip.contains(kFlatProgram); }

Package read_package(Zip& zip) {
  if (zip.contains(kFlatProgram)) {
    Package package{read_program(zip, kFlatProgram), {}, zip.read_folder("extra_files/")};
    read_saved_dict(zip, "serialized_state_dict.pt", package);
    read_saved_dict(zip, "serialized_constants.pt", package);
    return package;
  }
  if (!zip.contains(kProgram)) refuse_package(zip);
  Package package{read_program(zip, kProgram), {}, zip.read_folder("extra/")};
  read_group(zip, "weights", package);
  read_group(zip, "constants", package);
  return package;
}

}  // namespace rl::pt2
