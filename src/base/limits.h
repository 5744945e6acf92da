// What a file or a program may ask for, set well above what real models need. docs/limits.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rl::limits {

// A zip's records together, unpacked: a fixed part, and a multiple of the file's size.
inline constexpr uint64_t kUnpackedBytes = uint64_t{256} << 20;
inline constexpr uint64_t kUnpackedRatio = 100;
// Opcodes of one pickle, or values of one JSON record.
inline constexpr size_t kRecordValues = 10'000'000;
inline constexpr int kRecordDepth = 500;
// A few bytes of memo references can describe a tree of any size. These bound the items that they repeat.
inline constexpr uint64_t kPickleRepeats = uint64_t{1} << 24;
inline constexpr uint64_t kPickleRepeatsPerByte = 256;

// All of an archive's code.
inline constexpr uint64_t kCodeBytes = uint64_t{64} << 20;
// Tokens of one function or one file's declarations, and lines of one file.
inline constexpr size_t kCodeTokens = 4'000'000;
// Statements, expressions and imports together. Each level takes stack.
inline constexpr int kCodeDepth = 400;
// Classes that hold classes, and modules that hold modules.
inline constexpr int kModuleDepth = 200;
inline constexpr size_t kClassMethods = 20'000;
inline constexpr int kTypeDepth = 64;
inline constexpr int kTypeParts = 100'000;

// Nodes and values of one method, unrolled and inlined: a large transformer has some ten thousands.
inline constexpr size_t kProgramSize = 2'000'000;
// Calls and blocks together. Each level takes stack in every pass.
inline constexpr size_t kCallDepth = 500;

// What __setstate__ methods may take together: a fixed part, and one that grows with the file.
inline constexpr uint64_t kLoadSteps = 5'000'000;
inline constexpr uint64_t kBytesPerLoadStep = 8;

// A value that a program has built, as a tree, when it is printed, compared, copied or returned.
inline constexpr int kValueDepth = 1000;
inline constexpr size_t kValueItems = size_t{1} << 27;

}  // namespace rl::limits
