/* Marks memory that the library holds but nothing may touch, for AddressSanitizer. */
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define TC_POISONS 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TC_POISONS 1
#endif
#endif

#ifdef TC_POISONS
#include <sanitizer/asan_interface.h>
#define TC_POISON(address, bytes) __asan_poison_memory_region((address), (bytes))
#define TC_UNPOISON(address, bytes) __asan_unpoison_memory_region((address), (bytes))
#else
#define TC_POISONS 0
#define TC_POISON(address, bytes) ((void)0)
#define TC_UNPOISON(address, bytes) ((void)0)
#endif
