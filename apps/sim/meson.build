page_source = custom_target('page_source',
  input: ['page/embed', 'page/report.html'],
  depend_files: [
    'page/elements.js', 'page/heat_map.js', 'page/report.css', 'page/report.js', 'page/step_chart.js',
  ],
  output: 'page_source.cc',
  capture: true,
  command: ['sh', '@INPUT@'])

sim_core_lib = static_library('sim_core',
  'chart_data.cc', 'faults.cc', 'link_heat.cc', 'settings.cc',
  dependencies: [options_dep, sim_dep])

# The parts that tests call directly.
sim_core_dep = declare_dependency(link_with: sim_core_lib, dependencies: [options_dep, sim_dep])

sim_exe = executable('spraynic-sim',
  'flow_file.cc', 'json.cc', 'main.cc', 'options.cc', 'plan.cc', 'progress_bar.cc',
  'table.cc', page_source,
  # The time goes in the libraries, and CLI11 is slow to optimise.
  override_options: ['optimization=1'],
  dependencies: [cli11_dep, json_dep, options_dep, sim_core_dep],
  install: true,
  install_dir: private_libdir)
