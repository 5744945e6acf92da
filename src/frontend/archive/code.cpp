#include "frontend/archive/code.h"

#include <algorithm>

#include "base/budget.h"
#include "base/limits.h"
#include "frontend/archive/debug_records.h"
#include "frontend/script/compiler.h"

namespace rl::archive {

Code& Code::attach(ir::Unit& unit, int64_t version) {
  const auto code = std::make_shared<Code>();
  code->version_ = version;
  unit.set_importer([code](ir::Unit& asker, const std::string& name) { code->import(asker, name); });
  return *code;
}

void Code::add_files(Zip& zip, std::string_view folder) {
  constexpr std::string_view kEnding = ".py";
  for (const auto& [name, entry] : zip.entries()) {
    if (!name.starts_with(folder) || !name.ends_with(kEnding)) continue;
    std::string qualifier = name.substr(folder.size(), name.size() - folder.size() - kEnding.size());
    std::ranges::replace(qualifier, '/', '.');
    add_file(qualifier, read_source(zip, name, name + ".debug_pkl"));
  }
  restore_frames_ = read_call_stacks(zip);
}

void Code::add_file(const std::string& qualifier, std::shared_ptr<const ir::Source> source) {
  const size_t bytes = bytes_ + source->text.size();
  if (bytes > limits::kCodeBytes) fail("the archive has more than {} bytes of code", limits::kCodeBytes);
  charge_.raise_to(bytes_ = bytes);
  files_[qualifier].source = std::move(source);
}

void Code::import(ir::Unit& unit, const std::string& qualified_name) {
  const auto found = files_.find(qualified_name.substr(0, qualified_name.rfind('.')));
  if (found == files_.end()) return;
  auto& [qualifier, file] = *found;
  if (file.failure) throw *file.failure;
  if (!file.source) return;
  if (open_imports_ == limits::kModuleDepth) fail("classes nest more than {} deep", limits::kModuleDepth);
  Budget::check();
  const Budget::Respite respite;  // an import cannot be taken back, and may happen during a call
  ++open_imports_;
  try {
    const script::ArchiveContext context{version_, [this](size_t index) { return constant(index); },
                                         restore_frames_};
    script::import_source(unit, qualifier, std::move(file.source), context);
  } catch (const Error& error) {
    file.failure = error;
  } catch (const Stopped&) {
    file.failure = Error(text("compiling {} was stopped; load the model again", qualifier));
    --open_imports_;
    throw;
  }
  --open_imports_;
  if (file.failure) throw *file.failure;
}

Value Code::constant(size_t index) const {
  if (index >= constants_.size()) {
    fail("the code uses CONSTANTS.c{}, but the archive has {} constants", index, constants_.size());
  }
  return constants_[index];
}

}  // namespace rl::archive
