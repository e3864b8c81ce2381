#pragma once

#include "memory.hpp"

// The ports are views of the same DDR. Results leave in whole beats where they can, and otherwise
// in words, on the master that fetches commands. The other arguments are registers.
void rhosvd_hls(const uint32_t *list_port, const Beat *first_port, const Beat *second_port,
                Beat *beat_port, float *word_port, uint64_t commands, uint32_t count,
                uint32_t *identity, uint32_t *version, uint32_t *board, uint32_t *capabilities,
                uint32_t *status, uint32_t *completed);
