// Modules written in Rust, such as the reader of workbooks, take random bytes from a library that
// Wine 8 lacks. This stands in for it.

#include <windows.h>
// After windows.h, whose types it uses.
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) {
  return RtlGenRandom(bytes, (ULONG)count);
}
