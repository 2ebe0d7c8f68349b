# libtercel_vision.so: pictures, presets, the detector and mAP. The command links it, and the core's
# ImageDecoder opens it.

pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libexif libjpeg libopenjp2 libpng libtiff-4 libwebp libwebpdemux)
pkg_check_modules(TEXT_READERS REQUIRED IMPORTED_TARGET jansson libutf8proc yaml-0.1)

# Each presets/NAME.yaml becomes a row {"NAME", "text"} of the table in presets/built_in.c.
tercel_glob(presets presets/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
set(rows "")
foreach(preset ${presets})
  cmake_path(GET preset STEM name)
  file(READ ${preset} text HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" text ${text})
  string(APPEND rows "{\"${name}\", \"${text}\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/built_in_presets.inc CONTENT "@rows@" @ONLY)

tercel_glob(video_sources video/*.c)
tercel_glob(sources *.c)
list(REMOVE_ITEM sources ${video_sources})
add_library(tercel_vision SHARED ${sources})
add_library(tercel_vision_needs INTERFACE)
target_link_libraries(tercel_vision_needs INTERFACE PkgConfig::CODECS PkgConfig::TEXT_READERS m)
target_link_libraries(tercel_vision PUBLIC tercel PRIVATE tercel_settings tercel_vision_needs)
target_include_directories(tercel_vision SYSTEM PRIVATE ${generated})
set_target_properties(tercel_vision PROPERTIES EXPORT_NAME vision)
add_library(tercel::vision ALIAS tercel_vision)

# libtercel_video.so: all that uses FFmpeg, whose libraries take long to load. The vision library
# opens it at the first video.
pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET libavcodec libavformat libavutil libswscale)
add_library(tercel_video MODULE ${video_sources})
target_link_libraries(tercel_video PRIVATE tercel tercel_settings PkgConfig::FFMPEG m)
add_dependencies(tercel_vision tercel_video)
