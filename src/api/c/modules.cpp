// Models, their attributes and their calls.
#include "api/c/boundary.h"

namespace rl::api::c {
namespace {

relight::Module module_of(relight_module* module) { return relight::Module(contents_of(module, "module")); }

relight::Options options_of(relight_options* options) {
  return options ? options->contents : relight::Options();
}

std::vector<relight::Keyword> keywords_in(relight_value* dict) {
  std::vector<relight::Keyword> keywords;
  if (!dict) return keywords;
  for (const auto& [name, value] : dict->contents.entries()) keywords.push_back({name.to_string(), value});
  return keywords;
}

relight::Value list_of(const std::vector<std::string>& names) {
  return relight::Value::list(std::vector<relight::Value>(names.begin(), names.end()));
}

}  // namespace
}  // namespace rl::api::c

namespace c = rl::api::c;

relight_status relight_options_create(relight_options** result) {
  return c::produce(__func__, result, [] { return relight::Options(); });
}

relight_status relight_options_set_threads(relight_options* options, int32_t threads) {
  return c::attempt(__func__, [&] { c::contents_of(options, "options").threads = threads; });
}

relight_status relight_options_set_optimize(relight_options* options, int32_t flag) {
  return c::attempt(__func__, [&] { c::contents_of(options, "options").optimize = flag != 0; });
}

relight_status relight_module_load(const char* path, relight_options* options, relight_module** result) {
  return c::produce(__func__, result, [&] {
    return relight::load(std::filesystem::path(c::present(path, "path")), c::options_of(options));
  });
}

relight_status relight_module_load_bytes(const void* bytes, int64_t length, relight_options* options,
                                         relight_module** result) {
  return c::produce(__func__, result, [&] {
    return relight::load(c::array_of(static_cast<const std::byte*>(bytes), length, "bytes"),
                         c::options_of(options));
  });
}

relight_status relight_module_create(const char* name, relight_value* attributes, relight_options* options,
                                     relight_module** result) {
  return c::produce(__func__, result, [&] {
    return relight::Module(c::present(name, "name"), c::options_of(options), c::keywords_in(attributes));
  });
}

relight_status relight_module_define(relight_module* module, const char* source) {
  return c::attempt(__func__, [&] { c::module_of(module).define(c::present(source, "source")); });
}

relight_status relight_module_clone(relight_module* module, relight_module** result) {
  return c::produce(__func__, result, [&] { return c::module_of(module).clone(); });
}

relight_status relight_module_set_training(relight_module* module, int32_t flag) {
  return c::attempt(__func__, [&] { c::module_of(module).train(flag != 0); });
}

relight_status relight_module_attribute(relight_module* module, const char* name, relight_value** result) {
  return c::produce(__func__, result,
                    [&] { return c::contents_of(module, "module").attribute(c::present(name, "name")); });
}

relight_status relight_module_set_attribute(relight_module* module, const char* name, relight_value* value) {
  return c::attempt(__func__, [&] {
    c::contents_of(module, "module").set_attribute(c::present(name, "name"), c::contents_of(value, "value"));
  });
}

relight_status relight_module_attribute_names(relight_module* module, relight_value** result) {
  return c::produce(__func__, result,
                    [&] { return c::list_of(c::contents_of(module, "module").attribute_names()); });
}

relight_status relight_module_method_names(relight_module* module, relight_value** result) {
  return c::produce(__func__, result,
                    [&] { return c::list_of(c::contents_of(module, "module").method_names()); });
}

relight_status relight_module_extra_files(relight_module* module, relight_value** result) {
  return c::produce(__func__, result, [&] {
    const relight::Module model = c::module_of(module);
    const auto& files = model.extra_files();
    return relight::Value::dict(std::vector<relight::Value::Entry>(files.begin(), files.end()));
  });
}

relight_status relight_module_call(relight_module* module, relight_value* const* arguments, int64_t count,
                                   relight_value* keywords, relight_value** result) {
  return c::produce(__func__, result, [&] {
    return c::module_of(module)(c::Gathered(arguments, count, "arguments").items(), c::keywords_in(keywords));
  });
}

relight_status relight_module_method(relight_module* module, const char* name, relight_method** result) {
  return c::produce(__func__, result,
                    [&] { return c::contents_of(module, "module").get_method(c::present(name, "name")); });
}

relight_status relight_method_call(relight_method* method, relight_value* const* arguments, int64_t count,
                                   relight_value* keywords, relight_value** result) {
  return c::produce(__func__, result, [&] {
    const relight::Method& callee = c::contents_of(method, "method");
    return callee(c::Gathered(arguments, count, "arguments").items(), c::keywords_in(keywords));
  });
}

relight_status relight_method_prepare(relight_method* method, relight_value* const* arguments, int64_t count,
                                      relight_value* keywords) {
  return c::attempt(__func__, [&] {
    const relight::Method& callee = c::contents_of(method, "method");
    callee.prepare(c::Gathered(arguments, count, "arguments").items(), c::keywords_in(keywords));
  });
}

relight_status relight_method_run_into(relight_method* method, relight_value* const* arguments, int64_t count,
                                       relight_value* const* outputs, int64_t output_count) {
  return c::attempt(__func__, [&] {
    const relight::Method& callee = c::contents_of(method, "method");
    const c::Gathered values(outputs, output_count, "outputs");
    c::Few<relight::Tensor> tensors(values.items().size());
    for (const relight::Value& value : values.items()) tensors.add(value.to_tensor());
    callee.run_into(c::Gathered(arguments, count, "arguments").items(), tensors.items());
  });
}
