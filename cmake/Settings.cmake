# What every target of the project shares: the language, warnings and sanitizers.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The hot loops are vectorised by hand; -O3 would only add build time and size.
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g1")

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Link this privately. Includes are written from the repository's root: "engine/base/status.h".
add_library(tercel_settings INTERFACE)
target_include_directories(tercel_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tercel_settings INTERFACE $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)

# Contraction is off so that a*b+c rounds alike everywhere; kernels ask for FMA by name.
set(flags -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla -Wformat=2
          -Wno-missing-field-initializers)
if(TERCEL_WERROR)
  list(APPEND flags -Werror)
endif()
option(TERCEL_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(TERCEL_FUZZ "Build for libFuzzer; needs Clang and TERCEL_SANITIZE" OFF)
if(TERCEL_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(TERCEL_SANITIZE_THREADS)
  set(sanitizers -fsanitize=thread)
endif()
if(TERCEL_FUZZ)
  # Tracing comparisons would slow the kernels tenfold, and the mutator knows the numbers to try.
  list(APPEND flags -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
endif()
if(sanitizers)
  list(APPEND flags ${sanitizers} -fno-omit-frame-pointer)
  target_link_options(tercel_settings INTERFACE ${sanitizers})
endif()
target_compile_options(tercel_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
find_program(PROTOC_C protoc-c REQUIRED)

# Sets `variable` to the C file that protoc-c makes of a schema. Its header goes beside it.
function(tercel_compile_proto variable schema)
  cmake_path(GET schema PARENT_PATH folder)
  cmake_path(GET schema STEM name)
  add_custom_command(OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${folder} --c_out=${generated} ${name}.proto DEPENDS ${schema})
  set(${variable} ${generated}/${name}.pb-c.c PARENT_SCOPE)
endfunction()

# Makes the target tercel_<name>, whose <name>.h defines TC_<NAME> as a hash of the files.
function(tercel_hash_files name)
  string(TOUPPER TC_${name} macro)
  add_custom_command(
    OUTPUT ${generated}/${name}.h
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${generated}/${name}.h -DNAME=${macro}
            -DVERSION=${PROJECT_VERSION} "-DFILES=${ARGN}" -P ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
    DEPENDS ${ARGN} COMMENT "Hashing the files of ${name}.h" VERBATIM)
  add_library(tercel_${name} INTERFACE ${generated}/${name}.h)
  target_include_directories(tercel_${name} SYSTEM INTERFACE ${generated})
endfunction()

# Sets `variable` to the files that match the patterns, in subfolders too.
function(tercel_glob variable)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()
