#include "frontend/pt2/forward.h"

#include <algorithm>

#include "frontend/pt2/graphs.h"
#include "frontend/pt2/modules.h"
#include "frontend/pt2/rewrites.h"

namespace rl::pt2 {
namespace {

using Form = Tree::Form;

// What a caller passes, and how it becomes the graph's flat inputs.
struct Signature {
  explicit Signature(const Json& graph_module);

  ir::Schema schema(const ir::ClassType& owner) const;
  Tree guard_scope() const;

  const Json& recorded;
  Tree parameters{.form = Form::Dict};  // by name
  size_t positional_count = 0;
  std::vector<const Json*> leaves;  // the graph's inputs that are no weights
  ir::Types leaf_types;
};

const Json& top_signature(const Json& graph_module) {
  for (const Json& entry : list_of(graph_module.at("module_call_graph"))) {
    if (string_of(entry.at("fqn")).empty()) return entry.at("signature");
  }
  malformed("it has no signature");
}

Signature::Signature(const Json& graph_module) : recorded(top_signature(graph_module)) {
  const Tree both = read_tree(recorded.at("in_spec"), graph_module);
  if (both.children.size() != 2 || both.children[0].form != Form::Tuple ||
      both.children[1].form != Form::Dict) {
    malformed("its arguments are not a tuple and a dict");
  }
  parameters.children = both.children[0].children;
  positional_count = parameters.children.size();
  const Json* names = find(recorded, "forward_arg_names");
  for (size_t i = 0; i < positional_count; ++i) {
    parameters.keys.emplace_back(names && i < names->size() ? string_of(names->at(i)) : text("arg{}", i));
  }
  const Tree& keywords = both.children[1];
  parameters.keys.insert(parameters.keys.end(), keywords.keys.begin(), keywords.keys.end());
  parameters.children.insert(parameters.children.end(), keywords.children.begin(), keywords.children.end());

  const Json::array_t& specs = list_of(graph_module.at("signature").at("input_specs"));
  for (size_t i = 0; i < specs.size(); ++i) {
    if (weight_path(Choice(specs[i]))) continue;
    if (specs[i].contains("token"))
      fail("the exported program passes effect tokens, which are not supported");
    const Json& input = *leaves.emplace_back(&graph_module.at("graph").at("inputs").at(i));
    leaf_types.push_back(name_of(input) ? declared_type(input) : Names().operand(input).type());
  }
  if (leaves.size() != parameters.leaf_count()) {
    malformed("its graph has {} inputs for {} arguments", leaves.size(), parameters.leaf_count());
  }
}

ir::Schema Signature::schema(const ir::ClassType& owner) const {
  ir::Schema result{.name = "forward", .parameters = {{"self", ir::Type::of_class(owner)}}};
  for (size_t i = 0; i < parameters.keys.size(); ++i) {
    const ir::TypePtr type = argument_type(parameters.children[i], leaf_types);
    result.parameters.push_back(
        {.name = parameters.keys[i].string(),
         .type = type,
         .default_value = type->is(Kind::None) ? std::optional(Value()) : std::nullopt,
         .keyword_only = i >= positional_count});
  }
  return result;
}

// Guards also know the flat list, and the tuple `args` behind the parameters args_0, args_1...
Tree Signature::guard_scope() const {
  Tree scope = parameters;
  const auto add = [&](const std::string& name, Tree tree) {
    scope.keys.emplace_back(name);
    scope.children.push_back(std::move(tree));
  };
  Tree flat{.form = Form::Tuple};
  for (size_t i = 0; i < leaves.size(); ++i) flat.children.push_back({.index = i});
  add("flat_args", std::move(flat));
  for (size_t i = positional_count; i-- > 0;) {
    const std::string& name = parameters.keys[i].string();
    if (!name.ends_with("_0")) continue;
    const auto rest = std::span(parameters.children).subspan(i, positional_count - i);
    add(name.substr(0, name.size() - 2), {.form = Form::Tuple, .children = {rest.begin(), rest.end()}});
    break;
  }
  return scope;
}

class ForwardLowering {
 public:
  ForwardLowering(ir::Unit& unit, const ir::ClassType& owner, const Json& program, const Signature& signature,
                  ir::Graph& graph)
      : unit_(unit),
        program_(program),
        graph_module_(program.at("graph_module")),
        graph_(graph_module_.at("graph")),
        signature_(signature),
        emitter_(graph, unit.fallback.get()),
        origins_(owner.short_name()),
        assumptions_(emitter_) {
    emitter_.origin = origins_.of_program();
    for (const ir::Parameter& parameter : signature.schema(owner).parameters) {
      graph.add_input(graph.body(), parameter.type, parameter.name);
    }
    attributes_[""] = graph.body().inputs[0];
  }

