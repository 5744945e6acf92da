#include "export/onnx/writer.h"

#include <algorithm>
#include <ostream>

#include "base/dict.h"
#include "export/build.h"
#include "export/onnx/translate.h"
#include "export/onnx/values.h"
#include "ops/scalar_loop.h"

namespace rl::onnx {
namespace {

constexpr int kOldestOpset = 18;
constexpr int kDefaultOpset = 23;
constexpr int kNewestOpset = 28;
// ONNX Runtime has no kernels for later versions of these operators.
constexpr int kLastOpsetOfStragglers = 21;
constexpr std::string_view kStragglers[] = {"RandomUniformLike", "RandomNormalLike", "RoiAlign"};

bool has_straggler(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto inside = [](const auto& subgraph) { return has_straggler(*subgraph.second); };
    return std::ranges::count(kStragglers, node.type) > 0 || std::ranges::any_of(node.subgraphs, inside);
  });
}

void add_feeds(const layers::Graph& graph, const layers::Operand& operand, const Value& given,
               std::vector<Tensor>& feeds) {
  if (operand.is_value()) {
    const DType dtype = graph.type(operand.value).dtype;
    feeds.push_back(packed(given.is_tensor() ? given.tensor() : ops::number_as_tensor(given, dtype)));
  }
  for (size_t i = 0; i < operand.items.size(); ++i)
    add_feeds(graph, operand.items[i],
              given.is_dict() ? *given.dict().find(operand.keys[i]) : given.items()[i], feeds);
}

Feeds feeds_of(const layers::Graph& graph, const std::vector<Values>& examples) {
  Feeds all(examples.size());
  for (size_t example = 0; example < examples.size(); ++example) {
    for (size_t i = 0; i < graph.parameters.size(); ++i)
      add_feeds(graph, graph.parameters[i].contents, examples[example][i], all[example]);
  }
  return all;
}

void note_complex_ports(const layers::Graph& graph, exporting::Report& report) {
  bool has_complex = false;
  const auto look_at = [&](layers::ValueId id) { has_complex |= is_complex(graph.type(id).dtype); };
  std::ranges::for_each(graph.body.inputs, look_at);
  for (const layers::State& state : graph.states) look_at(state.input);
  for_each_value(graph.result, look_at);
  if (has_complex)
    report.notes.emplace_back("complex inputs and outputs are real, with a last axis for the two parts");
}

void save(const Model& model, const std::filesystem::path& path, const Settings& settings,
          AtomicFiles& files) {
  std::ostream& out = files.create(path);
  if (initializer_bytes(model) <= settings.most_inner_bytes) {
    out << serialize(model, nullptr);
    return;
  }
  const std::filesystem::path beside = std::filesystem::path(path) += ".data";
  std::ostream& data = files.create(beside);
  const auto append = [&](std::string_view bytes) { data << bytes; };
  const ExternalData external{beside.filename().string(), append};
  out << serialize(model, &external);
}

}  // namespace

Feeds write_model(const exporting::Request& request, const Settings& settings, AtomicFiles& files,
                  exporting::Report& report) {
  int opset = request.opset == 0 ? kDefaultOpset : request.opset;
  if (opset < kOldestOpset || opset > kNewestOpset)
    fail("the opset must be from {} to {}, got {}", kOldestOpset, kNewestOpset, opset);
  const auto keeps = [&opset](const layers::Graph& graph, const layers::Node& node) {
    return has_own_form(graph, node, opset);
  };
  layers::Graph graph = layers::build_graph(request, {.keeps = keeps});
  Model model = translate(graph, opset, settings.shows_values);
  if (request.opset == 0 && has_straggler(model.graph)) {
    opset = kLastOpsetOfStragglers;
    graph = layers::build_graph(request, {.keeps = keeps});
    model = translate(graph, opset, settings.shows_values);
  }
  save(model, request.path, settings, files);
  report.notes = graph.notes;
  note_complex_ports(graph, report);
  return feeds_of(graph, request.examples);
}

void write(const exporting::Request& request, AtomicFiles& files, exporting::Report& report) {
  write_model(request, {}, files, report);
}

}  // namespace rl::onnx
