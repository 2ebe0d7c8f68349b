# measure-card, which the GPU check takes along.

if(NOT TERCEL_TESTS OR NOT TARGET tercel_cuda)
  return()
endif()
enable_language(CXX CUDA)

tercel_glob(sources *.cu)
add_executable(measure-card ${sources})
target_link_libraries(measure-card PRIVATE tercel_settings tercel_cuda_headers ${CUDNN_LIBRARY})
# Unlike the backend's kernels, its kernel differs from sm_90 on.
set_target_properties(measure-card PROPERTIES CUDA_ARCHITECTURES "75;90" CUDA_STANDARD 17)
