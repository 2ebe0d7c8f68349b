# Programs that show the C API, and a plugin library. They land in build/examples.

if(NOT TERCEL_EXAMPLES)
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

pkg_check_modules(PNG REQUIRED IMPORTED_TARGET libpng)

add_executable(detect detect.c)
target_link_libraries(detect PRIVATE tercel tercel_settings PkgConfig::PNG)

add_executable(detect_frames detect_frames.c)
target_link_libraries(detect_frames PRIVATE tercel_vision tercel_settings)

add_executable(serve serve.c)
target_link_libraries(serve PRIVATE tercel tercel_settings Threads::Threads)

add_library(decode_boxes MODULE plugin/decode_boxes.c)
target_link_libraries(decode_boxes PRIVATE tercel_settings m)
if(TARGET tercel_cuda)
  enable_language(CXX CUDA)
  target_sources(decode_boxes PRIVATE plugin/decode_boxes.cu)
  target_compile_definitions(decode_boxes PRIVATE WITH_CUDA)
  set_target_properties(decode_boxes PROPERTIES CUDA_ARCHITECTURES 75 CUDA_VISIBILITY_PRESET hidden)
endif()
