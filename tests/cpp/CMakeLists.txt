relight_require(GTest "libgtest-dev libgmock-dev")

function(relight_test_options target)
  target_link_libraries(${target} PRIVATE fmt::fmt GTest::gmock)
  # Tests spend their time in the layers, so optimising them would only slow the build.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang>:-O0>)
  relight_warnings(${target})
  target_compile_definitions(${target} PRIVATE $<$<BOOL:${RELIGHT_SANITIZE}>:RELIGHT_SANITIZED>)
  # Otherwise the programs would get -fPIE and their precompiled header -fPIC.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()

relight_precompile(test_headers relight_test_options <random> <gmock/gmock.h>)

add_custom_target(cpp_tests)

# One program a folder, linked to the layer of the same name and so to nothing that comes after it.
file(GLOB entries CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(layer ${entries})
  if(TARGET relight_${layer})
    file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
    add_executable(test_${layer} ${sources})
    target_include_directories(test_${layer} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(test_${layer} PRIVATE relight_${layer} GTest::gtest_main)
    relight_test_options(test_${layer})
    relight_unify(test_${layer})
    target_precompile_headers(test_${layer} REUSE_FROM test_headers)
    add_test(NAME ${layer} COMMAND test_${layer})
    set_tests_properties(${layer} PROPERTIES LABELS layer)
    add_dependencies(cpp_tests test_${layer})
  endif()
endforeach()

# The target operator_list rewrites the page's list of operators, and the test checks that it is current.
set(operators_page ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_executable(list_operators ${PROJECT_SOURCE_DIR}/scripts/list_operators.cpp)
target_link_libraries(list_operators PRIVATE relight_ops)
relight_warnings(list_operators)
add_custom_target(operator_list COMMAND list_operators write ${operators_page})
add_test(NAME operator_list COMMAND list_operators check ${operators_page})
