#pragma once

#include <memory>
#include <optional>

#include "ir/parser.h"
#include "ir/scanner.h"

namespace rl::ir {

// Reads the types, sizes and constants of the IR's text form.
class TermParser {
 public:
  // `shapes` is made when the first symbol appears.
  TermParser(Scanner& scanner, const ParseOptions& options, std::shared_ptr<ShapeContext>& shapes)
      : scanner_(scanner), options_(options), shapes_(shapes) {}

  TypePtr type();
  Value value();

 private:
  TypePtr bare_type();
  TypePtr class_type(const std::string& name);
  Types types(std::optional<size_t> count = std::nullopt);
  TensorSpec spec(DType dtype);
  std::optional<DType> accept_dtype();

  Dim sum();
  Dim product();
  Dim factor();
  size_t slot(uint64_t number);

  Value named_value();
  Value number();
  Values values(std::string_view close);
  Value dict();
  Tensor tensor(DType dtype);

  Scanner& scanner_;
  const ParseOptions& options_;
  std::shared_ptr<ShapeContext>& shapes_;
};

}  // namespace rl::ir
