#include "relight/detail/pickling.h"

#include "call.h"

namespace relight::python {
namespace {

nb::tuple pickled_parts(const Module& module) {
  const detail::Pickled pickled = without_gil([&] { return detail::pickled(module); });
  nb::dict records;
  for (const auto& [name, contents] : pickled.records)
    records[decoded(name)] = nb::bytes(contents.data(), contents.size());
  nb::list buffers;
  for (const Tensor& buffer : pickled.buffers) buffers.append(nb::bytes(buffer.raw_data(), buffer.numel()));
  return nb::make_tuple(records, buffers, to_python(pickled.state, Arrays::Numpy), pickled.options.threads,
                        pickled.options.optimize, pickled.has_fallback);
}

Module from_parts(const nb::bytes& archive, const nb::list& buffers, nb::handle state, int threads,
                  bool optimize, nb::handle fallback) {
  Arrays arrays = Arrays::Numpy;
  std::vector<Tensor> tensors;
  for (const nb::handle buffer : buffers) tensors.push_back(from_python(buffer, arrays).to_tensor());
  const Value rows = from_python(state, arrays);
  const detail::Resolver resolver = resolver_of(fallback);
  const auto zip = std::as_bytes(std::span(archive.c_str(), archive.size()));
  return without_gil([&] { return detail::unpickled(zip, tensors, rows, {threads, optimize}, resolver); });
}

}  // namespace

void bind_pickling(nb::module_& module) {
  module.def("pickled", pickled_parts);
  module.def("unpickled", from_parts, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
}

}  // namespace relight::python
