"""The core without a board: its Verilog cycle by cycle, and models of its bits and its cycles."""
