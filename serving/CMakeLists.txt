# Tercel inside other programs' plugin interfaces. These see only the public API of the core, and
# declare the little that they need of their host's, so the build needs nothing of Triton or ONNX
# Runtime.

tercel_glob(sources common/*.c)
add_library(tercel_serving STATIC EXCLUDE_FROM_ALL ${sources})
target_link_libraries(tercel_serving PUBLIC tercel tercel_settings Threads::Threads)

# build/backends is a folder for Triton's --backend-directory.
if(TERCEL_TRITON)
  pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
  tercel_glob(sources triton/*.c)
  add_library(triton_tercel MODULE ${sources})
  set_target_properties(triton_tercel PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/backends/tercel)
  target_link_libraries(triton_tercel PRIVATE tercel_serving PkgConfig::JANSSON)
endif()

if(TERCEL_PROVIDER)
  pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
  tercel_compile_proto(schema ${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime/part.proto)
  tercel_glob(sources onnxruntime/*.c)
  add_library(tercel_onnxruntime MODULE ${sources} ${schema})
  target_include_directories(tercel_onnxruntime SYSTEM PRIVATE ${generated})
  target_link_libraries(tercel_onnxruntime PRIVATE tercel_serving PkgConfig::PROTOBUF_C)
  # ONNX Runtime may unload it while the core's threads, or CUDA, are still there.
  target_link_options(tercel_onnxruntime PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
endif()
