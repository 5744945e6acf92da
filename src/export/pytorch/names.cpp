#include "export/pytorch/names.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace rl::pytorch {
namespace {

constexpr std::string_view kKeywords =
    "False None True and as assert async await break class continue def del elif else except finally for from "
    "global if import in is lambda nonlocal not or pass raise return try while with yield";

constexpr std::string_view kInSignatures =
    "Any Tensor bool complex dict float int list math property str torch tuple";

constexpr std::string_view kInBodies =
    "_ Enum F NamedTuple OrderedDict Path abs all any divmod getattr isinstance len load load_file max min next nn "
    "object print range self setattr sorted sum super torchvision type warnings zip "
    "AssertionError AttributeError Exception IndexError KeyError NotImplementedError RuntimeError TypeError "
    "ValueError ZeroDivisionError";

constexpr std::string_view kModuleAttributes =
    "T_destination _apply _backward_hooks _backward_pre_hooks _buffers _call_impl _compiled_call_impl "
    "_forward_hooks _forward_hooks_always_called _forward_hooks_with_kwargs _forward_pre_hooks "
    "_forward_pre_hooks_with_kwargs _get_backward_hooks _get_backward_pre_hooks _get_name _is_full_backward_hook "
    "_load_from_state_dict _load_state_dict_post_hooks _load_state_dict_pre_hooks "
    "_maybe_warn_non_full_backward_hook _modules _named_members _non_persistent_buffers_set _parameters "
    "_register_load_state_dict_pre_hook _register_state_dict_hook _replicate_for_data_parallel "
    "_save_to_state_dict _slow_forward _state_dict_hooks _state_dict_pre_hooks _version _wrapped_call_impl "
    "add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches eval "
    "extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict "
    "modules mtia named_buffers named_children named_modules named_parameters parameters register_backward_hook "
    "register_buffer register_forward_hook register_forward_pre_hook register_full_backward_hook "
    "register_full_backward_pre_hook register_load_state_dict_post_hook register_load_state_dict_pre_hook "
    "register_module register_parameter register_state_dict_post_hook register_state_dict_pre_hook "
    "requires_grad_ set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu "
    "zero_grad";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

// Reads a code point of two bytes or more, and moves past it.
uint32_t take_code_point(std::string_view& rest) {
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(rest[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  bool is_valid = length >= 2 && length <= 4 && length <= rest.size();
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; is_valid && i < length; ++i) {
    is_valid = (rest[i] & 0xC0) == 0x80;
    code = code << 6 | (rest[i] & 0x3F);
  }
  if (!is_valid || code < kLeast[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
    fail("a name or a string is not UTF-8, which Python needs");
  }
  rest.remove_prefix(length);
  return code;
}

}  // namespace

bool is_among(std::string_view word, std::string_view words) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (size_t at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

bool is_identifier(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) && !name.starts_with("__") &&
         std::ranges::all_of(name, is_word_character) && !is_among(name, kKeywords);
}

std::string identifier(std::string_view name) {
  if (is_identifier(name)) return std::string(name);
  std::string out;
  for (const char c : name) {
    if (is_word_character(c) && c != '_') {
      out += c;
    } else if (!out.empty() && out.back() != '_') {
      out += '_';
    }
  }
  if (out.ends_with('_')) out.pop_back();
  if (out.empty() || is_digit(out[0])) return "item" + out;
  return is_identifier(out) ? out : out + "_";
}

bool is_reserved(std::string_view name) { return is_used_in_signatures(name) || is_among(name, kInBodies); }
bool is_used_in_signatures(std::string_view name) { return is_among(name, kInSignatures); }
bool is_module_attribute(std::string_view name) { return is_among(name, kModuleAttributes); }

std::string escaped(std::string_view contents) {
  constexpr std::string_view kSpecial = "\\\"\n\r\t";
  constexpr std::string_view kLetters = "\\\"nrt";
  std::string out;
  while (!contents.empty()) {
    const auto byte = static_cast<uint8_t>(contents[0]);
    if (byte >= 0x80) {
      const uint32_t code = take_code_point(contents);
      out += text(code > 0xFFFF ? "\\U{:08x}" : "\\u{:04x}", code);
      continue;
    }
    if (const size_t special = kSpecial.find(contents[0]); special != std::string_view::npos) {
      out += {'\\', kLetters[special]};
    } else {
      out += byte < ' ' || byte == 0x7F ? text("\\x{:02x}", byte) : std::string(1, contents[0]);
    }
    contents.remove_prefix(1);
  }
  return out;
}

std::string in_quotes(std::string_view contents) { return text("\"{}\"", escaped(contents)); }

std::string numbered(const std::string& name, size_t number) {
  return number == 1 ? name : text("{}{}{}", name, is_digit(name.back()) ? "_" : "", number);
}

std::string NameSet::claim(std::string_view wanted, bool (*is_barred)(std::string_view)) {
  std::string stem = identifier(wanted);
  if (stem == "_") stem = "item";
  if (is_barred(stem)) stem += '_';
  for (size_t number = 1;; ++number) {
    const std::string name = numbered(stem, number);
    if (!is_barred(name) && taken_.insert(name).second) return name;
  }
}

}  // namespace rl::pytorch
