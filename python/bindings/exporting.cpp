#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "relight/detail/export.h"
#include "values.h"

namespace relight::python {
namespace {

ExportOptions export_options(const nb::list& examples, decltype(ExportOptions::dynamic_dims) dynamic_dims,
                             decltype(ExportOptions::layouts) layouts, int opset) {
  ExportOptions options{
      .dynamic_dims = std::move(dynamic_dims), .layouts = std::move(layouts), .opset = opset};
  Arrays arrays = Arrays::Numpy;
  for (const nb::handle example : examples) {
    options.examples.push_back(from_python(example[0], arrays).items());
    std::vector<Keyword>& keywords = options.keywords.emplace_back();
    for (const auto& [name, value] : nb::cast<nb::dict>(example[1]))
      keywords.push_back({nb::cast<std::string>(name), from_python(value, arrays)});
  }
  return options;
}

nb::list notes_of(const ExportResult& result) {
  nb::list notes;
  for (const std::string& note : result.notes) notes.append(decoded(note));
  return notes;
}

nb::tuple write(const Module& module, const std::filesystem::path& path, const ExportOptions& options) {
  const ExportResult result = without_gil([&] { return export_model(module, path, options); });
  return nb::make_tuple(result.files, notes_of(result));
}

nb::tuple write_onnx(const Module& module, const std::filesystem::path& path, const ExportOptions& options,
                     bool shows_values, size_t most_inner_bytes) {
  const detail::OnnxExport written =
      without_gil([&] { return detail::export_onnx(module, path, options, shows_values, most_inner_bytes); });
  nb::list feeds;
  for (const std::vector<Tensor>& example : written.feeds) {
    nb::list arrays;
    for (const Tensor& input : example) arrays.append(to_numpy(input, true));
    feeds.append(arrays);
  }
  return nb::make_tuple(written.result.files, notes_of(written.result), feeds);
}

}  // namespace

void bind_exporting(nb::module_& module) {
  nb::module_ exporting = module.def_submodule("exporting");
  // NOLINTNEXTLINE(bugprone-unused-raii): constructing it registers the class.
  nb::class_<ExportOptions>(exporting, "Options");
  exporting.def("options", export_options);
  exporting.def("write", write);
  exporting.def("write_onnx", write_onnx);
  exporting.def("check_path", detail::check_export_path, WithoutGil());
  exporting.def("install", detail::install_export, WithoutGil());
}

}  // namespace relight::python
