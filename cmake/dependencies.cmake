# Finds a package, or stops with the line that installs it.
macro(relight_require package debian_name)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "Relight needs ${package}. On Debian or Ubuntu:\n  sudo apt-get install ${debian_name}")
  endif()
endmacro()

find_package(Threads REQUIRED)
relight_require(fmt libfmt-dev)
relight_require(hwy libhwy-dev)
