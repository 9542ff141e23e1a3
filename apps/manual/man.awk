# After help.awk: writes into `directory` a man page for spraynic and one for each of its commands.
# The subcommands of a command are on its page.

function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  gsub(/\^/, "\\(ha", text)
  gsub(/`/, "\\(ga", text)
  return text ~ /^[.']/ ? "\\&" text : text
}

function bold(text) { return "\\fB" escaped(text) "\\fR" }
function italic(text) { return "\\fI" escaped(text) "\\fR" }
function put(line) { print line >page }

function page_name(c, name) {
  name = path[c]
  gsub(/ /, "-", name)
  return name
}

function put_synopsis(c) { put(bold(path[c]) " " escaped(usage[c])) }

function put_entry(e, term) {
  term = names[e]
  gsub(/,/, ", ", term)
  put(".TP")
  if (kind[e] == "positional") put(italic(term))
  else put(bold(term) (value[e] == "" ? "" : " " italic(value[e])))
  put(escaped(help[e]))
}

# A footer has headings, and under them terms with their text in a second column.
function put_footer(c, lines, count, i, line) {
  count = split(footer[c], lines, "\n")
  for (i = 1; i <= count; ++i) {
    line = trim(lines[i])
    if (line == "") continue
    if (match(line, /  +/)) {
      put(".TP\n" bold(substr(line, 1, RSTART - 1)) "\n" escaped(substr(line, RSTART + RLENGTH)))
    } else {
      put((lines[i] ~ /^   / ? ".br" : ".PP") "\n" escaped(line))
    }
  }
}

function put_subcommands(above, c, e) {
  for (c = above + 1; c <= commands; ++c) {
    if (parent[c] != above) continue
    put(".SS " escaped(path[c] " " usage[c]) "\n" escaped(sentence(description[c])))
    for (e = first[c]; e <= last[c]; ++e) {
      if (kind[e] != "subcommand" && names[e] != "-h,--help") put_entry(e)
    }
    put_footer(c)
    put_subcommands(c)
  }
}

function put_page(c, e, group, other) {
  page = directory "/" page_name(c) ".1"
  put(".\\\" -*- coding: UTF-8 -*-")
  put(".TH " toupper(page_name(c)) " 1 \"\" \"spraynic " version "\"\n.nh\n.ad l")
  put(".SH NAME\n" escaped(page_name(c) " - " summary[c]))
  put(".SH SYNOPSIS")
  put_synopsis(c)
  put(".SH DESCRIPTION\n" escaped(sentence(description[c])))
  for (e = first[c]; e <= last[c]; ++e) {
    if (heading[e] != group) {
      group = heading[e]
      if (kind[e] == "positional") put(".SH ARGUMENTS")
      else if (kind[e] == "subcommand") put(".SH COMMANDS")
      else put(group == "Options" ? ".SH OPTIONS" : ".SS " escaped(group))
    }
    if (kind[e] != "subcommand" || !parent[c]) put_entry(e)
  }
  if (parent[c]) put_subcommands(c)
  if (footer[c] != "") put(".SH NOTES")
  put_footer(c)
  put(".SH SEE ALSO")
  for (other = 1; other <= commands; ++other) {
    if (other == parent[c] || (c == 1 && parent[other] == 1)) put(bold(page_name(other)) "(1),")
  }
  put("and the manual in " italic("share/doc/spraynic") " of the installation.")
  close(page)
}

BEGIN {
  if (system("rm -rf '" directory "' && mkdir '" directory "'") != 0) exit 1
  for (c = 1; c <= commands; ++c) {
    if (parent[c] <= 1) put_page(c)
  }
}
