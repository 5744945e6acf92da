#include "frontend/archive/model_json.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/dict.h"
#include "base/limits.h"
#include "frontend/archive/debug_records.h"
#include "frontend/archive/globals.h"
#include "frontend/archive/json_limits.h"
#include "frontend/archive/objects.h"
#include "frontend/archive/quote.h"

namespace rl::archive {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kIndent = "  ";

// Protobuf writes a 64-bit number as a string.
int64_t integer(const Json& json) {
  if (!json.is_string()) return json.get<int64_t>();
  const auto& digits = json.get_ref<const std::string&>();
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || *end != '\0') fail("model.json has {} in place of a number", quote(digits));
  return number;
}

// Protobuf leaves an empty list out.
const Json::array_t& list(const Json& json, const char* key) {
  static const Json::array_t none;
  return json.contains(key) ? json.at(key).get_ref<const Json::array_t&>() : none;
}

Sizes sizes(const Json& json, const char* key) {
  Sizes numbers;
  for (const Json& item : list(json, key)) numbers.push_back(integer(item));
  return numbers;
}

DType dtype_named(const std::string& name) {
  constexpr std::pair<std::string_view, DType> kNames[] = {
      {"FLOAT", DType::Float32}, {"DOUBLE", DType::Float64}, {"FLOAT16", DType::Float16},
      {"INT64", DType::Int64},   {"INT32", DType::Int32},    {"INT16", DType::Int16},
      {"INT8", DType::Int8},     {"UINT8", DType::UInt8},    {"BOOL", DType::Bool}};
  for (const auto& [known, dtype] : kNames) {
    if (known == name) return dtype;
  }
  fail("model.json has a tensor of the unknown type {}", quote(name));
}

Value read_tensor(const Json& json, StorageReader& storages) {
  const DType dtype = dtype_named(json.at("dataType").get<std::string>());
  const Tensor tensor(storages.read(json.at("data").at("key").get<std::string>(), dtype), dtype,
                      sizes(json, "dims"), sizes(json, "strides"), integer(json.at("offset")));
  if (!json.value("isQuantized", false)) return tensor;
  return quantized_per_tensor(tensor, json.at("scale").get<double>(), integer(json.at("zeroPoint")));
}

const Value& numbered(const Values& table, const Json& number, std::string_view what) {
  const int64_t index = integer(number);
  if (index < 0 || index >= std::ssize(table)) {
    fail("model.json refers to {} {} of {}", what, index, table.size());
  }
  return table[index];
}

// A module's class in today's notation, with its attributes' values.
class ClassWriter {
 public:
  // A buffer is listed among the attributes too, so a second declaration is dropped.
  void declare(const std::string& name, std::string_view type, const Value& value) {
    if (attributes_.find(name)) return;
    attributes_.set(name, value);
    fields_ += text("  __annotations__[{}] = {}\n", literal(name), type);
  }

  void declare_tensor(const std::string& name, bool is_buffer, const Value& tensor) {
    (is_buffer ? buffers_ : parameters_) += literal(name) + ", ";
    declare(name, "Tensor", tensor);
  }

  const Dict& attributes() const { return attributes_; }

  // `methods` may be null.
  std::shared_ptr<const ir::Source> source(const std::shared_ptr<const ir::Source>& methods) const {
    auto source = std::make_shared<ir::Source>();
    source->name = "model.json";
    source->text =
        text("class Module(Module):\n  __parameters__ = [{}]\n  __buffers__ = [{}]\n", parameters_, buffers_);
    source->text += "  __annotations__ = []\n" + fields_;
    if (methods) append_indented(*source, methods);
    return source;
  }

 private:
  static std::string literal(const std::string& name) { return Json(name).dump(); }

