cmake_minimum_required(VERSION 3.22)
file(STRINGS include/tercel/tercel.h version REGEX "^#define TERCEL_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(tercel VERSION ${version} DESCRIPTION "An ONNX inference engine for object detectors"
        LANGUAGES C)

# Inside another project, only the libraries are built.
option(TERCEL_COMMAND "Build the tercel command" ${PROJECT_IS_TOP_LEVEL})
option(TERCEL_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TERCEL_TRITON "Build the backend for Triton Inference Server" ${PROJECT_IS_TOP_LEVEL})
option(TERCEL_PROVIDER "Build the execution provider for ONNX Runtime" ${PROJECT_IS_TOP_LEVEL})
option(TERCEL_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TERCEL_INSTALL "Define what is installed and packaged" ${PROJECT_IS_TOP_LEVEL})
option(TERCEL_CUDA "Build the CUDA backend if the toolkit is found" ON)
option(TERCEL_AVX512 "Build the AVX-512 kernels on x86-64" ON)
option(TERCEL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TERCEL_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Settings.cmake)
# An enclosing project that names no build type must not get unoptimized kernels.
target_compile_options(tercel_settings INTERFACE "$<$<CONFIG:>:-O2;-DNDEBUG>")

if(TERCEL_TESTS)
  enable_testing()
endif()
foreach(part engine cuda vision cli examples serving python tests tests/gpu_sim bench/card)
  add_subdirectory(${part})
endforeach()
if(TERCEL_INSTALL)
  include(cmake/Install.cmake)
  include(cmake/Package.cmake)
endif()
