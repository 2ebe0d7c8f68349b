# The CUDA backend: libtercel_cuda.so for CUDA 13, or libtercel_cuda12.so.
# tests/gpu_sim builds the same sources a second time.

if(NOT TERCEL_CUDA)
  return()
endif()
find_package(CUDAToolkit 12.2 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublasLt)
  message(STATUS "No toolkit for CUDA 12.2 or later with cuBLAS: building without the CUDA backend")
  return()
endif()
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDNN_ROOT
          PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} ENV CUDNN_ROOT
             PATH_SUFFIXES lib)
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "No cuDNN 9 (set CUDNN_ROOT to its folder): building without the CUDA backend")
  return()
endif()

set(TERCEL_CUDA_MAJOR ${CUDAToolkit_VERSION_MAJOR} CACHE INTERNAL "")
set(TERCEL_CUDA_MINOR ${CUDAToolkit_VERSION_MINOR} CACHE INTERNAL "")
string(REPLACE cuda13 cuda name tercel_cuda${TERCEL_CUDA_MAJOR})

# Code for sm_80 also serves 86 and 89, sm_100 serves 103, and sm_120 serves 121. A Jetson takes only
# its own: 87 for Orin, and 110 for Thor.
set(architectures 75 80 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 100 120)
endif()
if(TERCEL_CUDA_MAJOR EQUAL 12)
  list(APPEND architectures 87)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  list(APPEND architectures 87 110)
endif()
if(TERCEL_SANITIZE)
  set(architectures "")
endif()
set(TERCEL_CUDA_ARCHITECTURES "${architectures}" CACHE STRING
    "GPU architectures to compile for; empty builds the backend for the simulated GPU only")

# NVIDIA's headers, without the libraries.
add_library(tercel_cuda_headers INTERFACE)
target_include_directories(tercel_cuda_headers SYSTEM INTERFACE
  ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})

# Everything that the real and the simulated library have in common.
tercel_glob(sources *.c *.cu ${PROJECT_SOURCE_DIR}/plugins/*.cu ${PROJECT_SOURCE_DIR}/plugins/*_cuda.c
            ${PROJECT_SOURCE_DIR}/engine/api/*_cuda.c)
# A kernel that has changed must earn its place again, so the tuning cache knows this hash.
tercel_glob(headers *.h *.cuh)
tercel_hash_files(kernels_id ${sources} ${headers})
add_library(tercel_cuda_backend INTERFACE)
target_sources(tercel_cuda_backend INTERFACE ${sources})
target_link_libraries(tercel_cuda_backend INTERFACE
  tercel_settings tercel_build_id tercel_kernels_id tercel_cuda_headers tercel_base
  Threads::Threads m ${CMAKE_DL_LIBS})
target_link_options(tercel_cuda_backend INTERFACE LINKER:--no-undefined LINKER:--exclude-libs,ALL)

if(NOT TERCEL_CUDA_ARCHITECTURES OR NOT sources)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CXX CUDA)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CUDA_FLAGS_DEBUG "-lineinfo")

add_library(tercel_cuda MODULE)
target_link_libraries(tercel_cuda PRIVATE tercel_cuda_backend)
set_target_properties(tercel_cuda PROPERTIES
  OUTPUT_NAME ${name} CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)

# With CUDA 12, a Jetson has a runtime of its own, which is not that of Arm's servers.
if(TERCEL_CUDA_MAJOR EQUAL 12 AND CMAKE_CROSSCOMPILING)
  set_target_properties(tercel_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
endif()

# The folders are named because CMake leaves those that nvcc searches out of a RUNPATH, although the
# dynamic linker may not know them.
cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
cmake_path(GET CUDA_cublasLt_LIBRARY PARENT_PATH cublas_folder)
set(folders ${cudnn_folder} ${cublas_folder})
list(REMOVE_DUPLICATES folders)
set_target_properties(tercel_cuda PROPERTIES INSTALL_RPATH "${folders}" BUILD_WITH_INSTALL_RPATH ON)

# A file is translated to PTX only for the first card of each kind whose instructions it uses, and
# that is assembled for the later ones too. All use Hopper's early start, and those under
# kernels/tensor also Ampere's products and copies. The driver compiles the PTX for any other card.
function(list_targets variable)
  set(left ${TERCEL_CUDA_ARCHITECTURES})
  foreach(ptx ${ARGN})
    set(codes "")
    foreach(card ${left})
      if(card GREATER_EQUAL ptx)
        string(APPEND codes ,sm_${card})
        list(REMOVE_ITEM left ${card})
      endif()
    endforeach()
    if(codes)
      list(APPEND options "--generate-code=arch=compute_${ptx},code=[compute_${ptx}${codes}]")
    endif()
  endforeach()
  set(${variable} "${options}" PARENT_SCOPE)
endfunction()
list_targets(for_most 90 75)
list_targets(for_tensor_cores 90 80 75)
foreach(source ${sources})
  if(source MATCHES "/kernels/tensor/[^/]*\\.cu$")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${for_tensor_cores}")
  elseif(source MATCHES "\\.cu$")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${for_most}")
  endif()
endforeach()
set(flags --fmad=false --expt-relaxed-constexpr -Xptxas=--warn-on-spills,--warning-as-error)
if(TERCEL_WERROR)
  list(APPEND flags --Werror=all-warnings)
endif()
target_compile_options(tercel_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
