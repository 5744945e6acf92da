#include "export/export.h"

#include "base/error.h"
#include "export/json.h"
#include "export/onnx/writer.h"
#include "export/pytorch/source.h"

namespace rl::exporting {
namespace {

struct Format {
  std::string_view extension;
  Writer write;
};

const std::vector<Format>& formats() {
  static const std::vector<Format> all = {
      // One line for each target.
      {".py", pytorch::write_source},
      {".json", layers::write_json},
      {".onnx", onnx::write},
  };
  return all;
}

const Format& format_for(const std::filesystem::path& path) {
  const auto found = std::ranges::find(formats(), path.extension().string(), &Format::extension);
  if (found != formats().end()) return *found;
  fail("cannot tell the format of {}: expected a name that ends in one of {}", path.string(),
       join(formats(), ", ", [](const Format& format) { return std::string(format.extension); }));
}

}  // namespace

Report export_model(const Request& request) {
  const Format& format = format_for(request.path);
  if (request.opset != 0 && format.extension != ".onnx") fail("an opset applies only to ONNX");
  if (!request.layouts.empty() && format.extension == ".py") fail("layouts do not apply to PyTorch source");
  AtomicFiles files(request.inputs);
  files.check(request.path);
  Report report;
  format.write(request, files, report);
  report.files = files.commit();
  return report;
}

}  // namespace rl::exporting
