# What `pip install .` puts in the wheel beside the Python files. The package needs no build of its
# own: from a checkout it opens build/libtercel.so.

if(NOT SKBUILD)
  return()
endif()

set(parts tercel tercel_vision tercel_video tercel_command tercel_onnxruntime)
set_target_properties(${parts} PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
if(TARGET tercel_cuda)
  # NVIDIA's wheels, in the same site-packages, come before the libraries that it was linked to.
  get_target_property(linked tercel_cuda INSTALL_RPATH)
  set(wheels cudnn cu13 cublas)
  list(TRANSFORM wheels REPLACE .+ $ORIGIN/../../nvidia/\\0/lib)
  set_target_properties(tercel_cuda PROPERTIES INSTALL_RPATH "${wheels};${linked}")
  list(APPEND parts tercel_cuda)
endif()
add_custom_target(tercel_wheel DEPENDS ${parts})

# A wheel cannot hold links, so the library is one file under the name that the command asks for.
set_property(TARGET tercel PROPERTY VERSION)
install(TARGETS ${parts}
  RUNTIME DESTINATION tercel/native COMPONENT wheel
  LIBRARY DESTINATION tercel/native COMPONENT wheel NAMELINK_SKIP)

# The command looks beside the library for the font of its drawings.
find_file(FONT DejaVuSans.ttf PATHS /usr/share/fonts/truetype/dejavu)
if(FONT)
  install(FILES ${FONT} DESTINATION tercel/native COMPONENT wheel)
endif()
