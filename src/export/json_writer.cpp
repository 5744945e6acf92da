#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ostream>

#include "base/convert.h"
#include "export/build.h"
#include "export/json.h"
#include "export/safetensors.h"
#include "ir/author.h"
#include "ops/custom.h"

namespace rl::layers {
namespace {

using Json = nlohmann::ordered_json;

// The well-known layers, and the operators whose parts would run more slowly than the whole.
bool is_layer(const Graph& /*graph*/, const Node& node) {
  constexpr std::string_view kNames =
      " conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d matmul mm addmm baddbmm bilinear einsum"
      " batch_norm group_norm instance_norm scaled_dot_product_attention _native_multi_head_attention"
      " _transformer_encoder_layer_fwd lstm gru rnn_tanh rnn_relu embedding embedding_bag prelu selu celu glu log_sigmoid"
      " pad pixel_shuffle pixel_unshuffle channel_shuffle stack repeat roll flip tril triu index index_put scatter"
      " scatter_add slice_scatter select_scatter masked_select topk sort argsort stft istft nms zeros ones arange ";
  const bool is_ours = node.op->name.starts_with("relight::") || node.op->name.starts_with("quantized::");
  return !is_ours && kNames.find(text(" {} ", node.op->kind.unqualified())) != std::string_view::npos;
}

Json tagged(const char* tag, Json contents) { return Json::object({{tag, std::move(contents)}}); }

Json float_json(double number) {
  if (std::isfinite(number)) return number;
  return std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
}

Json constant_json(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::None: return nullptr;
    case Value::Kind::Bool: return tagged("bool", value.to_bool());
    case Value::Kind::Int: return tagged("int", value.to_int());
    case Value::Kind::Float: return tagged("float", float_json(value.to_float()));
    case Value::Kind::Complex:
      return tagged("complex",
                    Json::array({float_json(value.to_complex().real), float_json(value.to_complex().imag)}));
    case Value::Kind::String: return tagged("str", value.string());
    case Value::Kind::Device: return tagged("device", value.device_name());
    default: break;
  }
  const bool are_ints = !value.items().empty() && std::ranges::all_of(value.items(), &Value::is_int);
  Json items = Json::array();
  for (const Value& item : value.items())
    items.push_back(are_ints ? Json(item.to_int()) : constant_json(item));
  return tagged(are_ints ? "ints" : "list", std::move(items));
}

// Source code is only shown, so bytes that are not UTF-8 may be replaced.
Json shown(const std::string& source) {
  return Json::parse(Json(source).dump(-1, ' ', false, Json::error_handler_t::replace));
}

// FNV-1a over words. It only tells one export's weights from another's.
std::string fingerprint_of(const exporting::NamedTensors& tensors) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const auto& [name, tensor] : tensors) {
    const Tensor dense = tensor.is_contiguous() ? tensor : converted(tensor, tensor.dtype());
    const auto bytes = static_cast<size_t>(dense.numel() * element_size(dense.dtype()));
    const std::byte* data = bytes ? dense.data() : nullptr;
    for (size_t offset = 0; offset < bytes; offset += sizeof hash) {
      uint64_t word = 0;
      std::memcpy(&word, data + offset, std::min(sizeof word, bytes - offset));
      hash = (hash ^ word ^ (hash >> 32)) * 0x100000001b3;
    }
  }
  return text("{:016x}", hash);
}

class Encoder {
 public:
  explicit Encoder(const Graph& graph) : graph_(graph) {}

  Json document(const std::string& weights_file, const std::string& fingerprint) const {
    Json json = {
        {"format", kJsonFormat}, {"version", kJsonVersion}, {"name", graph_.name}, {"notes", Json::array()}};
    for (const std::string& note : graph_.notes) json["notes"].push_back(shown(note));
    json["weights"] = {{"file", weights_file}, {"fingerprint", fingerprint}};
    for (const char* key : {"parameters", "states", "symbols", "values"}) json[key] = Json::array();
    for (const auto& [name, contents] : graph_.parameters)
      json["parameters"].push_back({{"name", name}, {"contents", operand(contents)}});
    for (const State& state : graph_.states)
      json["states"].push_back(
          {{"path", state.path}, {"input", name_of(state.input)}, {"next", operand(state.next)}});
    for (const SizeSymbol& symbol : graph_.symbols) {
      json["symbols"].push_back({{"name", symbol.name},
                                 {"value", symbol.value ? Json(name_of(*symbol.value)) : Json()},
                                 {"axis", symbol.axis},
                                 {"least", symbol.least}});
    }
    for (const ValueInfo& value : graph_.values) json["values"].push_back(value_json(value));
    json["nodes"] = nodes(graph_.body);
    json["result"] = operand(graph_.result);
    return json;
  }

