#include "call.h"

namespace relight::python {

std::vector<Keyword> keywords_of(const Value& dict) {
  std::vector<Keyword> keywords;
  for (const auto& [name, value] : dict.entries()) keywords.push_back({name.to_string(), value});
  return keywords;
}

Call::Call(const nb::tuple& args, const nb::dict& kwargs) {
  // All are read in one go, so that an array that is passed twice is one tensor.
  if (kwargs.empty()) {
    positional =
        args.size() == 1 ? std::vector{from_python(args[0], arrays)} : from_python(args, arrays).items();
    return;
  }
  const std::vector<Value> both = from_python(nb::make_tuple(args, kwargs), arrays).items();
  positional = both[0].items();
  keywords = keywords_of(both[1]);
}

}  // namespace relight::python
