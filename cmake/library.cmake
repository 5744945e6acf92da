# The shared library, and how it is installed. A wheel holds it inside the package.
include(CMakePackageConfigHelpers)

file(GLOB_RECURSE api_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/*.cpp)
add_library(relight_objects OBJECT ${api_sources})
target_include_directories(relight_objects PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(relight_objects PRIVATE RELIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(relight_objects PRIVATE relight_lazy relight_inspect)
relight_compile_options(relight_objects)
relight_unify(relight_objects)
target_precompile_headers(relight_objects REUSE_FROM relight_headers)

add_library(relight_api SHARED)
add_library(relight::relight ALIAS relight_api)
target_link_libraries(relight_api PRIVATE relight_objects)
target_compile_features(relight_api PUBLIC cxx_std_20)
target_include_directories(relight_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(relight_api PROPERTIES OUTPUT_NAME relight EXPORT_NAME relight)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  set(exports ${PROJECT_BINARY_DIR}/generated/exports.map)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/exports.map.in ${exports} @ONLY)
  target_link_options(relight_api PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions)
  # A sanitizer's runtime is in the program.
  if(NOT RELIGHT_SANITIZE)
    target_link_options(relight_api PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(relight_api PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports})
else()
  set_target_properties(relight_api PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR relight/bin)
  set(CMAKE_INSTALL_INCLUDEDIR relight/include)
  set(CMAKE_INSTALL_LIBDIR relight/lib)
  # A wheel holds no links, so the name without a version would be a second copy.
  set(name_link NAMELINK_SKIP)
endif()
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/relight)
install(TARGETS relight_api EXPORT relight LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ${name_link}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/relight DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
        PATTERN detail EXCLUDE)
install(EXPORT relight NAMESPACE relight:: FILE relight-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(relight-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/relight-config-version.cmake DESTINATION ${package_folder})

if(NOT SKBUILD)
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
  # Paths are relative, so that the prefix may be chosen at installation, or moved.
  file(RELATIVE_PATH include_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${CMAKE_CURRENT_LIST_DIR}/relight.pc.in relight.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/relight.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