  void run() {
    ir::Block& body = emitter_.graph.body();
    emitter_.require(
        emitter_.apply("aten::__not__", {attribute("training")}),
        {"an exported program cannot be put in training mode: it keeps the mode that it was exported in"});
    const std::vector<Leaf> arguments = flat_arguments();
    check(arguments);
    const Vars outputs = lower_graph(graph_, graph_inputs(arguments), {emitter_, origins_, assumptions_});
    let_views_copy(body);
    drop_unread_indices(body, outputs);
    const Vars results = write_back(outputs, arguments);
    const Tree tree = read_tree(signature_.recorded.at("out_spec"), graph_module_);
    if (tree.leaf_count() != results.size()) {
      malformed("its graph has {} outputs for {} results", results.size(), tree.leaf_count());
    }
    body.outputs = {unflatten(emitter_, unit_, tree, results)};
  }

 private:
  Var* attribute(const std::string& path) {
    if (const auto found = attributes_.find(path); found != attributes_.end()) return found->second;
    const auto [owner, name] = split_path(path);
    Var* value = emitter_.attribute(attribute(owner), name);
    return attributes_[path] = value;
  }

  std::vector<Leaf> flat_arguments() {
    std::vector<Leaf> leaves(signature_.leaves.size());
    const Vars& inputs = emitter_.graph.body().inputs;
    for (size_t i = 1; i < inputs.size(); ++i) {
      flatten(emitter_, signature_.parameters.children[i - 1], {inputs[i]->name, inputs[i]},
              signature_.leaf_types, leaves);
    }
    return leaves;
  }

  void check(const std::vector<Leaf>& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Json& input = *signature_.leaves[i];
      const std::string* name = name_of(input);
      if (!name) {
        assumptions_.expect_constant(arguments[i], Names().operand(input).literal);
      } else if (input.contains("as_tensor")) {
        assumptions_.expect_tensor(arguments[i], graph_.at("tensor_values").at(*name));
      } else if (input.contains("as_sym_int")) {
        assumptions_.expect_int(arguments[i], graph_.at("sym_int_values").at(*name));
      }
    }
    assumptions_.check_sizes(program_.at("range_constraints"));
    const Json* guards = find(program_, "guards_code");
    if (!guards) return;
    const Tree scope = signature_.guard_scope();
    for (const Json& guard : list_of(*guards)) assumptions_.check_guard(string_of(guard), scope, arguments);
  }

  Vars graph_inputs(const std::vector<Leaf>& arguments) {
    Vars inputs;
    auto argument = arguments.begin();
    for (const Json& spec : list_of(graph_module_.at("signature").at("input_specs"))) {
      const std::string* path = weight_path(Choice(spec));
      inputs.push_back(path ? attribute(*path) : argument++->var);
    }
    return inputs;
  }

  Var* argument_named(const std::string& name, const std::vector<Leaf>& arguments) const {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string* own = name_of(*signature_.leaves[i]);
      if (own && *own == name) return arguments[i].var;
    }
    malformed("it writes to the input {}, which is not there", quote(name));
  }

  // What an output is written to. Null for a result.
  Var* target_of(const Choice& output, const std::vector<Leaf>& arguments) {
    const std::string_view tag = output.tag;
    if (tag == "user_output" || tag == "loss_output") return nullptr;
    if (!tag.ends_with("_mutation"))
      fail("the exported program has an output of the kind {}, which is not supported", quote(tag));
    const std::string& name = string_of(output.value.at(text("{}_name", tag.substr(0, tag.rfind('_')))));
    return tag == "user_input_mutation" ? argument_named(name, arguments) : attribute(name);
  }

  // A graph without writes gives the new contents of buffers and inputs as outputs. Returns the other
  // outputs.
  Vars write_back(Vars outputs, const std::vector<Leaf>& arguments) {
    const Json::array_t& specs = list_of(graph_module_.at("signature").at("output_specs"));
    if (specs.size() != outputs.size())
      malformed("it describes {} of {} outputs", specs.size(), outputs.size());
    Vars targets;
    for (const Json& spec : specs) targets.push_back(target_of(Choice(spec), arguments));
    // An output may be a target's old contents, as in a delay line, and must be taken before any write.
    const std::unordered_set<const Var*> overwritten = views_of(emitter_.graph.body(), targets);
    for (Var*& output : outputs) {
      if (overwritten.contains(output) && output->type->is(Kind::Tensor))
        output = emitter_.apply("aten::clone", {output});
    }
    Vars results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (targets[i]) {
        emitter_.apply("aten::copy_", {targets[i], outputs[i]});
      } else {
        results.push_back(outputs[i]);
      }
    }
    return results;
  }

  ir::Unit& unit_;
  const Json& program_;
  const Json& graph_module_;
  const Json& graph_;
  const Signature& signature_;
  Emitter emitter_;
  Origins origins_;
  Assumptions assumptions_;
  std::map<std::string, Var*> attributes_;  // by path
};

}  // namespace

void add_forward(ir::Unit& unit, ir::ClassType& owner, const Json& program) {
  const Signature signature(program.at("graph_module"));
  const auto lower = [&](ir::Graph& graph) { ForwardLowering(unit, owner, program, signature, graph).run(); };
  // A function that has its graph never calls `lower` again.
  owner.add_method(std::make_unique<ir::Function>(unit, signature.schema(owner), lower)).graph();
}

}  // namespace rl::pt2
