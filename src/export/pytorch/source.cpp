#include "export/pytorch/source.h"

#include <ostream>

#include "base/error.h"
#include "export/pytorch/instances.h"
#include "export/pytorch/layout.h"

namespace rl::pytorch {
namespace {

using Names = std::set<std::string>;

// The first parts of the dotted names that a statement uses.
void add_globals(Stmt stmt, Names& names) {
  replace_in(stmt, [](const ExprPtr& expr) { return is_left_out(expr) ? literal("") : nullptr; });
  visit(stmt, [&](const Expr& expr) {
    if (expr.is(Expr::Kind::Global, "torch.ops.torchvision")) names.insert("torchvision");
    if (expr.is(Expr::Kind::Global)) names.insert(expr.text.substr(0, expr.text.find('.')));
    if (!expr.is(Expr::Kind::Literal)) return;
    if (expr.text.starts_with("torch.")) names.insert("torch");
    if (is_among(expr.text, "math.inf -math.inf math.nan")) names.insert("math");
  });
}

// Leaves out the functions and classes that only code which was itself left out has named.
Stmts used_definitions(const Stmts& definitions, Names& names) {
  std::vector<bool> is_used(definitions.size());
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (size_t i = 0; i < definitions.size(); ++i) {
      const ExprPtr& head = definitions[i].value;
      if (is_used[i] || !names.contains(head->parts.empty() ? head->text : head->parts[0]->text)) continue;
      is_used[i] = has_grown = true;
      add_globals(definitions[i], names);
    }
  }
  Stmts used;
  for (size_t i = 0; i < definitions.size(); ++i) {
    if (is_used[i]) used.push_back(definitions[i]);
  }
  return used;
}

std::string imports(const Names& names) {
  const auto line = [&](const char* name, const char* statement) {
    return names.contains(name) ? text("{}\n", statement) : "";
  };
  const auto from = [&](const char* package, std::vector<std::string> wanted) {
    std::erase_if(wanted, [&](const std::string& name) { return !names.contains(name); });
    return wanted.empty() ? "" : text("from {} import {}\n", package, join(wanted, ", ", std::identity()));
  };
  return line("math", "import math") + from("collections", {"OrderedDict"}) + from("enum", {"Enum"}) +
         from("pathlib", {"Path"}) + from("typing", {"Any", "NamedTuple"}) + "\n" +
         line("torch", "import torch") + line("F", "import torch.nn.functional as F") +
         line("torchvision", "import torchvision  # noqa: F401 (it registers its operators)") +
         from("safetensors.torch", {"load_file"}) + from("torch", {"Tensor", "nn"});
}

Stmts loading(const Construction& construction) {
  const ExprPtr model = global("model");
  const ExprPtr path =
      method_call(call("Path", {global("__file__")}), "with_suffix", {literal("\".safetensors\"")});
  const ExprPtr weights = call("load_file", {path});
  if (construction.is_state_dict) return {evaluation(method_call(model, "load_state_dict", {weights}))};
  // The file also has tensors that are not in the state dict, and has tied ones once.
  const auto all = [&](const char* method) {
    return method_call(model, method, {keyword("remove_duplicate", literal("False"))});
  };
  const ExprPtr target = attribute(subscript(named("tensors"), {named("name")}), "data");
  return {assignment(named("weights"), weights),
          assignment(named("tensors"), call("dict", {all("named_parameters")})),
          evaluation(method_call(named("tensors"), "update", {all("named_buffers")})),
          {.kind = Stmt::Kind::For,
           .value = method_call(named("weights"), "items"),
           .target = tuple_of({named("name"), named("saved")}),
           .body = {evaluation(method_call(target, "copy_", {named("saved")}))}}};
}

Stmt load_function(const Construction& construction) {
  Stmt load{Stmt::Kind::Def, call(literal("load")), construction.root->parts[0]};
  load.body.push_back(assignment(global("model"), construction.root));
  for (const Stmts& part : {construction.ties, loading(construction), construction.modes}) {
    load.body.insert(load.body.end(), part.begin(), part.end());
  }
  const bool ends_with_mode = construction.modes.size() == 1;
  if (ends_with_mode) load.body.pop_back();
  load.body.push_back({Stmt::Kind::Return, ends_with_mode ? construction.modes[0].value : global("model")});
  return load;
}

// Weights are tied in the model's own constructor, where it has one.
void move_ties(Construction& construction) {
  if (!construction.root->is(Expr::Kind::Instance)) return;
  for (Stmt& tie : std::exchange(construction.ties, {})) {
    replace_in(tie, [](const ExprPtr& expr) {
      return expr->is(Expr::Kind::Global, "model") ? global("self") : nullptr;
    });
    construction.instances.back().setup.push_back(std::move(tie));
  }
}

}  // namespace

Source to_source(ir::Unit& unit, const Value& module) {
  Program program(unit, module.object());
  Construction construction = construct(program, module.object());
  move_ties(construction);
  Stmts main = merge_classes(program, std::move(construction.instances), construction.root);
  main.push_back(load_function(construction));
  Names names;
  for (const Stmt& stmt : main) add_globals(stmt, names);
  const Stmts supporting = used_definitions(program.definitions(), names);
  if (names.contains("DTYPES")) names.insert("torch");
  if (names.contains("tensor_str")) names.insert({"torch", "Tensor"});

  std::string source =
      "\"\"\"A model exported by Relight. load() gives it with its weights.\"\"\"\n\n" + imports(names);
  if (names.contains("DTYPES")) source += text("\n{}", helper_source("DTYPES"));
  for (const std::string& name : names) {
    if (helper_source(name).starts_with("def ")) source += text("\n\n{}", helper_source(name));
  }
  for (const Stmt& stmt : supporting) source += "\n\n" + lay_out(stmt);
  for (const Stmt& stmt : main) source += "\n\n" + lay_out(stmt);
  return {std::move(source), std::move(construction.tensors)};
}

void write_source(const exporting::Request& request, AtomicFiles& files, exporting::Report& /*report*/) {
  const std::filesystem::path weights = std::filesystem::path(request.path).replace_extension(".safetensors");
  files.check(weights);
  const Source source = to_source(*request.unit, request.module);
  files.create(request.path) << source.text;
  exporting::write_safetensors(files.create(weights), source.tensors, {{"format", "pt"}});
}

}  // namespace rl::pytorch
