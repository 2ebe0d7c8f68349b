# A script: writes OUTPUT, which defines TC_BUILD_ID as VERSION and a hash of the files in HEADERS.
# The core and the CUDA library share those, and each refuses the other if they differ.

foreach(header ${HEADERS})
  file(SHA256 ${header} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 12 hash)
file(WRITE ${OUTPUT} "#define TC_BUILD_ID \"${VERSION}+${hash}\"\n")
