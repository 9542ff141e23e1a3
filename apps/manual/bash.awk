# After help.awk: prints the file `logic`, and then the tables that it completes from.

BEGIN {
  while ((getline line <logic) > 0) print line
  print ""
  for (c = 1; c <= commands; ++c) {
    options = operands = ""
    for (e = first[c]; e <= last[c]; ++e) {
      if (kind[e] == "subcommand") operands = operands " " names[e]
      if (kind[e] == "positional" && e == first[c]) operands = choices[e]
      if (kind[e] != "option") continue
      count = split(names[e], spellings, ",")
      for (i = 1; i <= count; ++i) {
        options = options " " spellings[i]
        if (value[e] != "") print "_spraynic_values['" path[c] " " spellings[i] "']='" choices[e] "'"
      }
    }
    print "_spraynic_options['" path[c] "']='" trim(options) "'"
    print "_spraynic_operands['" path[c] "']='" trim(operands) "'"
  }
}
