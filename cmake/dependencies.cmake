# Finds a package, or stops with the line that installs it.
macro(relight_require package debian_name)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "Relight needs ${package}. On Debian or Ubuntu:\n  sudo apt-get install ${debian_name}")
  endif()
endmacro()

# The same for a library that ships no CMake package. It becomes the target NAME::NAME.
macro(relight_require_library name header debian_name)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "Relight needs ${name}. On Debian or Ubuntu:\n  sudo apt-get install ${debian_name}")
  endif()
  add_library(${name}::${name} UNKNOWN IMPORTED)
  set_target_properties(${name}::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                                                    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endmacro()

find_package(Threads REQUIRED)
relight_require(fmt libfmt-dev)
relight_require(hwy libhwy-dev)
relight_require(ZLIB zlib1g-dev)
relight_require_library(minizip minizip/unzip.h libminizip-dev)
relight_require_library(deflate libdeflate.h libdeflate-dev)
relight_require(nlohmann_json nlohmann-json3-dev)

find_path(protozero_INCLUDE_DIR protozero/pbf_writer.hpp)
if(NOT protozero_INCLUDE_DIR)
  message(FATAL_ERROR "Relight needs protozero. On Debian or Ubuntu:\n  sudo apt-get install libprotozero-dev")
endif()
