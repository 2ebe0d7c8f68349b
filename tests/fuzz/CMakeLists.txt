# The fuzz targets, build/tests/fuzz/<name>. With TERCEL_FUZZ, libFuzzer drives them; otherwise
# driver.c does.

add_library(tercel_fuzz OBJECT fuzz.c)
target_link_libraries(tercel_fuzz PUBLIC tercel_settings m)
if(TERCEL_FUZZ)
  target_link_options(tercel_fuzz INTERFACE -fsanitize=fuzzer)
else()
  target_sources(tercel_fuzz PRIVATE driver.c)
endif()
add_custom_target(fuzz_targets)

function(add_fuzz_target name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "SOURCES;LIBRARIES")
  add_executable(fuzz_${name} ${the_SOURCES})
  target_link_libraries(fuzz_${name} PRIVATE tercel_fuzz ${the_LIBRARIES})
  set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(fuzz_targets fuzz_${name})
endfunction()

tercel_glob(model_sources model/*.c)
add_fuzz_target(model SOURCES ${model_sources} LIBRARIES tercel_static PkgConfig::PROTOBUF_C)
target_include_directories(fuzz_model SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)

add_fuzz_target(tuning SOURCES tuning.c LIBRARIES tercel_static)

# The command's objects, without its main().
set(command "$<FILTER:$<TARGET_OBJECTS:tercel_command>,EXCLUDE,/main\\.c\\.o$>" tercel tercel_vision
            ${CLI_LIBRARIES_LDFLAGS} Threads::Threads ${CMAKE_DL_LIBS})
foreach(name numpy suite)
  add_fuzz_target(${name} SOURCES ${name}.c text.c LIBRARIES ${command})
  add_dependencies(fuzz_${name} tercel_command)
endforeach()

add_fuzz_target(preset SOURCES preset.c text.c LIBRARIES tercel tercel_vision)
target_compile_definitions(fuzz_preset PRIVATE ROOT="${PROJECT_SOURCE_DIR}")

# Clang takes many minutes to instrument the kernels once their loops are unrolled.
foreach(kernels tercel_portable_objects tercel_avx2_objects)
  if(TERCEL_FUZZ AND TARGET ${kernels})
    target_compile_options(${kernels} PRIVATE -O0)
  endif()
endforeach()
