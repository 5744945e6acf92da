find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "Relight needs Python 3.10 or later and its headers. On Debian or Ubuntu:\n"
                      "  sudo apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND OR NOT Python_NumPy_FOUND)
  message(FATAL_ERROR "Relight needs nanobind and NumPy:\n  ${Python_EXECUTABLE} -m pip install nanobind numpy")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(relight_python NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_include_directories(relight_python PRIVATE bindings capture)
target_link_libraries(relight_python PRIVATE relight::relight Python::NumPy)
relight_compile_options(relight_python)
relight_unify(relight_python)
target_precompile_headers(relight_python PRIVATE <nanobind/nanobind.h> ${relight_standard_headers})
set_target_properties(relight_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY relight
                                                INSTALL_RPATH $ORIGIN/lib)

if(SKBUILD)
  install(TARGETS relight_python DESTINATION relight)
  install(FILES _relight_command.py DESTINATION .)
else()
  # With these links, the build folder's python/ holds a package that can be imported as it is.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/relight)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} relight/*)
  foreach(file ${files})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
  endforeach()
endif()
