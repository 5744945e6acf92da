relight_require(CLI11 libcli11-dev)

# It holds the library's code, so it starts quickly and runs wherever it is installed.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(relight_cli ${sources})
target_link_libraries(relight_cli PRIVATE relight_objects CLI11::CLI11 nlohmann_json::nlohmann_json fmt::fmt)
set_target_properties(relight_cli PROPERTIES OUTPUT_NAME relight RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# A plugin must register with this copy of the code, and not with the shared library that it links.
set_target_properties(relight_cli PROPERTIES ENABLE_EXPORTS ON)
relight_compile_options(relight_cli)
relight_optimise_lightly(relight_cli)
install(TARGETS relight_cli DESTINATION ${CMAKE_INSTALL_BINDIR})
