// What the fuzz targets share.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "relight/relight.h"

namespace fuzz {

// Each target defines this. It runs under a timeout and a memory limit, and may throw our errors.
void run(std::string_view input);

// Swallows an error that names the input's fault. Aborts on one that names ours.
void attempt(const std::function<void()>& action);

using Records = std::map<std::string, std::string>;

// A zip's checksums and offsets would stop nearly every mutation, so an input is the records alone: each is a
// name, a newline and the contents, and ends with "\n--record--\n".
Records records_of(std::string_view input);
std::string zipped(const Records& records);

// Calls the first few methods in both tiers, with arguments of their types.
void exercise(const std::function<relight::Module(const relight::Options&)>& make);
// Inspects an archive, and exercises its model.
void exercise_archive(std::string_view bytes);

// An empty folder that lasts as long as the process.
const std::filesystem::path& scratch_folder();

}  // namespace fuzz
