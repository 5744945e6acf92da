// The records "graph" and "weights": a layer graph, and the safetensors file that it names.
#include <fstream>

#include "harness.h"

void fuzz::run(std::string_view input) {
  Records records = records_of(input);
  const std::filesystem::path graph = scratch_folder() / "seed.json";
  std::ofstream(graph, std::ios::binary) << records["graph"];
  std::ofstream(scratch_folder() / "seed.graph.safetensors", std::ios::binary) << records["weights"];
  exercise([&](const relight::Options& options) { return relight::load(graph, options); });
}
