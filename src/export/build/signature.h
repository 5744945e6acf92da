// The graph's inputs, from what the examples have in common.
#pragma once

#include "export/build/evaluator.h"

namespace rl::layers {

class Signature {
 public:
  // Fills in the graph's parameters and its body's inputs.
  Signature(const exporting::Request& request, Evaluator& evaluator);

  // New stand-ins for the parameters, without the receiver.
  Values arguments();
  // The names of the inputs that were written since arguments() was called.
  std::vector<std::string> written_inputs() const;
  // Names the symbols that are inputs' sizes, once the graph lists them.
  void name_symbols(std::map<std::string, SizeSymbol>& by_provisional_name) const;

 private:
  Operand contents_of(const Values& seen, const std::string& name);
  Operand container_of(const Values& seen, const std::string& name);
  Operand tensor_input(const Values& seen, const std::string& name);
  Operand add_input(const Sketch& sketch, const std::string& name);
  Value stand_in(const Operand& operand);

  const exporting::Request& request_;
  Evaluator& evaluator_;
  std::map<std::string, std::pair<Dim, int64_t>> symbols_;  // by name, with the least value
  std::map<ValueId, Packing> packings_;
  std::set<std::string> names_;
  std::vector<std::pair<ValueId, Value>> memories_;
};

}  // namespace rl::layers
