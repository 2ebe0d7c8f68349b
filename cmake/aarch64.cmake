# Cross-compiles for 64-bit Arm with Debian's toolchain, against the libraries that
# scripts/unpack-packages has left in the folder `packages` of the build.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(triple aarch64-linux-gnu)
set(CMAKE_C_COMPILER ${triple}-gcc CACHE FILEPATH "")
set(CMAKE_CXX_COMPILER ${triple}-g++ CACHE FILEPATH "")
set(CMAKE_CUDA_HOST_COMPILER ${triple}-g++)
set(CMAKE_C_COMPILER_TARGET ${triple}) # for Clang
find_program(TERCEL_QEMU qemu-aarch64 REQUIRED)
set(TERCEL_QEMU_PREFIX /usr/${triple})
set(CMAKE_CROSSCOMPILING_EMULATOR ${TERCEL_QEMU} -L ${TERCEL_QEMU_PREFIX})

set(TERCEL_PACKAGES ${CMAKE_BINARY_DIR}/packages CACHE PATH "The libraries for Arm")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TERCEL_PACKAGES)
set(folders ${TERCEL_PACKAGES}/usr/lib/${triple} ${TERCEL_PACKAGES}/lib/${triple})
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES
    ${TERCEL_PACKAGES}/usr/include ${TERCEL_PACKAGES}/usr/include/${triple})
set(CMAKE_CUDA_STANDARD_INCLUDE_DIRECTORIES ${CMAKE_C_STANDARD_INCLUDE_DIRECTORIES})
set(CMAKE_FIND_ROOT_PATH ${TERCEL_PACKAGES} /usr/${triple})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_LIBDIR} ${TERCEL_PACKAGES}/usr/lib/${triple}/pkgconfig)

# The older kind of RPATH also serves the libraries' own needs, so programs run where they are built.
set(CMAKE_BUILD_RPATH ${folders})
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -Wl,--disable-new-dtags)
endforeach()
