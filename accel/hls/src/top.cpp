// The core: runs a list of commands from DDR, and stops at the first that fails.
#include "top.hpp"

#include "commands.hpp"

void rhosvd_hls(const uint32_t *list_port, const Beat *first_port, const Beat *second_port,
                Beat *beat_port, float *word_port, uint64_t commands, uint32_t count,
                uint32_t *identity, uint32_t *version, uint32_t *board, uint32_t *capabilities,
                uint32_t *status, uint32_t *completed) {
#pragma HLS interface mode=m_axi port=list_port bundle=list offset=off max_write_burst_length=64
#pragma HLS interface mode=m_axi port=word_port bundle=list offset=off max_write_burst_length=64
#pragma HLS interface mode=m_axi port=first_port bundle=first offset=off max_read_burst_length=64
#pragma HLS interface mode=m_axi port=second_port bundle=second offset=off max_read_burst_length=64
#pragma HLS interface mode=m_axi port=beat_port bundle=result offset=off
#pragma HLS aggregate variable=first_port
#pragma HLS aggregate variable=second_port
#pragma HLS aggregate variable=beat_port
#pragma HLS interface mode=s_axilite port=return bundle=control
#include "registers.inc"

  uint32_t outcome = commands % sizeof(uint32_t) ? STATUS_BAD_ADDRESS : STATUS_OK;
  outcome = count > LONGEST_LIST ? STATUS_BAD_SIZE : outcome;
  uint32_t done = 0;
  // Never pipelined: Vitis cannot know that one port reads what another wrote.
each_command:
  for (uint32_t number = 0; number < count && outcome == STATUS_OK; ++number) {
#pragma HLS loop_tripcount min=0 max=LONGEST_LIST
#pragma HLS pipeline off
    const Command command = fetch(list_port, commands + number * COMMAND_BYTES);
    outcome = check(command);
    if (outcome == STATUS_OK) {
      outcome = execute(first_port, second_port, beat_port, word_port, command);
    }
    done += outcome == STATUS_OK;
  }
  *identity = IDENTITY_HLS;
  *version = LAYOUT_VERSION;
  *board = BOARD;
  *capabilities = CAPABILITIES;
  *status = outcome;
  *completed = done;
}