  // Leaves out the file's header, and leads each offset back to the file.
  static void append_indented(ir::Source& source, const std::shared_ptr<const ir::Source>& methods) {
    std::map<size_t, size_t> line_starts;
    const std::string_view all = methods->text;
    for (size_t start = 0; start < all.size();) {
      const std::string_view line = all.substr(start, all.find('\n', start) - start);
      if (!line.starts_with("op_version_set") && !line.starts_with("import ")) {
        line_starts[source.text.size() + kIndent.size()] = start;
        source.text += text("{}{}\n", kIndent, line);
      }
      start += line.size() + 1;
    }
    source.authored_at = [methods, line_starts](uint32_t offset) {
      const auto after = line_starts.upper_bound(offset);
      if (after == line_starts.begin()) return ir::SourceRange();
      const auto [here, there] = *std::prev(after);
      const auto begin = static_cast<uint32_t>(std::min(there + offset - here, methods->text.size()));
      return ir::SourceRange{methods, begin, begin}.authored();
    };
  }

  Dict attributes_;
  std::string parameters_;
  std::string buffers_;
  std::string fields_;
};

class ModelReader {
 public:
  ModelReader(Zip& zip, Code& code, Archive& archive) : zip_(zip), code_(code), archive_(archive) {}

  Value read(const Json& model, StorageReader& storages) {
    for (const Json& tensor : list(model, "tensors")) tensors_.push_back(read_tensor(tensor, storages));
    code_.set_constants(tensors_);
    code_.add_files(zip_, "libs/");
    if (zip_.contains("attributes.pkl")) {
      ArchiveGlobals globals(archive_, storages, "tensors/", tensors_);
      pickled_ = unpickle(zip_.read_text("attributes.pkl"), globals).items();
    }
    return read_module(model.at("mainModule"), 0);
  }

 private:
  Value read_module(const Json& module, int depth) {
    if (depth > limits::kModuleDepth)
      fail("model.json nests modules more than {} deep", limits::kModuleDepth);
    if (module.contains("getStateAttributeId")) {
      fail("a module of PyTorch 1.2 that has its own __setstate__ is not supported");
    }
    ClassWriter writer;
    for (const Json& child : list(module, "submodules")) {
      const Value instance = read_module(child, depth + 1);
      writer.declare(child.at("name").get<std::string>(), instance.object().type->name(), instance);
    }
    declare_data(module, writer);

    const std::string qualifier = text("__torch__.___torch_mangle_{}", class_count_++);
    code_.add_file(qualifier, writer.source(read_methods(module)));
    const ir::ClassType* type = archive_.unit->find_class(qualifier + ".Module");
    RL_ASSERT(type);
    return object_from_attributes(*type, writer.attributes());
  }

  void declare_data(const Json& module, ClassWriter& writer) const {
    for (const Json& parameter : list(module, "parameters")) {
      writer.declare_tensor(parameter.at("name").get<std::string>(), parameter.value("isBuffer", false),
                            numbered(tensors_, parameter.at("tensorId"), "tensor"));
    }
    for (const Json& attribute : list(module, "attributes")) {
      writer.declare(attribute.at("name").get<std::string>(), attribute.at("type").get<std::string>(),
                     numbered(pickled_, attribute.at("id"), "attribute"));
    }
  }

  std::shared_ptr<const ir::Source> read_methods(const Json& module) {
    const auto record = [&](const char* key) {
      if (!module.contains(key)) return std::string();
      const auto [name, is_new] = code_records_.insert(module.at(key).at("key").get<std::string>());
      if (!is_new) fail("model.json gives the record {} to two modules", quote(*name));
      return *name;
    };
    const std::string name = record("torchscriptArena");
    return name.empty() ? nullptr : read_source(zip_, name, record("torchscriptDebugArena"));
  }

  Zip& zip_;
  Code& code_;
  Archive& archive_;
  Values tensors_;
  Values pickled_;
  std::set<std::string> code_records_;
  size_t class_count_ = 0;
};

}  // namespace

Value read_model_json(Zip& zip, StorageReader& storages, Code& code, Archive& archive) {
  try {
    return ModelReader(zip, code, archive)
        .read(Json::parse(within_json_limits(zip.read_text("model.json"))), storages);
  } catch (const Json::exception& error) {
    fail("malformed model.json: {}", quote(error.what()));
  }
}

}  // namespace rl::archive
