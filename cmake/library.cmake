# The shared library, and how it is installed. A wheel holds it inside the package.
include(CMakePackageConfigHelpers)

file(GLOB_RECURSE api_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/*.cpp)
add_library(relight_objects OBJECT ${api_sources})
target_include_directories(relight_objects PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(relight_objects PRIVATE RELIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(relight_objects PRIVATE relight_lazy relight_inspect)
relight_compile_options(relight_objects)
target_precompile_headers(relight_objects REUSE_FROM relight_headers)

add_library(relight_api SHARED)
add_library(relight::relight ALIAS relight_api)
target_link_libraries(relight_api PRIVATE relight_objects)
target_compile_features(relight_api PUBLIC cxx_std_20)
target_include_directories(relight_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(relight_api PROPERTIES OUTPUT_NAME relight EXPORT_NAME relight)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  target_link_options(relight_api PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map
                                          LINKER:-Bsymbolic-functions LINKER:--no-undefined)
endif()

if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR relight/lib)
  set(CMAKE_INSTALL_INCLUDEDIR relight/include)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
else()
  include(GNUInstallDirs)
  set_target_properties(relight_api PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/relight)
install(TARGETS relight_api EXPORT relight LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/relight DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
        PATTERN detail EXCLUDE)
install(EXPORT relight NAMESPACE relight:: FILE relight-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(relight-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/relight-config-version.cmake DESTINATION ${package_folder})
