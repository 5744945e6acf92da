// All that differs between the bytecodes of Python 3.11 to 3.14.
#include <algorithm>
#include <bit>

#include "code.h"

namespace relight::python::capture {
namespace {

constexpr int kMinor = PY_MINOR_VERSION;

// Opcodes that are one instruction, with the same argument.
const std::unordered_map<std::string_view, Op> kDirect = {
    {"NOP", Op::Nop},
    {"RESUME", Op::Nop},
    {"PRECALL", Op::Nop},
    {"NOT_TAKEN", Op::Nop},
    {"EXTENDED_ARG", Op::Nop},
    {"COPY_FREE_VARS", Op::Nop},
    {"END_SEND", Op::Nop},
    {"POP_TOP", Op::Pop},
    {"POP_ITER", Op::Pop},
    {"PUSH_NULL", Op::PushNull},
    {"COPY", Op::Copy},
    {"SWAP", Op::Swap},
    {"LOAD_FAST", Op::LoadLocal},
    {"LOAD_FAST_CHECK", Op::LoadLocal},
    {"LOAD_FAST_BORROW", Op::LoadLocal},
    {"LOAD_CLOSURE", Op::LoadLocal},
    {"LOAD_FAST_AND_CLEAR", Op::TakeLocal},
    {"STORE_FAST", Op::StoreLocal},
    {"DELETE_FAST", Op::DeleteLocal},
    {"MAKE_CELL", Op::MakeCell},
    {"LOAD_DEREF", Op::LoadCell},
    {"STORE_DEREF", Op::StoreCell},
    {"DELETE_DEREF", Op::DeleteCell},
    {"BUILD_TUPLE", Op::BuildTuple},
    {"MAP_ADD", Op::AddPair},
    {"DICT_MERGE", Op::MergeKeywords},
    {"UNARY_NOT", Op::Not},
    {"RETURN_VALUE", Op::Return},
    {"YIELD_VALUE", Op::Yield},
    {"RAISE_VARARGS", Op::Raise},
    {"RERAISE", Op::Reraise},
    {"PUSH_EXC_INFO", Op::EnterHandler},
    {"POP_EXCEPT", Op::LeaveHandler},
    {"CHECK_EXC_MATCH", Op::MatchException},
};

// Opcodes that call one of the glue's functions on the top values.
const std::unordered_map<std::string_view, std::pair<const char*, size_t>> kApplied = {
    {"UNARY_POSITIVE", {"pos", 1}},    {"UNARY_NEGATIVE", {"neg", 1}},
    {"UNARY_INVERT", {"invert", 1}},   {"TO_BOOL", {"truth", 1}},
    {"BINARY_SUBSCR", {"getitem", 2}}, {"GET_ITER", {"iter", 1}},
    {"LIST_TO_TUPLE", {"tuple", 1}},   {"GET_YIELD_FROM_ITER", {"iter", 1}},
    {"FORMAT_SIMPLE", {"format", 1}},  {"FORMAT_WITH_SPEC", {"format", 2}},
};

struct Unit {
  std::string_view name;
  size_t argument;
  size_t position;
  size_t next;  // the position after its caches
};

const std::vector<std::string>& opcode_names() {
  static const std::vector<std::string>* names = nullptr;
  if (names) return *names;
  std::vector<std::string> found;
  for (const Py& name : GLUE("OPCODE_NAMES").items()) found.push_back(name.text());
  return *(names = new std::vector(std::move(found)));
}

std::span<const uint8_t> bytes_of(const Py& bytes) {
  return {reinterpret_cast<const uint8_t*>(PyBytes_AS_STRING(bytes.get())),
          static_cast<size_t>(PyBytes_GET_SIZE(bytes.get()))};
}

std::vector<Unit> units_of(const Py& bytecode) {
  const std::span<const uint8_t> bytes = bytes_of(bytecode);
  std::vector<Unit> units;
  size_t extension = 0;
  for (size_t position = 0; 2 * position < bytes.size(); ++position) {
    const std::string_view name = opcode_names()[bytes[2 * position]];
    if (name != "CACHE") {
      units.push_back({name, extension | bytes[2 * position + 1], position});
      extension = name == "EXTENDED_ARG" ? units.back().argument << 8 : 0;
    }
    units.back().next = position + 1;
  }
  return units;
}

class Decoder {
 public:
  explicit Decoder(Code& code)
      : code_(code),
        constants_(code.object.attr("co_consts")),
        names_(code.object.attr("co_names")),
        units_(units_of(code.object.attr("co_code"))),
        starts_(units_.back().next + 1) {}

