# Vivado: join the core in ip/ to the board's processor, and build its .bit and .hwh.

# Batch mode does not look in the board store unless it is told to.
set store [get_property LOCAL_ROOT_DIR [xhub::get_xstores xilinx_board_store]]
set_param board.repoPaths [concat [get_param board.repoPaths] [list $store]]
create_project -force system vivado -part $part
set board [get_board_parts -quiet -latest_file_version $board_part:*]
if {[llength $board] == 0} {
  error "Vivado has no board files for $board_part; install them from Tools > Vivado Store"
}
set_property board_part [lindex $board 0] [current_project]
set_property ip_repo_paths ip [current_project]
update_ip_catalog

create_bd_design system
create_bd_cell -type ip -vlnv xilinx.com:ip:$processor ps
apply_bd_automation -rule xilinx.com:bd_rule:$processor -config $automation [get_bd_cells ps]
set_property -dict [concat $processor_settings $clock_setting $clock_mhz] [get_bd_cells ps]
create_bd_cell -type ip -vlnv xilinx.com:ip:proc_sys_reset resets
create_bd_cell -type ip -vlnv $core_type core

proc join_pins {source sinks} {
  foreach sink $sinks {
    connect_bd_net [get_bd_pins $source] [get_bd_pins $sink]
  }
}

join_pins $clock [concat core/ap_clk resets/slowest_sync_clk $port_clocks]
join_pins $reset resets/ext_reset_in
join_pins resets/peripheral_aresetn core/ap_rst_n

# A SmartConnect converts the width, and on a Zynq-7000 from AXI4 to its ports' AXI3.
foreach {name master slave} $links {
  create_bd_cell -type ip -vlnv xilinx.com:ip:smartconnect $name
  set_property -dict {CONFIG.NUM_SI 1 CONFIG.NUM_MI 1} [get_bd_cells $name]
  connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $name/S00_AXI]
  connect_bd_intf_net [get_bd_intf_pins $name/M00_AXI] [get_bd_intf_pins $slave]
  join_pins $clock $name/aclk
  join_pins resets/peripheral_aresetn $name/aresetn
}
assign_bd_address
validate_bd_design
save_bd_design

add_files -norecurse [make_wrapper -files [get_files system.bd] -top]
set_property top system_wrapper [current_fileset]
launch_runs impl_1 -to_step write_bitstream -jobs 4
wait_on_run impl_1
if {[get_property PROGRESS [get_runs impl_1]] ne "100%"} {
  error "the build failed; see the logs in vivado/system.runs"
}
# Vivado writes a bitstream even when it is too slow for its clock, and would compute wrongly.
foreach slack {STATS.WNS STATS.WHS} {
  if {[get_property $slack [get_runs impl_1]] < 0} {
    error "timing is not met at $clock_mhz MHz; lower clock_mhz at the head of bitstream.tcl"
  }
}
file copy -force vivado/system.runs/impl_1/system_wrapper.bit $top.bit
file copy -force vivado/system.gen/sources_1/bd/system/hw_handoff/system.hwh $top.hwh
