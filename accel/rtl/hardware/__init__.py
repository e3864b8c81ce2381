"""The integer core in Amaranth. `core.Core` is the top; the rest are its stages.

    s_axi_control -> registers -> sequencer -> decoder: a command becomes a matrix product
                                                   |
    m_axi_rows0,1    -> walker -> double buffer -+ v   +-------- one lane of several -----+
                                                 +---> | multiply-accumulate -> chain ->  |
    m_axi_columns0,1 -> walker -> double buffer -+     | partial sums -> round, saturate  |
                                                       +-----------------+----------------+
    m_axi_rows0      <- walker <- queue <--------------------------------+

The result is summed on chip, a block at a time. Each step adds one buffer's depth of the summed
index, and an operand's ports take steps in turn, each into alternate halves of its buffer. Within a
step the array takes one outer product a cycle, tile by tile; for a Gram matrix, tiles below the
diagonal are skipped. Bursts have at most 16 beats, which is also AXI3's limit, and stay inside
aligned runs of that many, so none crosses 4 KB. Narrowing rounds halves up, and saturates.

A convolution is the same product for each line of an image. The sequencer can run a product again
until its shift fits the result. Gram-Schmidt is a unit apart, with its own memory and multipliers,
which borrows the ports while the array rests. A convolution can keep its maps in that memory.
"""
