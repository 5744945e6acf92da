// Field numbers are those of onnx.proto.
#include <protozero/pbf_writer.hpp>

#include "base/convert.h"
#include "base/error.h"
#include "export/onnx/model.h"

namespace rl::onnx {
namespace {

using Message = protozero::pbf_writer;

// Shape inference cannot read external data, so shapes and axes must stay inside.
constexpr size_t kSmallestExternal = 1024;
// Lets a runtime map each tensor.
constexpr size_t kExternalAlignment = 4096;

size_t bytes_of(const Tensor& tensor) { return tensor.numel() * element_size(tensor.dtype()); }

// The oldest version of the format that has the opset.
int64_t format_version(int64_t opset) {
  constexpr std::pair<int64_t, int64_t> kFirstOpsets[] = {{28, 14}, {25, 13}, {24, 12},
                                                          {23, 11}, {21, 10}, {19, 9}};
  for (const auto& [first, version] : kFirstOpsets) {
    if (opset >= first) return version;
  }
  return 8;
}

void write_tensor_type(Message type, const ValueInfo& value) {
  enum : uint8_t { kTensorType = 1, kElementType = 1, kShape = 2, kDimension = 1, kValue = 1, kSymbol = 2 };
  // Protozero drops a nested message that is empty, but a 0-d shape and an unknown size must be there.
  std::string shape;
  for (const Dimension& size : value.shape) {
    std::string dimension;
    if (const auto* number = std::get_if<int64_t>(&size)) {
      Message(dimension).add_int64(kValue, *number);
    } else if (const auto& symbol = std::get<std::string>(size); !symbol.empty()) {
      Message(dimension).add_string(kSymbol, symbol);
    }
    Message(shape).add_message(kDimension, dimension);
  }
  Message tensor(type, kTensorType);
  tensor.add_int64(kElementType, type_code(value.dtype));
  if (!value.is_sequence) tensor.add_message(kShape, shape);
}

void write_value(Message message, const ValueInfo& value) {
  enum : uint8_t { kName = 1, kType = 2, kSequenceType = 4, kElementType = 1 };
  message.add_string(kName, value.name);
  if (!value.is_sequence) return write_tensor_type({message, kType}, value);
  Message type(message, kType);
  Message sequence(type, kSequenceType);
  write_tensor_type({sequence, kElementType}, value);
}

// An attribute's kind is the number of the field that holds it, less one.
enum AttributeField : uint8_t { kFloat = 2, kInt = 3, kString = 4, kGraph = 6, kInts = 8, kStrings = 9 };

void begin_attribute(Message& message, const std::string& name, AttributeField field) {
  enum : uint8_t { kName = 1, kKind = 20 };
  message.add_string(kName, name);
  message.add_enum(kKind, field - 1);
}

void write_setting(Message message, const std::string& name, const Setting& setting) {
  constexpr AttributeField kFields[] = {kInt, kFloat, kString, kInts, kStrings};
  const AttributeField field = kFields[setting.index()];
  begin_attribute(message, name, field);
  if (const auto* integer = std::get_if<int64_t>(&setting)) message.add_int64(field, *integer);
  if (const auto* real = std::get_if<double>(&setting)) message.add_float(field, static_cast<float>(*real));
  if (const auto* string = std::get_if<std::string>(&setting)) message.add_string(field, *string);
  if (const auto* integers = std::get_if<Sizes>(&setting)) {
    for (const int64_t item : *integers) message.add_int64(field, item);
  }
  if (const auto* strings = std::get_if<std::vector<std::string>>(&setting)) {
    for (const std::string& item : *strings) message.add_string(field, item);
  }
}

void write_graph(Message& message, const Graph& graph);

void write_node(Message message, const Node& node) {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kType = 4, kAttribute = 5 };
  for (const std::string& input : node.inputs) message.add_string(kInput, input);
  for (const std::string& output : node.outputs) message.add_string(kOutput, output);
  message.add_string(kName, node.name);
  message.add_string(kType, node.type);
  for (const auto& [name, setting] : node.settings) write_setting({message, kAttribute}, name, setting);
  for (const auto& [name, graph] : node.subgraphs) {
    Message attribute(message, kAttribute);
    begin_attribute(attribute, name, kGraph);
    Message subgraph(attribute, kGraph);
    write_graph(subgraph, *graph);
  }
}

void write_graph(Message& message, const Graph& graph) {
  enum : uint8_t { kNode = 1, kName = 2, kInput = 11, kOutput = 12 };
  for (const Node& node : graph.nodes) write_node({message, kNode}, node);
  message.add_string(kName, graph.name);
  for (const ValueInfo& input : graph.inputs) write_value({message, kInput}, input);
  for (const ValueInfo& output : graph.outputs) write_value({message, kOutput}, output);
}

class TensorWriter {
 public:
  explicit TensorWriter(const ExternalData* external) : external_(external) {}

