"""The FPGA cores' accuracy, speed and area."""
