// Pickles written opcode by opcode.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rl::archive::pickles {

inline std::string four_bytes(uint32_t number) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

inline std::string integer(int32_t number) { return "J" + four_bytes(number); }
inline std::string string(std::string_view text) { return "X" + four_bytes(text.size()) + std::string(text); }
inline std::string tuple(const std::string& items) { return "(" + items + "t"; }
inline std::string list(const std::string& items) { return "](" + items + "e"; }
inline std::string dict(const std::string& items) { return "}(" + items + "u"; }
inline std::string put(uint32_t index) { return "r" + four_bytes(index); }
inline std::string get(uint32_t index) { return "j" + four_bytes(index); }
inline std::string whole(const std::string& value) { return "\x80\x02" + value + "."; }

inline std::string global(const std::string& module, const std::string& name) {
  return "c" + module + "\n" + name + "\n";
}

inline std::string object(const std::string& module, const std::string& name, const std::string& state) {
  return global(module, name) + ")\x81" + state + "b";
}

// A vector of `size` elements of the record `key`.
inline std::string tensor(const std::string& type, const std::string& key, int size, int offset = 0,
                          int stride = 1, const std::string& device = "cpu") {
  const std::string id =
      string("storage") + global("torch", type + "Storage") + string(key) + string(device) + integer(size);
  return global("torch._utils", "_rebuild_tensor_v2") +
         tuple(tuple(id) + "Q" + integer(offset) + tuple(integer(size)) + tuple(integer(stride)) + "\x89N") +
         "R";
}

}  // namespace rl::archive::pickles
