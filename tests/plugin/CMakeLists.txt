# tests/python/test_plugins.py loads it.
add_library(example_plugin MODULE example.cpp)
target_link_libraries(example_plugin PRIVATE relight::relight)
set_target_properties(example_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
relight_compile_options(example_plugin)