  void run() {
    for (index_ = 0; index_ < units_.size(); ++index_) {
      starts_[unit().position] = code_.instructions.size();
      if (!simple() && !jump() && !name() && !operation() && !collection() && !text() && !call()) {
        emit(Op::Unknown, 0, string(unit().name));
      }
    }
    for (const size_t jump : jumps_)
      code_.instructions[jump].argument = starts_[code_.instructions[jump].argument];
    read_handlers();
  }

 private:
  const Unit& unit() const { return units_[index_]; }
  size_t argument() const { return unit().argument; }
  bool is(std::string_view name) const { return unit().name == name; }
  bool has(std::string_view part) const { return unit().name.find(part) != std::string_view::npos; }
  static Py function(const char* name) { return checked(PyMapping_GetItemString(GLUE("FUNCTIONS"), name)); }

  // All of these return true, for "it is decoded".
  bool emit(Op op, size_t argument = 0, Py operand = {}) {
    if (op != Op::Nop) code_.instructions.push_back({op, argument, std::move(operand), unit().position});
    return true;
  }
  bool constant(Py value) { return emit(Op::Constant, 0, std::move(value)); }
  bool apply(const char* name, size_t count) { return emit(Op::Apply, count, function(name)); }
  bool perform(const char* name, size_t count) { return emit(Op::Perform, count, function(name)); }
  // From value, owner, key to owner, key, value.
  bool store(const char* name) { return emit(Op::Swap, 2) && emit(Op::Swap, 3) && perform(name, 3); }

  bool branch(Op op) {
    jumps_.push_back(code_.instructions.size());
    return emit(op, has("BACKWARD") ? unit().next - argument() : unit().next + argument());
  }

  bool local_pair(Op first, Op second) {
    return emit(first, argument() >> 4) && emit(second, argument() & 15);
  }

  bool simple() {
    if (const auto found = kDirect.find(unit().name); found != kDirect.end())
      return emit(found->second, argument());
    if (const auto found = kApplied.find(unit().name); found != kApplied.end()) {
      return apply(found->second.first, found->second.second);
    }
    if (is("LOAD_CONST")) return constant(constants_.at(argument()));
    if (is("LOAD_SMALL_INT")) return constant(integer(static_cast<int64_t>(argument())));
    if (is("RETURN_CONST")) return constant(constants_.at(argument())) && emit(Op::Return);
    // A generator's frame starts at its first next(), which sends None.
    if (is("RETURN_GENERATOR")) return (code_.flags & CO_GENERATOR) && constant(Py_None);
    if (is("LOAD_ASSERTION_ERROR")) return emit(Op::Builtin, 0, PyExc_AssertionError);
    if (is("LOAD_COMMON_CONSTANT")) return emit(Op::Builtin, 0, GLUE("COMMON_CONSTANTS").at(argument()));
    if (has("_LOAD_FAST")) return local_pair(has("STORE") ? Op::StoreLocal : Op::LoadLocal, Op::LoadLocal);
    return is("STORE_FAST_STORE_FAST") && local_pair(Op::StoreLocal, Op::StoreLocal);
  }

  bool jump() {
    if (is("FOR_ITER")) return branch(Op::ForEach);
    // ForEach has dropped the iterator, which from 3.13 on the next instruction means to.
    if (is("END_FOR")) return kMinor < 13 || emit(Op::PushNull);
    if (is("SEND")) return branch(Op::Send);
    if (!has("JUMP")) return false;
    if (!has("_IF_")) return branch(Op::Jump);
    if (has("NONE")) {
      return constant(Py_None) && apply("is_", 2) && branch(has("NOT") ? Op::JumpIfFalse : Op::JumpIfTrue);
    }
    const Op op = has("TRUE") ? Op::JumpIfTrue : Op::JumpIfFalse;
    return has("OR_POP") ? emit(Op::Copy, 1) && branch(op) && emit(Op::Pop) : branch(op);
  }

