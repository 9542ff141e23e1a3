# Reads the --help of `program` and of all its subcommands, for the other scripts here to write out.
#
# Command c, from 1 to `commands`, comes after its parent[c], and has:
#   path[c] ("spraynic fabric up"), summary[c], description[c], usage[c], footer[c]
# Its entries e, from first[c] to last[c], have:
#   kind[e]     "positional", "option" or "subcommand"
#   heading[e]  the group that --help lists it under
#   names[e]    "-n,--count"
#   value[e]    what the value is called, or "" for a flag
#   choices[e]  the words that the value can be, if --help lists them
#   help[e]     what it is for, followed by its default and its rules

function trim(text) {
  gsub(/^ +| +$/, "", text)
  return text
}

# Removes the first match of `pattern` from the global `rest`, and returns it.
function take(pattern, found) {
  if (!match(rest, pattern)) return ""
  found = substr(rest, RSTART, RLENGTH)
  rest = substr(rest, 1, RSTART - 1) substr(rest, RSTART + RLENGTH)
  return found
}

function sentence(text) { return text ~ /\.$/ ? text : text "." }

# Finds "on|off" in the value's name, or "uet, mrc or roce" at the start or end of the text.
function find_choices(name, text) {
  if (name ~ /^[a-z]+(\|[a-z]+)+$/) {
    gsub(/\|/, " ", name)
    return name
  }
  gsub(/ \([^)]*\)| \[[A-Z_]+\]|, and .*|^[^:]*: /, "", text)
  if (text !~ /^[a-z0-9_-]+(, [a-z0-9_-]+)* or [a-z0-9_-]+$/) return ""
  gsub(/, | or /, " ", text)
  return text
}

# `term` is like "--count UINT:INT in [1 - 9]=5 ... REQUIRED Needs: --a Excludes: --b".
function add_entry(group, term, text, e, excludes, needs, required, repeats, preset, rule, variable) {
  e = ++entries
  heading[e] = group
  kind[e] = group == "Subcommands" ? "subcommand" : term ~ /^-/ ? "option" : "positional"
  rest = term
  names[e] = take("^[^ ]+")
  excludes = take(" Excludes:.*")
  needs = take(" Needs:.*")
  required = take(" REQUIRED$")
  repeats = take(" (\\.\\.\\.|x [0-9]+)$")
  rule = take(":([A-Z]+ in \\[[^]]*\\]|[{][^}]*[}])")
  # "NAME=N,..." and "PREFIX=HOP" name a value. A default never starts with a capital.
  preset = take("=[^A-Z].*")
  value[e] = trim(rest)
  choices[e] = value[e] == "" ? "" : find_choices(value[e], text)

  rest = text
  variable = take(" \\[[A-Z_]+\\]$")
  help[e] = rest
  if (kind[e] == "subcommand") return
  help[e] = sentence(rest)
  if (sub(/^:[A-Z]+ in \[/, "", rule) && sub(/ - /, " to ", rule) && sub(/\]/, "", rule)) {
    help[e] = help[e] " From " rule "."
  } else if (gsub(/[:{}]/, "", rule)) {
    gsub(/,/, ", ", rule)
    help[e] = help[e] " One of " rule "."
    gsub(/,/, "", rule)
    choices[e] = rule
  }
  if (preset != "") help[e] = help[e] " The default is " substr(preset, 2) "."
  if (kind[e] == "option" && required != "") help[e] = help[e] " Required."
  if (kind[e] == "option" && repeats != "") help[e] = help[e] " It can be repeated."
  if (needs != "") help[e] = help[e] needs "."
  if (excludes != "") help[e] = help[e] excludes "."
  if (gsub(/[][ ]/, "", variable)) help[e] = help[e] " Variable: " variable "."
}

function read_lines(words, lines, count, command) {
  command = "'" program "'" substr(words, length("spraynic") + 1) " --help"
  while ((command | getline lines[count + 1]) > 0) ++count
  if (close(command) == 0 && count > 0) return count
  print "cannot run " command >"/dev/stderr"
  exit 1
}

function read_command(words, above, purpose, c, e, i, lines, count, group, column, overflows) {
  c = ++commands
  path[c] = words
  parent[c] = above
  first[c] = entries + 1
  count = read_lines(words, lines)
  for (i = 1; i <= count && lines[i] !~ /^Usage: /; ++i) {
    description[c] = trim(description[c] " " lines[i])
  }
  summary[c] = above ? purpose : description[c]
  usage[c] = substr(lines[i], length("Usage: " words " ") + 1)

  for (++i; i <= count; ++i) {
    if (lines[i] ~ /^(Positionals|Subcommands):$/ || (lines[i] ~ /:$/ && lines[i + 1] ~ /^(  )+-/)) {
      group = trim(substr(lines[i], 1, length(lines[i]) - 1))
    } else if (lines[i] ~ /^ *($|\[)/) {
      continue  # A blank line, or the frame of an option group.
    } else if (match(lines[i], /^ +/)) {
      # CLI11 gives the term 28 columns. The text of a longer one goes on the next line.
      column = RLENGTH + 28
      overflows = match(lines[i + 1], /^ +/) && RLENGTH == column
      if (overflows) ++i
      add_entry(group, trim(overflows ? lines[i - 1] : substr(lines[i], 1, column)),
                substr(lines[i], column + 1))
    } else {
      break
    }
  }
  for (; i <= count; ++i) footer[c] = footer[c] lines[i] "\n"
  last[c] = entries

  for (e = first[c]; e <= last[c]; ++e) {
    if (kind[e] == "subcommand") read_command(words " " names[e], c, help[e])
  }
}

BEGIN { read_command("spraynic", 0) }
