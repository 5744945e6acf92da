#include "relight/detail/explain.h"

#include <nanobind/stl/string.h>

#include "call.h"

namespace relight::python {
namespace {

using namespace nb::literals;

std::string contents_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// `model` is a Module, a file's contents, or a tuple of a file's encoded path. It must outlive the result.
detail::Question question_of(nb::handle model, const std::string& method, nb::handle inputs) {
  detail::Question question{.method = method};
  if (nb::isinstance<nb::bytes>(model)) {
    const auto bytes = nb::borrow<nb::bytes>(model);
    question.model = std::as_bytes(std::span(bytes.c_str(), bytes.size()));
  } else if (nb::isinstance<nb::tuple>(model)) {
    question.model = std::filesystem::path(contents_of(nb::cast<nb::bytes>(model[0])));
  } else {
    question.model = nb::cast<Module>(model);
  }
  if (inputs.is_none()) return question;
  Call call(nb::cast<nb::tuple>(inputs[0]), nb::cast<nb::dict>(inputs[1]));
  question.arguments = std::move(call.positional);
  question.keywords = std::move(call.keywords);
  return question;
}

nb::tuple forms_of(const detail::Answer& answer) {
  return nb::make_tuple(decoded(answer.text), decoded(answer.json), decoded(answer.dot));
}

nb::tuple inspect(nb::handle model, const std::string& method, nb::handle inputs) {
  const detail::Question question = question_of(model, method, inputs);
  return forms_of(without_gil([&] { return detail::inspect(question); }));
}

nb::str code(nb::handle model, const std::string& name) {
  const detail::Question question = question_of(model, "", nb::none());
  return decoded(without_gil([&] { return detail::source_code(question, name); }));
}

nb::tuple graph(nb::handle model, const std::string& method, nb::handle inputs, const std::string& stage,
                const std::string& scope, bool check) {
  const detail::Question question = question_of(model, method, inputs);
  return forms_of(without_gil([&] { return detail::graph(question, stage, scope, check); }));
}

void report(nb::handle model, const std::string& method, nb::handle inputs, const nb::bytes& output) {
  const detail::Question question = question_of(model, method, inputs);
  const std::filesystem::path path = contents_of(output);
  without_gil([&] { detail::write_report(question, path); });
}

}  // namespace

void bind_explain(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("explain");
  module.def("inspect", inspect, "model"_a, "method"_a, "inputs"_a.none());
  module.def("code", code, "model"_a, "name"_a);
  module.def("graph", graph, "model"_a, "method"_a, "inputs"_a.none(), "stage"_a, "scope"_a, "check"_a);
  module.def("report", report, "model"_a, "method"_a, "inputs"_a.none(), "output"_a);
}

}  // namespace relight::python
