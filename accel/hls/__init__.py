"""The float32 core of doi:10.1007/s11227-025-07049-5, section 4, in Vitis HLS C++.

`src/top.cpp` runs a list of commands on four units, which use its AXI masters in turn. Each unit's
header says how it works. Unlike the paper's, the QR streams finished columns from DDR, so that tall
matrices fit, and the final truncation has a Jacobi eigen unit.
"""
