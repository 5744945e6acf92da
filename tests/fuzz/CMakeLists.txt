# Each NAME.cpp but the harness becomes the libFuzzer program fuzz_NAME.
add_library(fuzz_harness OBJECT harness.cpp)
target_link_libraries(fuzz_harness PUBLIC relight_objects relight_inspect)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources harness.cpp)
add_custom_target(fuzzers)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness relight_objects)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  relight_warnings(fuzz_${name})
  add_dependencies(fuzzers fuzz_${name})
endforeach()

target_sources(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/cli/npy.cpp ${PROJECT_SOURCE_DIR}/cli/literal.cpp)
target_include_directories(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/cli)
