# What `cmake --install` copies. Each part finds the others by a relative path, so the whole can move.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME core)
set(lib ${CMAKE_INSTALL_LIBDIR})

# Has an installed target that lies in `folder` look for libtercel.so in the library folder.
function(tercel_find_library_from target folder)
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH path ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${path})
endfunction()

install(TARGETS tercel tercel_archive EXPORT tercel INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set_target_properties(tercel_vision tercel_video PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS tercel_vision EXPORT tercel) # the core opens it from its own folder
install(TARGETS tercel_video DESTINATION ${lib})
install(DIRECTORY include/tercel TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)

if(TARGET tercel_command)
  tercel_find_library_from(tercel_command ${CMAKE_INSTALL_BINDIR})
  install(TARGETS tercel_command)
endif()

if(TARGET triton_tercel)
  tercel_find_library_from(triton_tercel ${lib}/tercel/backends/tercel)
  install(TARGETS triton_tercel DESTINATION ${lib}/tercel/backends/tercel)
endif()

if(TARGET tercel_onnxruntime)
  set_target_properties(tercel_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tercel_onnxruntime DESTINATION ${lib})
endif()

# The core opens it from its own folder.
if(TARGET tercel_cuda)
  install(TARGETS tercel_cuda DESTINATION ${lib} COMPONENT cuda)
endif()

install(EXPORT tercel NAMESPACE tercel:: FILE tercel-config.cmake DESTINATION ${lib}/cmake/tercel)
write_basic_package_version_file(tercel-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tercel-config-version.cmake DESTINATION ${lib}/cmake/tercel)

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(private_libraries tercel_archive TERCEL_NEEDS)
list(TRANSFORM private_libraries PREPEND -l)
list(JOIN private_libraries " " private_libraries)
foreach(package tercel tercel-vision)
  configure_file(cmake/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${lib}/pkgconfig)
endforeach()
