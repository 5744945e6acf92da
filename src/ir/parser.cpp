#include "ir/parser.h"

#include <charconv>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "ir/term_parser.h"
#include "ir/text_syntax.h"

namespace rl::ir {
namespace {

constexpr uint32_t kLastColumn = 1 << 20;

struct Definition {
  std::string name;
  TypePtr type;
};

// Removes ":12" from the end.
std::optional<uint32_t> pop_number(std::string& location) {
  const size_t colon = location.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  uint32_t number = 0;
  const char* const last = location.data() + location.size();
  const auto [end, error] = std::from_chars(location.data() + colon + 1, last, number);
  if (error != std::errc() || end != last) return std::nullopt;
  location.resize(colon);
  return number;
}

class GraphParser {
 public:
  GraphParser(std::string_view text, const ParseOptions& options, Graph& graph)
      : scanner_(text),
        terms_(scanner_, options, graph.shapes),
        options_(options),
        graph_(graph),
        builder_(graph) {}

  void parse() {
    try {
      scanner_.expect("graph");
      block(graph_.body(), "return");
      if (!scanner_.at_end()) scanner_.refuse("expected the end of the text");
    } catch (Error& error) {
      error.locate("", Origin{nullptr, scanner_.here()}.place());
      throw;
    }
  }

 private:
  // From the list of inputs to the list of outputs.
  void block(Block& block, std::string_view terminator) {
    const Scanner::Nesting nesting(scanner_);
    const size_t outer_names = visible_.size();
    scanner_.expect("(");
    scanner_.list(")", [&] {
      const Definition input = definition();
      define(input.name, graph_.add_input(block, input.type));
    });
    scanner_.expect(":");
    while (!scanner_.accept(terminator)) node(block);
    block.outputs = uses();
    for (; visible_.size() > outer_names; visible_.pop_back()) vars_.erase(visible_.back());
  }

  void node(Block& parent) {
    const SourceRange start = scanner_.here();
    std::vector<Definition> outputs;
    if (scanner_.peek() == '%') scanner_.list("=", [&] { outputs.push_back(definition()); });
    if (outputs.empty()) scanner_.accept("=");  // as PyTorch prints a node without outputs
    const Symbol node_kind = kind();
    std::vector<Attribute> attributes;
    if (scanner_.accept("[")) scanner_.list("]", [&] { attributes.push_back(attribute()); });
    Vars inputs = uses();

    builder_.block = &parent;
    builder_.origin = scanner_.accept_on_line("#") ? origin() : Origin{nullptr, start};
    Node& made = *builder_.add(node_kind, std::move(inputs));
    made.attributes = std::move(attributes);
    while (scanner_.accept(text("block{}", made.blocks.size()))) {
      block(*made.blocks.emplace_back(graph_.new_block()), "->");
    }
    for (const Definition& output : outputs) define(output.name, graph_.add_output(made, output.type));
    if (options_.find_schema) made.schema = options_.find_schema(made);
  }

  Symbol kind() {
    if (scanner_.peek() == '"') return Symbol(scanner_.string());
    const std::string_view name = scanner_.run([](char c) { return is_word_character(c) || c == ':'; });
    if (name.find("::") == std::string_view::npos) {
      scanner_.refuse("expected a node, such as %y : Tensor = aten::relu(%x), or the block's outputs");
    }
    return Symbol(name);
  }

  Attribute attribute() {
    const Symbol name(scanner_.name());
    if (scanner_.accept(":")) return {name, terms_.type()};
    scanner_.expect("=");
    return {name, terms_.value()};
  }

  Origin origin() {
    Origin result;
    bool has_scope = scanner_.accept_on_line("in ");
    if (!has_scope) {
      result.range = location();
      has_scope = scanner_.accept_on_line("in ");
    }
    if (has_scope) {
      const std::string path = scanner_.name();
      std::shared_ptr<const Frame>& frame = frames_[path];
      if (!frame) frame = std::make_shared<const Frame>(Frame{.path = path});
      result.frame = frame;
    }
    if (!scanner_.at_line_end()) scanner_.refuse("expected the end of the line after an origin");
    return result;
  }

  // The source is a blank line, just long enough to have the column.
  SourceRange location() {
    std::string file = scanner_.peek() == '"' ? scanner_.string() : std::string();
    file += scanner_.run([](char c) { return c > ' '; });
    const std::optional<uint32_t> column = pop_number(file);
    const std::optional<uint32_t> line = pop_number(file);
    if (!line || !column || *column > kLastColumn)
      scanner_.refuse("expected a location, such as model.py:3:10");
    std::shared_ptr<Source>& source = lines_[{file, *line}];
    if (!source) source = std::make_shared<Source>(Source{file, "", *line});
    if (source->text.size() < *column) source->text.resize(*column, ' ');
    return {source, *column, *column};
  }

  std::string var_name() {
    scanner_.expect("%");
    return scanner_.name();
  }

  Definition definition() {
    std::string name = var_name();
    scanner_.expect(":");
    return {std::move(name), terms_.type()};
  }

  void define(const std::string& name, Var* var) {
    if (!vars_.try_emplace(name, var).second) scanner_.refuse(text("%{} is defined twice", name));
    visible_.push_back(name);
    if (!is_number(name)) var->name = name;
  }

  Vars uses() {
    Vars vars;
    scanner_.expect("(");
    scanner_.list(")", [&] {
      const std::string name = var_name();
      const auto found = vars_.find(name);
      if (found == vars_.end()) scanner_.refuse(text("%{} is not defined here", name));
      vars.push_back(found->second);
    });
    return vars;
  }

  Scanner scanner_;
  TermParser terms_;
  const ParseOptions& options_;
  Graph& graph_;
  Builder builder_;
  std::unordered_map<std::string, Var*> vars_;
  std::vector<std::string> visible_;  // in the order of definition
  std::map<std::string, std::shared_ptr<const Frame>> frames_;
  std::map<std::pair<std::string, uint32_t>, std::shared_ptr<Source>> lines_;
};

}  // namespace

std::unique_ptr<Graph> parse_graph(std::string_view text, const ParseOptions& options) {
  auto graph = std::make_unique<Graph>();
  parse_into(*graph, text, options);
  return graph;
}

void parse_into(Graph& graph, std::string_view text, const ParseOptions& options) {
  GraphParser(text, options, graph).parse();
}

}  // namespace rl::ir
