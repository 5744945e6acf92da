#include "api/export/request.h"
#include "api/handles.h"
#include "base/convert.h"
#include "export/onnx/writer.h"
#include "relight/detail/export.h"

namespace relight::detail {

OnnxExport export_onnx(const Module& module, const std::filesystem::path& path, const ExportOptions& options,
                       bool shows_values, size_t most_inner_bytes) {
  return rl::api::guarded([&] {
    const auto lock = Access::owner(module)->lock();
    const rl::exporting::Request request = rl::api::export_request(module, path, options);
    rl::onnx::Settings settings{.shows_values = shows_values};
    if (most_inner_bytes > 0) settings.most_inner_bytes = most_inner_bytes;
    rl::AtomicFiles files(request.inputs);
    rl::exporting::Report report;
    OnnxExport written;
    for (const std::vector<rl::Tensor>& feeds : rl::onnx::write_model(request, settings, files, report)) {
      std::vector<Tensor>& copies = written.feeds.emplace_back();
      for (const rl::Tensor& feed : feeds)
        copies.push_back(
            rl::api::publish(rl::converted(feed, feed.dtype()), Access::owner(module)).to_tensor());
    }
    written.result = {files.commit(), std::move(report.notes)};
    return written;
  });
}

}  // namespace relight::detail
