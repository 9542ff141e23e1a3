# After help.awk: prints the completion for zsh, with a function for each command.

function quoted(text) {
  gsub(/'/, "'\\''", text)
  return "'" text "'"
}

function literal(text) {
  gsub(/\[|\]|:/, "\\\\&", text)
  return text
}

function function_name(words) {
  gsub(/[ -]/, "_", words)
  return "_" words "_arguments"
}

function completer(e) {
  return ":" literal(value[e]) ":" (choices[e] == "" ? "_files" : "(" choices[e] ")")
}

function print_option(e, spellings, count, i, text) {
  text = help[e]
  sub(/\.( .*)?$/, "", text)
  count = split(names[e], spellings, ",")
  for (i = 1; i <= count; ++i) {
    if (value[e] != "" && spellings[i] ~ /^--/) spellings[i] = spellings[i] "="
    printf " \\\n    %s", quoted("*" spellings[i] "[" literal(text) "]" (value[e] == "" ? "" : completer(e)))
  }
}

function print_function(c, e, subcommands, operands) {
  printf "\n%s() {\n  local context state state_descr line opt_args\n", function_name(path[c])
  printf "  _arguments%s", path[c] == "spraynic run" ? " -S -A '-*'" : ""
  for (e = first[c]; e <= last[c]; ++e) {
    if (kind[e] == "option") print_option(e)
    if (kind[e] == "subcommand") subcommands = subcommands " " quoted(names[e] ":" help[e])
    if (kind[e] != "positional") continue
    if (names[e] == "PROGRAM") operands = " '*::: :_normal'"
    else if (e == first[c]) operands = " " quoted(completer(e)) " '*: :_files'"
  }
  if (subcommands == "") {
    print operands "\n}"
    return
  }
  print " ': :->command' '*:: :->rest' && return\n  local -a subcommands=(" subcommands " )"
  print "  local next=" function_name(path[c] " ${line[1]}")
  print "  [[ $state != command ]] || { _describe command subcommands; return }"
  print "  (( $+functions[$next] )) && $next\n}"
}

BEGIN {
  print "#compdef spraynic"
  for (c = 1; c <= commands; ++c) print_function(c)
  print "\n" function_name("spraynic") " \"$@\""
}
