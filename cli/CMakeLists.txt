# The tercel command. It sees only the public API of the core, through the shared library.

if(NOT TERCEL_COMMAND)
  return()
endif()
pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET
  freetype2 jansson libprotobuf-c libutf8proc libzip)

tercel_compile_proto(schema ${CMAKE_CURRENT_SOURCE_DIR}/data/container.proto)
tercel_glob(sources *.c ${PROJECT_SOURCE_DIR}/bench/tool/*.c)
add_executable(tercel_command ${sources} ${schema})
target_include_directories(tercel_command SYSTEM PRIVATE ${generated})
set_target_properties(tercel_command PROPERTIES OUTPUT_NAME tercel)
target_link_libraries(tercel_command PRIVATE
  tercel tercel_vision tercel_settings PkgConfig::CLI_LIBRARIES Threads::Threads m)
