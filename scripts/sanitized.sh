# What sanitize and fuzz share.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

export PATH=$PWD/.venv/bin:$PATH
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

# Configures a build with the sanitizers "address", "fuzz" or "thread", and names its folder in $sanitized.
configure_sanitized() {
  install_packages clang-22 libclang-rt-22-dev lld-22 llvm-22
  sanitized=build-$1
  # Optimising takes longer than the tests would gain, but a fuzzer repays it.
  local level=-O0
  [[ $1 != fuzz ]] || level=-O1
  # GNU ld needs minutes for so many sections.
  cmake -S . -B "$sanitized" -G Ninja --log-level=WARNING -DRELIGHT_TESTS=ON -DRELIGHT_SANITIZE="$1" \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
    -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS=-fuse-ld=lld \
    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="$level -gline-tables-only -DNDEBUG"
}
