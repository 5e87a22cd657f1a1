#pragma once

namespace nearvote {

// Whether this is an Arm CPU with dot products of bytes, and NEARVOTE_SIMD did not rule them out
// when this was first asked. Only the dense index gains by them, so they are no SimdLevel.
bool uses_dot_products();

}  // namespace nearvote
