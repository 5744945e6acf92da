function(relight_warnings target)
  if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi
                                             $<$<BOOL:${RELIGHT_WERROR}>:-Werror>)
  endif()
endfunction()

function(relight_compile_options target)
  relight_warnings(${target})
  # -O3 costs build time and code size, and gains nothing on loops that are vectorised by hand.
  if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
  endif()
endfunction()

# For code that is never hot, whose header libraries are slow to optimise.
function(relight_optimise_lightly target)
  target_compile_options(${target} PRIVATE $<$<AND:$<CXX_COMPILER_ID:GNU,Clang>,$<CONFIG:Release>>:-O1>)
endfunction()

# Most of a file's time goes to the headers that its neighbours include too, so a folder's files are compiled
# together: sixteen at most, to keep every core busy.
function(relight_unify target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(LENGTH files_in_${folder} earlier)
    list(APPEND files_in_${folder} ${source})
    math(EXPR part "${earlier} / 16")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${part})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${RELIGHT_UNITY} UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header.
  if(RELIGHT_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
endfunction()

# Parsing these for each file would be a third of the build.
set(relight_standard_headers <algorithm> <array> <atomic> <cmath> <complex> <deque> <functional> <map> <memory> <mutex>
    <numeric> <optional> <span> <string> <unordered_map> <unordered_set> <variant> <vector>)

# Targets that share a precompiled header must share their flags, so this takes the function that sets them.
function(relight_precompile name set_options)
  add_library(${name} OBJECT ${PROJECT_SOURCE_DIR}/cmake/empty.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  cmake_language(CALL ${set_options} ${name})
  target_precompile_headers(${name} PRIVATE ${relight_standard_headers} <fmt/core.h> ${ARGN})
endfunction()

function(relight_cold_options target)
  relight_compile_options(${target})
  relight_optimise_lightly(${target})
endfunction()

relight_precompile(relight_headers relight_compile_options)
relight_precompile(relight_cold_headers relight_cold_options)

# Builds src/FOLDER as the library relight_NAME, where NAME is the folder's last part.
function(relight_layer folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(relight_${name} STATIC ${sources})
  target_include_directories(relight_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(relight_${name} PUBLIC ${ARGN})
  relight_compile_options(relight_${name})
  relight_unify(relight_${name})
  target_precompile_headers(relight_${name} REUSE_FROM relight_headers)
endfunction()

function(relight_cold_layer folder)
  relight_layer(${folder} ${ARGN})
  cmake_path(GET folder FILENAME name)
  relight_optimise_lightly(relight_${name})
  set_target_properties(relight_${name} PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM relight_cold_headers)
endfunction()

# Each NAME.cpp in the folder defines declare_NAME(); the table calls them all through this list.
function(relight_list_families target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  set(lines "")
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    string(APPEND lines "RELIGHT_FAMILY(${name})\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/families.inc CONTENT "${lines}")
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/generated)
endfunction()

# Every kernel is compiled once for each Highway target, so keep to the ones that matter: AVX-512, AVX2,
# SSE4, NEON and the portable baseline. All of them have vectors whose width is known at compile time.
function(relight_limit_simd_targets target)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
    # Every such core has NEON, so nothing is chosen at run time. Highway 1.0 would choose it only with AES, which
    # a Raspberry Pi 4 lacks, and through a pragma that GCC does not apply to implicit constructors.
    target_compile_definitions(${target} PUBLIC HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H
                               "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
    return()
  endif()
  set(kept "HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR")
  target_compile_definitions(${target} PUBLIC "HWY_DISABLED_TARGETS=(~(${kept}))")
endfunction()