  void write(Message message, const Initializer& initializer) {
    enum : uint8_t { kSize = 1, kType = 2, kName = 8, kRawData = 9 };
    const Tensor& given = initializer.tensor;
    const Tensor tensor = given.is_contiguous() ? given : converted(given, given.dtype());
    for (const int64_t size : tensor.sizes()) message.add_int64(kSize, size);
    message.add_int64(kType, type_code(tensor.dtype()));
    message.add_string(kName, initializer.name);
    const std::string_view bytes(tensor.numel() ? tensor.data<char>() : "", bytes_of(tensor));
    if (external_ && bytes.size() >= kSmallestExternal) return write_outside(message, bytes);
    message.add_bytes(kRawData, bytes.data(), bytes.size());
  }

 private:
  void write_outside(Message& message, std::string_view bytes) {
    enum : uint8_t { kEntry = 13, kLocation = 14, kExternal = 1, kKey = 1, kValue = 2 };
    const std::string gap(-offset_ % kExternalAlignment, '\0');
    external_->append(gap);
    external_->append(bytes);
    offset_ += gap.size();
    for (const auto& [key, value] :
         {std::pair("location", external_->location), std::pair("offset", std::to_string(offset_)),
          std::pair("length", std::to_string(bytes.size()))}) {
      Message entry(message, kEntry);
      entry.add_string(kKey, key);
      entry.add_string(kValue, value);
    }
    message.add_enum(kLocation, kExternal);
    offset_ += bytes.size();
  }

  const ExternalData* external_;
  size_t offset_ = 0;
};

void write_main_graph(Message message, const Model& model, const ExternalData* external) {
  enum : uint8_t { kInitializer = 5 };
  write_graph(message, model.graph);
  if (!external) message.reserve(initializer_bytes(model));
  TensorWriter tensors(external);
  for (const Initializer& initializer : model.initializers)
    tensors.write({message, kInitializer}, initializer);
}

}  // namespace

int64_t type_code(DType dtype) {
  switch (dtype) {
    case DType::Float32: return 1;
    case DType::UInt8: return 2;
    case DType::Int8: return 3;
    case DType::Int16: return 5;
    case DType::Int32: return 6;
    case DType::Int64: return 7;
    case DType::Bool: return 9;
    case DType::Float16: return 10;
    case DType::Float64: return 11;
    case DType::BFloat16: return 16;
    default: fail("ONNX has no operators on {} tensors", dtype);
  }
}

size_t initializer_bytes(const Model& model) {
  constexpr size_t kFraming = 32;
  constexpr size_t kBytesPerSize = 11;
  size_t total = 0;
  for (const auto& [name, tensor] : model.initializers)
    total += bytes_of(tensor) + name.size() + kFraming + kBytesPerSize * tensor.rank();
  return total;
}

std::string serialize(const Model& model, const ExternalData* external) {
  enum : uint8_t { kFormat = 1, kProducer = 2, kDescription = 6, kMainGraph = 7, kOpset = 8, kVersion = 2 };
  std::string bytes;
  Message message(bytes);
  message.add_int64(kFormat, format_version(model.opset));
  message.add_string(kProducer, "relight");
  if (!model.description.empty()) message.add_string(kDescription, model.description);
  Message(message, kOpset).add_int64(kVersion, model.opset);
  write_main_graph({message, kMainGraph}, model, external);
  return bytes;
}

}  // namespace rl::onnx
