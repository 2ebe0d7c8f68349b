# What `cpack` makes: the Debian package tercel, and tercel-cuda if that backend is built.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Tercel")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
# Left to itself, CPack takes a lone component for none, and ignores the settings below.
set(CPACK_COMPONENTS_ALL core)
if(TARGET tercel_cuda)
  list(APPEND CPACK_COMPONENTS_ALL cuda)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)

set(CPACK_DEBIAN_CORE_PACKAGE_NAME tercel)
set(CPACK_DEBIAN_CORE_DESCRIPTION "The libraries, their headers and the tercel command.")
set(CPACK_DEBIAN_CORE_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_CORE_PACKAGE_RECOMMENDS fonts-dejavu-core) # for drawn labels

# NVIDIA's libraries often come from outside dpkg, so they cannot be required.
set(toolkit ${TERCEL_CUDA_MAJOR}-${TERCEL_CUDA_MINOR})
set(CPACK_DEBIAN_CUDA_PACKAGE_NAME tercel-cuda)
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA backend. It needs cuBLAS ${TERCEL_CUDA_MAJOR}, cuDNN 9 and NVRTC.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "tercel (= ${PROJECT_VERSION}), libstdc++6")
set(CPACK_DEBIAN_CUDA_PACKAGE_SUGGESTS
    "cuda-nvrtc-${toolkit}, libcublas-${toolkit}, libcudnn9-cuda-${TERCEL_CUDA_MAJOR}")

include(CPack)
