# The core library: the parser, the engine, the plugins' host code, and the tools.

pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(TEXT REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
set(libraries PkgConfig::PROTOBUF_C PkgConfig::XXHASH PkgConfig::TEXT PkgConfig::ZIP
              Threads::Threads m ${CMAKE_DL_LIBS})

# What the CUDA library has a copy of too.
tercel_glob(base_sources base/*.c graph/graph.c graph/primitives/layer_view.c)
add_library(tercel_base_objects OBJECT ${base_sources})
target_link_libraries(tercel_base_objects PRIVATE tercel_settings PkgConfig::XXHASH)
add_library(tercel_base STATIC $<TARGET_OBJECTS:tercel_base_objects>)
target_link_libraries(tercel_base PUBLIC PkgConfig::XXHASH Threads::Threads m ${CMAKE_DL_LIBS})

tercel_compile_proto(schema ${PROJECT_SOURCE_DIR}/parser/onnx.proto)

# The core and the CUDA library share these, and each refuses the other if they differ.
tercel_glob(shared_headers *.h *.def ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/plugins/*.h)
tercel_hash_files(build_id ${shared_headers})

tercel_glob(cpu_kernel_sources cpu/kernels/*.c api/*_cpu.c ${PROJECT_SOURCE_DIR}/plugins/*_cpu.c)
tercel_glob(core_sources *.c ${PROJECT_SOURCE_DIR}/parser/*.c ${PROJECT_SOURCE_DIR}/plugins/*.c
            ${PROJECT_SOURCE_DIR}/tools/*.c)
list(REMOVE_ITEM core_sources ${base_sources} ${cpu_kernel_sources})
list(FILTER core_sources EXCLUDE REGEX "_cuda\\.c$")
add_library(tercel_core_objects OBJECT ${core_sources} ${schema})
target_include_directories(tercel_core_objects SYSTEM PRIVATE ${generated})
target_link_libraries(tercel_core_objects PRIVATE tercel_settings tercel_build_id ${libraries})
set(objects $<TARGET_OBJECTS:tercel_base_objects> $<TARGET_OBJECTS:tercel_core_objects>)

# The CPU kernels are compiled once for each instruction set, but for those in a folder `neon`.
tercel_glob(neon_sources cpu/kernels/product/neon/*.c)
list(REMOVE_ITEM cpu_kernel_sources ${neon_sources})
macro(add_instruction_set name)
  add_library(tercel_${name}_objects OBJECT ${cpu_kernel_sources})
  target_compile_definitions(tercel_${name}_objects PRIVATE TC_ISA_NAME=${name})
  target_compile_options(tercel_${name}_objects PRIVATE ${ARGN})
  target_link_libraries(tercel_${name}_objects PRIVATE tercel_settings)
  string(TOUPPER ${name} upper_name)
  target_compile_definitions(tercel_core_objects PRIVATE TC_HAS_${upper_name})
  list(APPEND objects $<TARGET_OBJECTS:tercel_${name}_objects>)
endmacro()
# GCC interleaves independent chains, which hides their latency, only if it schedules early.
set_source_files_properties(cpu/kernels/opcodes.c PROPERTIES
  COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fschedule-insns>")
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma -mprfchw)
  if(TERCEL_AVX512)
    add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mprfchw)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Clang's own assembler ignores what TC_LATER_ARM allows. A newer -march would let the compiler
  # use those instructions anywhere.
  add_instruction_set(neon -DTC_NEON $<$<C_COMPILER_ID:Clang>:-fno-integrated-as>)
  target_sources(tercel_neon_objects PRIVATE ${neon_sources})
endif()

add_library(tercel SHARED ${objects})
set_target_properties(tercel PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# For the tests, which reach inside.
add_library(tercel_static STATIC EXCLUDE_FROM_ALL ${objects})
set_target_properties(tercel_static PROPERTIES OUTPUT_NAME tercel_internal)

foreach(library tercel tercel_static)
  target_link_libraries(${library} PRIVATE tercel_settings ${libraries})
endforeach()

# The static library for users is one object in which only the API is global, so that no name of
# ours, or of ONNX's schema, can clash with one of theirs.
add_custom_command(
  OUTPUT tercel.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o tercel.o ${objects}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=tercel_* tercel.o
  DEPENDS ${objects} tercel
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(tercel_archive STATIC ${CMAKE_CURRENT_BINARY_DIR}/tercel.o)
set(needs ${PROTOBUF_C_LIBRARIES} ${XXHASH_LIBRARIES} ${TEXT_LIBRARIES} ${ZIP_LIBRARIES}
          pthread m dl)
set_target_properties(tercel_archive PROPERTIES OUTPUT_NAME tercel EXPORT_NAME static
  LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} TERCEL_NEEDS "${needs}")
target_link_libraries(tercel_archive INTERFACE
  "$<BUILD_INTERFACE:${libraries}>" "$<INSTALL_INTERFACE:${needs}>")

foreach(library tercel tercel_static tercel_archive)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
add_library(tercel::tercel ALIAS tercel)
add_library(tercel::static ALIAS tercel_archive)
