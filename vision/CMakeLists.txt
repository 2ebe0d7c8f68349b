# libtercel_vision.so: pictures and their codecs. The command links it, and the core's ImageDecoder
# opens it.

pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libexif libjpeg libopenjp2 libpng libtiff-4 libwebp)

tercel_glob(sources *.c)
add_library(tercel_vision SHARED ${sources})
target_link_libraries(tercel_vision PUBLIC tercel PRIVATE tercel_settings PkgConfig::CODECS m)
set_target_properties(tercel_vision PROPERTIES EXPORT_NAME vision)
add_library(tercel::vision ALIAS tercel_vision)