  // A call takes two values below its arguments. One is null here, and their order does not matter.
  bool load_attribute(size_t name, bool for_call) {
    return constant(names_.at(name)) && apply("getattr", 2) && (!for_call || emit(Op::PushNull));
  }

  bool name() {
    const size_t n = argument();
    if (is("LOAD_GLOBAL"))
      return (!(n & 1) || emit(Op::PushNull)) && emit(Op::LoadGlobal, 0, names_.at(n >> 1));
    if (is("STORE_GLOBAL")) return emit(Op::LoadGlobals) && constant(names_.at(n)) && store("dict_setitem");
    if (is("DELETE_GLOBAL")) return emit(Op::DeleteGlobal, 0, names_.at(n));
    if (is("LOAD_METHOD")) return load_attribute(n, true);
    if (is("LOAD_ATTR")) return kMinor < 12 ? load_attribute(n, false) : load_attribute(n >> 1, n & 1);
    if (is("LOAD_SUPER_ATTR")) return emit(Op::LoadSuper, n & 2) && load_attribute(n >> 2, n & 1);
    if (is("STORE_ATTR")) return constant(names_.at(n)) && store("setattr");
    if (is("DELETE_ATTR")) return constant(names_.at(n)) && perform("delattr", 2);
    if (is("IMPORT_NAME")) return constant(names_.at(n)) && emit(Op::LoadGlobals) && apply("import_name", 4);
    return is("IMPORT_FROM") && emit(Op::Copy, 1) && constant(names_.at(n)) && apply("import_from", 2);
  }

  bool operation() {
    const size_t n = argument();
    if (is("BINARY_OP")) return emit(Op::Apply, 2, GLUE("BINARY_OPERATORS").at(n));
    if (is("COMPARE_OP")) {
      emit(Op::Apply, 2, GLUE("COMPARISONS").at(n >> (kMinor < 12 ? 0 : kMinor < 13 ? 4 : 5)));
      return kMinor < 13 || !(n & 16) || apply("truth", 1);
    }
    if (is("IS_OP")) return apply("is_", 2) && (!n || emit(Op::Not));
    if (is("CONTAINS_OP")) return emit(Op::Swap, 2) && apply("contains", 2) && (!n || emit(Op::Not));
    if (is("STORE_SUBSCR")) return store("setitem");
    if (is("DELETE_SUBSCR")) return perform("delitem", 2);
    if (is("BINARY_SLICE")) return apply("slice", 2) && apply("getitem", 2);
    if (is("STORE_SLICE")) return apply("slice", 2) && store("setitem");
    if (is("GET_LEN")) return emit(Op::Copy, 1) && apply("len", 1);
    if (!is("CALL_INTRINSIC_1")) return false;
    const std::string intrinsic = GLUE("INTRINSICS").at(n).text();
    if (intrinsic == "INTRINSIC_UNARY_POSITIVE") return apply("pos", 1);
    if (intrinsic == "INTRINSIC_LIST_TO_TUPLE") return apply("tuple", 1);
    return intrinsic == "INTRINSIC_STOPITERATION_ERROR";
  }

  bool add_to(const char* name) { return emit(Op::AddTo, argument(), function(name)); }

  bool unpack(size_t before, int64_t after) {
    const Py unpacker = GLUE("unpacker")(integer(static_cast<int64_t>(before)), integer(after));
    return emit(Op::Apply, 1, unpacker) && emit(Op::Spread);
  }

  bool collection() {
    const size_t n = argument();
    if (is("BUILD_LIST")) return apply("make_list", n);
    if (is("BUILD_SET")) return apply("make_set", n);
    if (is("BUILD_MAP")) return apply("make_dict", 2 * n);
    if (is("BUILD_CONST_KEY_MAP")) return apply("make_dict_with_keys", n + 1);
    if (is("BUILD_SLICE")) return apply("slice", n);
    if (is("LIST_APPEND")) return add_to("list_append");
    if (is("SET_ADD")) return add_to("set_add");
    if (is("SET_UPDATE")) return add_to("set_update");
    if (is("LIST_EXTEND")) return apply("starred", 1) && add_to("list_extend");
    if (is("DICT_UPDATE")) return apply("double_starred", 1) && add_to("dict_update");
    if (is("UNPACK_SEQUENCE")) return unpack(n, -1);
    return is("UNPACK_EX") && unpack(n & 255, static_cast<int64_t>(n >> 8));
  }

