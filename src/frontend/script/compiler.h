// The TorchScript compiler: source text to classes, functions and graphs.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ir/unit.h"

namespace rl::script {

// What an archive's code needs from the rest of the archive. Functions keep a copy of it, and use it when
// they are first compiled.
struct ArchiveContext {
  // Some operators' meanings changed with it.
  int64_t version = 0;
  // The value of CONSTANTS.cN. Throws if there is none.
  std::function<Value(size_t index)> constant;
  // May be empty. Gives the nodes of a method, such as "__torch__.Net.forward", the calls that freezing
  // inlined.
  std::function<void(const std::string& method, ir::Graph& graph)> restore_frames;
};

// Adds the methods in `source` to a class, and compiles them at once. They may call each other in any
// order. After an error the class is unchanged.
void define_methods(ir::Unit& unit, ir::ClassType& owner, std::shared_ptr<const ir::Source> source);

// Adds the classes and functions of one code file of an archive: `qualifier` is "__torch__.a.b" for
// code/__torch__/a/b.py. Call it once for each file, and mark the file as imported first: it asks the unit
// for the classes that fields and signatures name, which may lead back here. Bodies are compiled on first
// use. Classes under __torch__.torch.classes have no source; see native_class().
void import_source(ir::Unit& unit, const std::string& qualifier, std::shared_ptr<const ir::Source> source,
                   const ArchiveContext& archive);

// The methods in a code file of the `model.json` layout, which are not inside a class.
void import_methods(ir::Unit& unit, ir::ClassType& owner, std::shared_ptr<const ir::Source> source,
                    const ArchiveContext& archive);

// The method that runs when a module is called: `forward`, wrapped in the module's hooks if it has any.
const ir::Function* call_method_of(const ir::ClassType& module);

// For a name under __torch__.torch.classes, the unit's Native class, added if need be. Otherwise null.
ir::ClassType* native_class(ir::Unit& unit, const std::string& qualified_name);

// A composite operator's function. `body` is the body of a `def` with the schema's parameters, at any
// indentation; several results come back as a tuple. It is compiled on first use.
std::unique_ptr<ir::Function> compile_body(ir::Unit& unit, const ir::Schema& schema, std::string_view body);

// Reads an annotation such as "Dict[str, Optional[Tensor]]" or "__torch__.a.Net".
ir::TypePtr parse_type(ir::Unit& unit, std::string_view annotation);

}  // namespace rl::script
