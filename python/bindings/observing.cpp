#include <nanobind/stl/optional.h>

#include "call.h"
#include "relight/detail/observe.h"

namespace relight::python {
namespace {

using namespace nb::literals;

std::string text_of(nb::handle text) {
  Arrays arrays = Arrays::Numpy;
  return from_python(text, arrays).to_string();
}

Tap make_tap(const Method& method, const nb::tuple& patterns, nb::handle until) {
  std::vector<std::string> texts;
  for (const nb::handle pattern : patterns) texts.push_back(text_of(pattern));
  const std::optional<std::string> end = until.is_none() ? std::nullopt : std::optional(text_of(until));
  return without_gil([&] { return Tap(method, texts, end); });
}

nb::tuple call_tap(const Tap& tap, const nb::args& args, const nb::kwargs& kwargs) {
  const Call call(args, kwargs);
  const Tapped tapped = without_gil([&] { return tap(call.positional, call.keywords); });
  nb::dict outputs;
  for (const auto& [path, value] : tapped.outputs)
    outputs.attr("setdefault")(decoded(path), nb::list()).attr("append")(to_python(value, call.arrays));
  return nb::make_tuple(to_python(tapped.result, call.arrays), outputs);
}

nb::tuple profile(const Method& method, const nb::tuple& args, const nb::dict& kwargs, double seconds) {
  const Call call(args, kwargs);
  const auto report =
      without_gil([&] { return detail::profile(method, call.positional, call.keywords, seconds); });
  return nb::make_tuple(decoded(report.text), decoded(report.json), decoded(report.chrome_trace));
}

void save_trace(const Method& method, const nb::str& trace, const nb::bytes& path) {
  detail::save_trace(method, text_of(trace), std::string(path.c_str(), path.size()));
}

nb::tuple compare(const Method& first, const std::optional<Method>& second, const nb::tuple& args,
                  const nb::dict& kwargs, double rtol, double atol) {
  const Call call(args, kwargs);
  const auto report = without_gil([&] {
    return detail::compare(first, second ? &*second : nullptr, call.positional, call.keywords, {rtol, atol});
  });
  return nb::make_tuple(decoded(report.text), decoded(report.json));
}

}  // namespace

void bind_observing(nb::module_& module) {
  nb::module_ observing = module.def_submodule("observing");
  nb::class_<Tap>(observing, "Tap", "A method that also gives what chosen modules return.")
      .def("__call__", call_tap,
           "Gives the result, and for each tapped path a list with the output of each call.");
  observing.def("tap", make_tap, "method"_a, "patterns"_a, "until"_a.none());
  observing.def("profile", profile);
  observing.def("save_trace", save_trace);
  observing.def("compare", compare, "first"_a, "second"_a.none(), "args"_a, "kwargs"_a, "rtol"_a, "atol"_a);
}

}  // namespace relight::python
