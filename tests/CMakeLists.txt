# The Criterion suites: each folder here that holds *_test.c files becomes build/tests/<folder>.
if(NOT TERCEL_TESTS)
  return()
endif()

pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)

tercel_glob(support_sources support/*.c)
add_library(tercel_test_support STATIC ${support_sources})
target_include_directories(tercel_test_support SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(tercel_test_support PUBLIC TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tercel_test_support PUBLIC tercel_static tercel_settings PkgConfig::CRITERION
                                                 PkgConfig::PROTOBUF_C Threads::Threads m)
add_dependencies(tercel_test_support tercel_core_objects) # which generates onnx.pb-c.h

if(TERCEL_QEMU)
  target_sources(tercel_test_support INTERFACE arm/emulated_exec.c)
  target_compile_definitions(tercel_test_support INTERFACE
    QEMU="${TERCEL_QEMU}" QEMU_PREFIX="${TERCEL_QEMU_PREFIX}")
  execute_process(COMMAND ${TERCEL_QEMU} --version OUTPUT_VARIABLE qemu_version)
  if(qemu_version MATCHES "version [0-8]\\.")
    target_compile_definitions(tercel_test_support PRIVATE QEMU_BEFORE_9)
  endif()
endif()

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
list(TRANSFORM suites REPLACE "/.*" "")
list(REMOVE_DUPLICATES suites)
list(REMOVE_ITEM suites gpu_sim)
foreach(suite ${suites})
  tercel_glob(sources ${suite}/*.c)
  add_executable(test_${suite} ${sources})
  target_link_libraries(test_${suite} PRIVATE tercel_test_support)
  set_target_properties(test_${suite} PROPERTIES OUTPUT_NAME ${suite}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  # The CUDA library lies one folder up, and is opened by name.
  set_property(TARGET test_${suite} APPEND PROPERTY BUILD_RPATH "$ORIGIN/..")
  add_test(NAME ${suite} COMMAND test_${suite})
endforeach()

add_executable(test_threads threads/threads.c)
target_link_libraries(test_threads PRIVATE tercel_test_support)
set_target_properties(test_threads PROPERTIES OUTPUT_NAME threads
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME threads COMMAND test_threads)

# The vision library's objects, on the tests' own copy of the core.
target_link_libraries(test_vision PRIVATE $<TARGET_OBJECTS:tercel_vision> tercel_vision_needs)
add_dependencies(test_vision tercel_vision)

# So that sweeps/refusals.c can refuse any request to a pool.
foreach(function zeroed uninitialized copy text format grow defer)
  target_link_options(test_sweeps PRIVATE LINKER:--wrap=tc_pool_${function})
endforeach()

add_subdirectory(fuzz)
