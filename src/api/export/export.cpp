#include "api/arguments.h"
#include "api/export/request.h"
#include "frontend/script/compiler.h"

namespace rl::api {
namespace {

const ir::Function* entry_method(const Receiver& receiver) {
  const std::lock_guard lock(receiver.model->unit->mutex());
  const ir::Function* with_hooks = script::call_method_of(receiver.type());
  return with_hooks ? with_hooks : receiver.type().find_method("forward");
}

}  // namespace

exporting::Request export_request(const relight::Module& module, const std::filesystem::path& path,
                                  const relight::ExportOptions& options) {
  const Receiver& receiver = *Access::owner(module);
  exporting::Request request{.unit = receiver.model->unit,
                             .module = receiver.object,
                             .method = entry_method(receiver),
                             .dynamic_dims = options.dynamic_dims,
                             .layouts = options.layouts,
                             .opset = options.opset,
                             .threads = receiver.model->options.threads,
                             .path = path,
                             .inputs = receiver.model->files};
  if (options.keywords.size() > options.examples.size())
    fail("there are keywords for {} examples, but only {} examples", options.keywords.size(),
         options.examples.size());
  for (const std::vector<relight::Value>& example : options.examples) {
    std::span<const relight::Keyword> keywords;
    if (request.examples.size() < options.keywords.size())
      keywords = options.keywords[request.examples.size()];
    if (!request.method) request.method = &require_method(*request.unit, receiver.type(), "forward");
    try {
      const Arguments arguments(receiver, request.method->schema(), example, keywords);
      request.examples.emplace_back(arguments.values().begin() + 1, arguments.values().end());
    } catch (const Error& error) {
      fail("example {}: {}", request.examples.size() + 1, error.what());
    }
  }
  return request;
}

}  // namespace rl::api

namespace relight {

ExportResult export_model(const Module& module, const std::filesystem::path& path,
                          const ExportOptions& options) {
  return rl::api::guarded([&] {
    const auto lock = detail::Access::owner(module)->lock();
    rl::exporting::Report report =
        rl::exporting::export_model(rl::api::export_request(module, path, options));
    return ExportResult{std::move(report.files), std::move(report.notes), report.checked};
  });
}

}  // namespace relight
