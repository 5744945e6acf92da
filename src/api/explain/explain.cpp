#include "relight/detail/explain.h"

#include <ostream>

#include "api/arguments.h"
#include "base/atomic_file.h"
#include "export/json.h"
#include "frontend/archive/zip.h"
#include "frontend/pt2/pt2.h"
#include "inspect/data.h"
#include "inspect/listing.h"
#include "inspect/overview.h"
#include "inspect/report.h"

namespace rl::api {
namespace {

using relight::detail::Question;
using Bytes = std::span<const std::byte>;

enum class Need : uint8_t { Outline, Elements, Call };

Need need_of(const Question& question, Need otherwise) { return question.arguments ? Need::Call : otherwise; }

std::string utf8_of(const std::filesystem::path& path) {
  const std::u8string utf8 = path.u8string();
  return {utf8.begin(), utf8.end()};
}

std::vector<std::filesystem::path> files_of(const Question& question) {
  if (const auto* path = std::get_if<std::filesystem::path>(&question.model)) return {*path};
  const auto* module = std::get_if<relight::Module>(&question.model);
  return module ? Access::owner(*module)->model->files : std::vector<std::filesystem::path>();
}

// A question's model, read no further than it needs. It holds a loaded model's lock.
class Opened {
 public:
  Opened(const Question& question, Need need) : question_(question) {
    const auto* path = std::get_if<std::filesystem::path>(&question.model);
    const auto* bytes = std::get_if<Bytes>(&question.model);
    if (!path && !bytes) {
      hold(std::get<relight::Module>(question.model));
    } else if (need == Need::Call) {
      hold((path ? relight::load(*path, question.options) : relight::load(*bytes, question.options)).eval());
    } else if (path && layers::is_json_file(*path)) {
      hold(relight::load(*path, question.options));
    } else {
      const auto read = [&](archive::Zip& zip) {
        zip.skips_elements = need == Need::Outline;
        return pt2::read_either(zip, nullptr);
      };
      subject.archive =
          path ? archive::read_archive(utf8_of(*path), read) : archive::read_archive(*bytes, read);
    }
  }

  const ir::Function& method() const {
    const std::lock_guard lock(subject.archive.unit->mutex());
    return inspect::find_method(subject.type(), question_.method);
  }

  // Valid while this lives.
  inspect::Call call() {
    std::span<const relight::Value> given;
    if (question_.arguments) given = *question_.arguments;
    arguments_.emplace(*owner_, method().schema(), given, question_.keywords);
    return {*owner_->model->session, method(), arguments_->values()};
  }

  inspect::Subject subject;

 private:
  void hold(const relight::Module& module) {
    owner_ = Access::owner(module);
    lock_ = owner_->lock();
    subject = {{owner_->model->unit, owner_->object, *owner_->model->extra_files}, owner_->path};
  }

  const Question& question_;
  Owner owner_;
  std::unique_lock<std::recursive_timed_mutex> lock_;
  std::optional<Arguments> arguments_;
};

}  // namespace
}  // namespace rl::api

namespace relight::detail {

using rl::api::guarded;
using rl::api::Need;
using rl::api::Opened;

Answer inspect(const Question& question) {
  return guarded([&]() -> Answer {
    Opened model(question, need_of(question, Need::Outline));
    if (!question.method.empty()) model.method();
    rl::inspect::Overview overview = rl::inspect::make_overview(model.subject);
    if (question.arguments) overview.call = rl::inspect::summarize_call(model.subject, model.call());
    return {overview_text(overview), rl::inspect::to_json(overview_data(overview))};
  });
}

std::string source_code(const Question& question, const std::string& name) {
  return guarded([&] { return rl::inspect::code_of(Opened(question, Need::Outline).subject, name); });
}

Answer graph(const Question& question, const std::string& stage, const std::string& scope, bool check) {
  return guarded([&]() -> Answer {
    const std::string usual = question.arguments ? "plan" : "inlined";
    const rl::inspect::ListingRequest request{stage.empty() ? usual : stage, scope, check};
    const bool needs_call = rl::inspect::needs_call(request.stage);
    Opened model(question, needs_call ? Need::Call : Need::Elements);
    if (needs_call && !question.arguments) {
      const std::vector<rl::ir::Parameter>& parameters = model.method().schema().parameters;
      if (parameters.size() > 1 && !parameters[1].default_value) {
        rl::fail("the stage {} depends on a call, so it needs inputs for {}", request.stage,
                 rl::api::signature_of(model.method().schema()));
      }
    }
    rl::inspect::Listing listing = needs_call ? list_plans(model.subject, model.call(), request)
                                              : list_code(model.subject, model.method(), request);
    return {std::move(listing.text), std::move(listing.json), std::move(listing.dot)};
  });
}

void require_stage(const std::string& stage) {
  guarded([&] { rl::inspect::needs_call(stage); });
}

void write_report(const Question& question, const std::filesystem::path& output) {
  guarded([&] {
    const auto* path = std::get_if<std::filesystem::path>(&question.model);
    rl::AtomicFiles files(rl::api::files_of(question));
    files.check(output);
    Opened model(question, need_of(question, Need::Outline));
    if (!question.method.empty()) model.method();
    const std::string title = path ? rl::api::utf8_of(path->filename()) : model.subject.type().short_name();
    const std::string page = question.arguments ? make_report(model.subject, title, model.call())
                                                : make_report(model.subject, title, question.method);
    files.create(output) << page;
    files.commit();
  });
}

}  // namespace relight::detail