 private:
  const std::string& name_of(ValueId value) const { return graph_.values[value].name; }

  Json names(const std::vector<ValueId>& values) const {
    Json all = Json::array();
    for (const ValueId value : values) all.push_back(name_of(value));
    return all;
  }

  static Json value_json(const ValueInfo& value) {
    Json json = {{"name", value.name},
                 {"kind", value.type.kind == Type::Kind::Tensor ? "tensor" : "number"},
                 {"dtype", to_string(value.type.dtype)}};
    if (value.type.kind == Type::Kind::Tensor) json["shape"] = Json::array();
    for (const Size& size : value.type.sizes)
      json["shape"].push_back(size.is_constant() ? Json(size.value) : Json(size.expression));
    if (value.type.is_list) json["list"] = true;
    if (!value.layout.empty()) json["layout"] = value.layout;
    if (value.data) json["role"] = kRoleNames[static_cast<size_t>(value.role)];
    return json;
  }

  Json operands(const Operands& all) const {
    Json json = Json::array();
    for (const Operand& each : all) json.push_back(operand(each));
    return json;
  }

  Json operand(const Operand& each) const {
    if (each.is_constant()) return constant_json(each.constant);
    if (each.is_value()) return name_of(each.value);
    Json json = tagged(each.kind == Operand::Kind::List   ? "list"
                       : each.kind == Operand::Kind::Dict ? "dict"
                                                          : "tuple",
                       operands(each.items));
    for (const Value& key : each.keys) json["keys"].push_back(constant_json(key));
    if (!each.tuple_name.empty()) json["name"] = each.tuple_name;
    return json;
  }

  const char* section_of(const Operand& argument) const {
    bool is_stored = true;
    for_each_value(argument, [&](ValueId value) { is_stored &= bool(graph_.values[value].data); });
    return argument.is_constant() ? "attributes" : is_stored ? "weights" : "inputs";
  }

  Json node_json(const Node& node) const {
    Json json = {{"name", node.name}, {"type", type_name(node)}, {"scope", node.origin.scope()}};
    if (!node.op) json["inputs"] = operands(node.arguments);
    for (size_t i = 0; node.op && i < node.arguments.size(); ++i)
      json[section_of(node.arguments[i])][node.op->parameters[i].name] = operand(node.arguments[i]);
    json["outputs"] = names(node.outputs);
    if (node.op && !ops::custom_overloads(node.op->kind).empty()) json["schema"] = ir::to_string(*node.op);
    if (const auto& frame = node.origin.frame) {
      json["class"] = frame->class_name;
      json["method"] = frame->method;
    }
    if (const ir::SourceRange range = authors_range(node.origin); range.source) {
      json["source"] = shown(range.location());
      json["line"] = shown(range.line_text());
    }
    for (const Block& block : node.blocks)
      json["blocks"].push_back(
          {{"inputs", names(block.inputs)}, {"nodes", nodes(block)}, {"outputs", operands(block.outputs)}});
    return json;
  }

  Json nodes(const Block& block) const {
    Json json = Json::array();
    for (const Node& node : block.nodes) json.push_back(node_json(node));
    return json;
  }

  const Graph& graph_;
};

// A line for each node and each value.
void print(std::ostream& out, const Json& document) {
  const char* separator = "{\n ";
  for (const auto& [key, member] : document.items()) {
    out << std::exchange(separator, ",\n ") << Json(key) << ": ";
    if (member.is_array() && !member.empty()) {
      out << "[\n  " << join(member, ",\n  ", [](const Json& item) { return item.dump(); }) << "\n ]";
    } else {
      out << member;
    }
  }
  out << "\n}\n";
}

}  // namespace

void write_json(const exporting::Request& request, AtomicFiles& files, exporting::Report& report) {
  // NAME.safetensors goes with NAME.py.
  const std::filesystem::path weights_path =
      std::filesystem::path(request.path).replace_extension(".graph.safetensors");
  files.check(weights_path);
  const Graph graph = build_graph(request, {.keeps = is_layer, .can_raise = true});
  exporting::NamedTensors weights;
  for (const ValueInfo& value : graph.values) {
    if (value.data) weights.emplace_back(value.name, value.data);
  }
  for (const State& state : graph.states) weights.emplace_back(graph.values[state.input].name, state.initial);
  const std::string fingerprint = fingerprint_of(weights);
  try {
    print(files.create(request.path), Encoder(graph).document(weights_path.filename().string(), fingerprint));
  } catch (const Json::type_error&) {
    fail("cannot export: JSON cannot hold a name or a string that is not UTF-8");
  }
  exporting::write_safetensors(files.create(weights_path), weights, {{"fingerprint", fingerprint}});
  report.notes = graph.notes;
  report.checked = !graph.is_random;
}

}  // namespace rl::layers
