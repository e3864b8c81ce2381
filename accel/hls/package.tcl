# Vitis HLS: run the testbench, synthesize the core, and package it in ip/.

open_project -reset hls
set_top $top
add_files src/top.cpp -cflags "-std=c++14"
add_files -tb src/testbench.cpp -cflags "-std=c++14"
open_solution -reset solution -flow_target vivado
set_part $part
create_clock -period [expr {1000.0 / $clock_mhz}]
config_interface -m_axi_addr64=$wide_addresses
# Only the loops that ask for it are pipelined.
config_compile -pipeline_loops 0
csim_design -O
csynth_design
lassign [split $core_type :] vendor library name version
export_design -format ip_catalog -vendor $vendor -library $library -ipname $name -version $version
file delete -force ip
file copy hls/solution/impl/ip ip
exit
