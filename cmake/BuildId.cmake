# A script: writes OUTPUT, which defines NAME as VERSION and a hash of the FILES.

foreach(file ${FILES})
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 12 hash)
file(WRITE ${OUTPUT} "#define ${NAME} \"${VERSION}+${hash}\"\n")
