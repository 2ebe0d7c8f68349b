# The simulated GPU: gpu_sim/libcuda.so.1, the backend built against it, and simulate-gpu.

if(NOT TERCEL_TESTS OR NOT TARGET tercel_cuda_backend OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE} -g1")
set(CMAKE_CXX_FLAGS_DEBUG "${CMAKE_C_FLAGS_DEBUG}")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gpu_sim)
set(rig ${CMAKE_CURRENT_SOURCE_DIR})

# One library stands in for the driver, the runtime, cuBLASLt and the front of cuDNN.
tercel_glob(sources runtime/*.c kernel/*.c libraries/*.c)
add_library(tercel_gpu_sim SHARED ${sources})
get_filename_component(cudnn_folder ${CUDNN_LIBRARY} DIRECTORY)
get_filename_component(cudart_folder ${CUDA_CUDART} DIRECTORY)
set_target_properties(tercel_gpu_sim PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  C_VISIBILITY_PRESET default BUILD_RPATH "${cudnn_folder};${cudart_folder}")
target_compile_options(tercel_gpu_sim PRIVATE -O2 -march=x86-64-v3 -fcf-protection=none)
target_link_libraries(tercel_gpu_sim PUBLIC tercel_cuda_headers
  PRIVATE tercel_settings Threads::Threads m ${CMAKE_DL_LIBS})
target_link_options(tercel_gpu_sim PRIVATE
  LINKER:--version-script=${rig}/exports.map LINKER:-z,nodelete LINKER:--no-undefined)
# The hot loops check their ranges up front; sanitizers are there for the code under test.
set_source_files_properties(kernel/fiber.c kernel/scheduler.c kernel/mma.c libraries/array.c
  libraries/cudnn_convolution.c libraries/cudnn_program.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

add_library(tercel_nvml_sim SHARED management/nvml.c)
set_target_properties(tercel_nvml_sim PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  C_VISIBILITY_PRESET default)
target_link_libraries(tercel_nvml_sim PRIVATE tercel_settings)
add_dependencies(tercel_gpu_sim tercel_nvml_sim)

# Link this to have the host compiler build a target's .cu files, once they are marked as C++.
# Misaligned access, fatal on a GPU and harmless on x86, is checked in every build.
add_library(tercel_simulated_kernels INTERFACE)
set(checks -fsanitize=alignment,bounds -fno-sanitize-recover=all)
set(flags "SHELL:-include ${rig}/kernel/device.cuh" -march=x86-64-v3 -fno-strict-aliasing
          -fdata-sections -fno-exceptions -Wno-unknown-pragmas ${checks})
target_compile_options(tercel_simulated_kernels INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
target_link_options(tercel_simulated_kernels INTERFACE ${checks} LINKER:-T,${rig}/kernel/shared.ld)
target_link_libraries(tercel_simulated_kernels INTERFACE tercel_gpu_sim)

get_target_property(kernels tercel_cuda_backend INTERFACE_SOURCES)
if(kernels)
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/cuda/libraries/imports.c PROPERTIES
    COMPILE_DEFINITIONS "TC_CUDNN_FILE=\"libcuda.so.1\";TC_CUBLAS_FILE=\"libcuda.so.1\"")
  add_library(tercel_cuda_simulated MODULE)
  set_target_properties(tercel_cuda_simulated PROPERTIES OUTPUT_NAME tercel_cuda)
  target_compile_definitions(tercel_cuda_simulated PRIVATE SIM_MUST_AWAIT=true)
  target_link_libraries(tercel_cuda_simulated PRIVATE tercel_cuda_backend tercel_simulated_kernels)
endif()

if(TERCEL_EXAMPLES)
  set(example ${PROJECT_SOURCE_DIR}/examples/plugin/decode_boxes)
  set_source_files_properties(${example}.cu PROPERTIES LANGUAGE CXX)
  add_library(decode_boxes_simulated MODULE ${example}.c ${example}.cu)
  set_target_properties(decode_boxes_simulated PROPERTIES OUTPUT_NAME decode_boxes)
  target_compile_definitions(decode_boxes_simulated PRIVATE WITH_CUDA)
  target_link_libraries(decode_boxes_simulated PRIVATE tercel_settings tercel_simulated_kernels m)
endif()

set(sanitizer_libraries "")
if(TERCEL_SANITIZE)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
    OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(sanitizer_libraries "${asan} libstdc++.so.6")
endif()
configure_file(leaks.txt ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/leaks.txt COPYONLY)
configure_file(simulate-gpu.in ${PROJECT_BINARY_DIR}/simulate-gpu @ONLY)

# The rig's own tests: right answers from right code, and a report of each planted fault.
pkg_check_modules(rig_criterion REQUIRED IMPORTED_TARGET criterion)
tercel_glob(sources tests/*.c tests/*.cu)
set_source_files_properties(tests/kernels.cu tests/tensor_kernels.cu PROPERTIES LANGUAGE CXX)
add_executable(gpu_sim_tests ${sources})
set_target_properties(gpu_sim_tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(gpu_sim_tests PRIVATE
  tercel_settings tercel_simulated_kernels PkgConfig::rig_criterion Threads::Threads m)
add_test(NAME gpu_sim COMMAND ${PROJECT_BINARY_DIR}/simulate-gpu $<TARGET_FILE:gpu_sim_tests>)
target_compile_options(gpu_sim_tests PRIVATE -mf16c)

# The backend's own suite, and those of built-in and custom operators with `cuda` as their target.
add_test(NAME cuda_simulated COMMAND ${PROJECT_BINARY_DIR}/simulate-gpu $<TARGET_FILE:test_cuda>)
foreach(suite operators plugin vision)
  add_test(NAME ${suite}_simulated
           COMMAND ${PROJECT_BINARY_DIR}/simulate-gpu $<TARGET_FILE:test_${suite}>)
  set_tests_properties(${suite}_simulated PROPERTIES ENVIRONMENT TERCEL_TEST_DEVICE=cuda)
endforeach()
add_test(NAME counts_simulated COMMAND ${PROJECT_BINARY_DIR}/simulate-gpu $<TARGET_FILE:test_engine>
                                       --filter differential/shapes_that*)
set_tests_properties(counts_simulated PROPERTIES
                     ENVIRONMENT "TERCEL_TEST_DEVICE=cuda;TERCEL_TEST_MODELS=30")
if(NOT TERCEL_SANITIZE)
  function(add_operator_test name filter)
    add_test(NAME operators_simulated_${name}
             COMMAND ${PROJECT_BINARY_DIR}/simulate-gpu $<TARGET_FILE:test_operators> --filter ${filter})
    set_tests_properties(operators_simulated_${name} PROPERTIES
                         ENVIRONMENT "TERCEL_TEST_DEVICE=cuda;${ARGN}")
  endfunction()
  # cuDNN takes seconds to compile each layer of these, and int8 is alike in every precision.
  set(compiled "integer/@(dense_and_grouped|weights_too_large|large_layers)*")
  add_operator_test(fp16 "!(${compiled})" TERCEL_TEST_PRECISION=fp16)
  # A short form on each card, of what depends on the libraries' engines or on shared memory.
  set(cards 75 80 87 89 90)
  if(${TERCEL_CUDA_MAJOR}.${TERCEL_CUDA_MINOR} VERSION_GREATER_EQUAL 12.8)
    list(APPEND cards 100 120)
  endif()
  foreach(card ${cards})
    set(tests "@(conv|gemm|matmul|nms|top_k_kernels)/*")
    if(card MATCHES "75|120")
      string(APPEND tests "|integer/large_layers*")
    endif()
    add_operator_test(sm_${card} "@(${tests})" TERCEL_TEST_DISABLE=tuning
                      TERCEL_SIM_ARCH=${card} TERCEL_TEST_PRECISION=fp16 TERCEL_TEST_MODELS=1)
  endforeach()
endif()
# One order of threads can hide a missing barrier, and Turing takes other instructions.
function(add_kernel_test name setting)
  add_test(NAME cuda_simulated_${name}
           COMMAND ${PROJECT_BINARY_DIR}/simulate-gpu $<TARGET_FILE:test_cuda> --filter kernels*/*)
  set_tests_properties(cuda_simulated_${name} PROPERTIES ENVIRONMENT ${setting})
endfunction()
add_kernel_test(forward TERCEL_SIM_ORDER=forward)
add_kernel_test(reverse TERCEL_SIM_ORDER=reverse)
add_kernel_test(sm_75 TERCEL_SIM_ARCH=75)
# Results take another way to the host on a GPU that shares its memory.
add_test(NAME cuda_simulated_sm_87 COMMAND ${PROJECT_BINARY_DIR}/simulate-gpu $<TARGET_FILE:test_cuda>
         --filter "@(kernels_pixels|feed_back|overflow|bounded*|faults)/*")
set_tests_properties(cuda_simulated_sm_87 PROPERTIES ENVIRONMENT TERCEL_SIM_ARCH=87)
