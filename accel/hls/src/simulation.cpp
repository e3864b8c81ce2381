// C simulation: one start of the core, on a block of memory and a file of 32-bit registers.
#include "layout.hpp"
#include "top.hpp"

extern "C" void run_core(void *memory, uint32_t *registers) {
  const auto at = [registers](uint32_t offset) { return registers + offset / sizeof(uint32_t); };
  const uint64_t commands = at(REGISTER_COMMANDS)[0] | uint64_t{at(REGISTER_COMMANDS)[1]} << 32;
  rhosvd_hls(static_cast<const uint32_t *>(memory), static_cast<const Beat *>(memory),
             static_cast<const Beat *>(memory), static_cast<Beat *>(memory),
             static_cast<float *>(memory), commands, *at(REGISTER_COUNT), at(REGISTER_IDENTITY),
             at(REGISTER_VERSION), at(REGISTER_BOARD), at(REGISTER_CAPABILITIES),
             at(REGISTER_STATUS), at(REGISTER_COMPLETED));
}
