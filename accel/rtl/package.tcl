# Vivado: package the Verilog as an IP under ip/. Interfaces are recognised by their ports' names.

file delete -force ip
create_project -force package package -part $part
add_files -norecurse $top.v
set_property top $top [current_fileset]
update_compile_order -fileset sources_1
lassign [split $core_type :] vendor library name version
ipx::package_project -root_dir ip/$top -vendor $vendor -library $library -taxonomy /UserIP \
  -import_files
set core [ipx::current_core]
set_property name $name $core
set_property version $version $core

foreach interface [concat s_axi_control $masters] {
  if {[llength [ipx::get_bus_interfaces $interface -of_objects $core]] == 0} {
    error "Vivado did not recognise $interface as an AXI interface"
  }
  ipx::associate_bus_interfaces -busif $interface -clock ap_clk $core
}

# Left at its default, the interconnect would take two bursts at a time, and starve the array.
foreach master $masters {
  set interface [ipx::get_bus_interfaces $master -of_objects $core]
  foreach {parameter value} $master_settings {
    set_property value $value [ipx::add_bus_parameter $parameter $interface]
  }
}

ipx::update_checksums $core
ipx::save_core $core
close_project
