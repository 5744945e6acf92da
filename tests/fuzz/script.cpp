// TorchScript source, compiled and run.
#include "harness.h"

void fuzz::run(std::string_view input) {
  exercise([&](const relight::Options& options) {
    const relight::Module model("m", options, {{"count", 0}});
    model.define(input);
    return model;
  });
}
