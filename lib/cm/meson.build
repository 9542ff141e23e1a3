# Headers only: this project supplies the library behind them.
rdmacm_headers_dep = dependency('librdmacm').partial_dependency(compile_args: true)

cm_lib = static_library('cm',
  'agent.cc', 'connection.cc',
  dependencies: [rdmacm_headers_dep, wire_dep])

cm_dep = declare_dependency(link_with: cm_lib, dependencies: [rdmacm_headers_dep, wire_dep])
