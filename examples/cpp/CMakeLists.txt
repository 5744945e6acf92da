cmake_minimum_required(VERSION 3.22)
project(detect_voice LANGUAGES CXX)

find_package(relight REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)

add_executable(detect_voice detect_voice.cpp)
target_link_libraries(detect_voice PRIVATE relight::relight PkgConfig::sndfile)
