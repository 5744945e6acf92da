cmake_minimum_required(VERSION 3.22)
project(c_examples LANGUAGES C)

find_package(relight REQUIRED)

add_executable(control_loop control_loop.c)
target_link_libraries(control_loop PRIVATE relight::relight m)

add_library(myops MODULE plugin.c)
target_link_libraries(myops PRIVATE relight::relight)