  bool convert(size_t conversion) {
    constexpr const char* kNames[] = {nullptr, "str", "repr", "ascii"};
    return conversion == 0 || apply(kNames[conversion], 1);
  }

  bool text() {
    if (is("BUILD_STRING")) return apply("concatenate", argument());
    if (is("CONVERT_VALUE")) return convert(argument());
    if (!is("FORMAT_VALUE")) return false;
    if (!(argument() & 4)) return convert(argument() & 3) && apply("format", 1);
    return emit(Op::Swap, 2) && convert(argument() & 3) && emit(Op::Swap, 2) && apply("format", 2);
  }

  // From 3.13 on, the function's parts are set by the instructions that follow.
  bool make_function() {
    size_t parts = kMinor < 13 ? argument() : 0;
    for (size_t i = index_ + 1; units_[i].name == "SET_FUNCTION_ATTRIBUTE"; ++i) parts |= units_[i].argument;
    return emit(Op::LoadGlobals) && constant(integer(static_cast<int64_t>(parts))) &&
           apply("make_function", std::popcount(parts) + 3);
  }

  bool enter_with() {
    return emit(Op::Copy, 1) && emit(Op::LoadSpecial, 0, NAME("__exit__")) && emit(Op::Swap, 2) &&
           emit(Op::LoadSpecial, 0, NAME("__enter__")) && emit(Op::PushNull) && emit(Op::Call);
  }

  bool call() {
    if (is("KW_NAMES")) return keywords_ = constants_.at(argument()), true;
    if (is("CALL")) return emit(Op::Call, argument(), std::move(keywords_));
    if (is("CALL_KW")) {
      // The names are the constant that was just loaded.
      const Py names = code_.instructions.back().operand;
      return emit(Op::Pop) && emit(Op::Call, argument(), names);
    }
    if (is("CALL_FUNCTION_EX"))
      return (kMinor >= 14 || (argument() & 1) || emit(Op::PushNull)) && emit(Op::CallUnpacked);
    if (is("MAKE_FUNCTION")) return make_function();
    if (is("BEFORE_WITH")) return enter_with();
    if (is("LOAD_SPECIAL") && argument() < 2) {
      return emit(Op::LoadSpecial, 0, argument() ? NAME("__exit__") : NAME("__enter__")) &&
             emit(Op::PushNull);
    }
    if (is("WITH_EXCEPT_START")) return emit(Op::ExitWith, kMinor < 14 ? 4 : 5);
    return is("SET_FUNCTION_ATTRIBUTE");
  }

  // Each entry is a start, a length, a target and a depth, in groups of six bits, the highest first.
  void read_handlers() {
    const Py table = code_.object.attr("co_exceptiontable");
    const std::span<const uint8_t> bytes = bytes_of(table);
    auto next = bytes.begin();
    const auto number = [&] {
      size_t value = *next & 63;
      while (*next++ & 64) value = value << 6 | (*next & 63);
      return value;
    };
    while (next != bytes.end()) {
      const size_t start = number();
      const size_t end = start + number();
      const size_t target = number();
      const size_t depth = number();
      for (size_t pc = starts_[start]; pc < code_.instructions.size() && code_.instructions[pc].unit < end;
           ++pc) {
        code_.instructions[pc].handler = code_.handlers.size();
      }
      code_.handlers.push_back({starts_[target], depth >> 1, (depth & 1) != 0});
    }
  }

  Code& code_;
  Py constants_;
  Py names_;
  std::vector<Unit> units_;
  std::vector<size_t> starts_;  // the first instruction of each position
  std::vector<size_t> jumps_;
  size_t index_ = 0;
  Py keywords_;
};

}  // namespace

void decode(Code& code) {
  if (kMinor >= 11 && kMinor <= 14) return Decoder(code).run();
  code.instructions.push_back({Op::Unknown, 0, string("set of this version of Python")});
}

}  // namespace relight::python::capture
